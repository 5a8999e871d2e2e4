"""Experiments and exploration: what the steps `experiments` and `bandit` and their commands use."""
