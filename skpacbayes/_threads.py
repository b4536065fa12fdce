"""Threads that do not fight BLAS, and whose number does not change a result."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_controller = cache(ThreadpoolController)  # finding the libraries takes longer than a small fit

# BLAS's limit belongs to the process, so fits in several threads share one: the first sets it,
# and the last restores it.
_lock = threading.Lock()
_limit = ExitStack()
_n_users = 0


@contextmanager
def worker_threads(n_jobs: int | None) -> Iterator[None]:
    """Hold BLAS to one thread, and let `thread_map` use `n_jobs` of our own."""
    global _n_users
    n_threads = effective_n_jobs(n_jobs)
    with _lock:
        if _n_users == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _n_users += 1
    try:
        with ThreadPoolExecutor(n_threads) as pool:
            token = _pool.set(pool if n_threads > 1 else None)
            try:
                yield
            finally:
                _pool.reset(token)
    finally:
        with _lock:
            _n_users -= 1
            if _n_users == 0:
                _limit.close()


def thread_map(work: Callable[[_Piece], _Result], pieces: Sequence[_Piece]) -> Iterator[_Result]:
    """Yield ``work(piece)`` in order. Callers cut the pieces without regard to the thread count."""
    pool = _pool.get()
    return map(work, pieces) if pool is None or len(pieces) < 2 else pool.map(work, pieces)


def slices(length: int, step: int, start: int = 0) -> list[slice]:
    """Cut ``range(start, start + length)`` into slices of at most `step`."""
    step, stop = max(1, step), start + length
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
