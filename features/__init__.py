"""Spark: raw files to clean events, daily state, behaviour sequences and the item graph."""
