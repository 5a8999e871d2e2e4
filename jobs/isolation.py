"""The processes of torch and LightGBM: each has its own.

They each bring an OpenMP runtime, and on some systems the two crash together. An
Airflow task trains one ranker, so only a command that trains several needs this.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import Any, TypeVar

TUNING = {
    # OpenMP's idle threads spin for milliseconds, which slows two tasks at once tenfold or more.
    "GOMP_SPINCOUNT": "3000",
    # Huge pages for torch's large tensors, whose rows are read at random.
    "THP_MEM_ALLOC_ENABLE": "1",
}
Result = TypeVar("Result")
_workers: ContextVar[dict[str, ProcessPoolExecutor] | None] = ContextVar("workers", default=None)


def tune_libraries() -> None:
    """To call before they are imported. What the environment has already set stays."""
    os.environ.update(TUNING | os.environ)


def _die_with_parent() -> None:
    """A worker would otherwise outlive a killed command, and keep its memory."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()


@contextmanager
def workers() -> Iterator[None]:
    """Within this, `isolated` calls under each name go to one lasting process."""
    with ExitStack() as stack:

        def pool() -> ProcessPoolExecutor:
            return stack.enter_context(
                ProcessPoolExecutor(1, get_context("spawn"), _die_with_parent)
            )

        stack.callback(_workers.reset, _workers.set(defaultdict(pool)))
        yield


def isolated(name: str, function: Callable[..., Result], *args: Any) -> Result:
    """Whichever process waits, the caller or the worker, holds no memory that it has freed."""
    from recmill.memory import hand_back  # Not at the top: `tune_libraries` goes before Arrow.

    if (pools := _workers.get()) is None:
        return function(*args)
    hand_back()
    result = pools[name].submit(function, *args).result()
    pools[name].submit(hand_back).result()
    return result
