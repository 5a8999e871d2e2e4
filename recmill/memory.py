"""Freed memory, which allocators would otherwise keep from the machine's other processes."""

import pyarrow as pa


def hand_back() -> None:
    """Arrow's own, and the C library's, where NumPy, torch and LightGBM take theirs."""
    for pool in (pa.system_memory_pool(), pa.default_memory_pool()):
        pa.set_memory_pool(pool)  # `release_unused` acts on the default pool, whichever is asked.
        pool.release_unused()
