"""Rankers, and the runtime, trainer and exporter that they share."""
