"""Threads that do not fight BLAS, and whose number does not change a result."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")

_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)
_controller = cache(ThreadpoolController)  # finding the libraries takes longer than a small fit

# MKL's and OpenMP's limits belong to a thread, so each thread that works sets its own. OpenBLAS's
# belongs to the process, and only the thread that set it may restore it. So if that thread ends its
# work before the others, it restores the limit, and a keeper holds it until the last has finished.
_lock = threading.Lock()
_keeper = ExitStack()
_n_users = 0


@contextmanager
def worker_threads(n_jobs: int | None) -> Iterator[None]:
    """Hold BLAS to one thread, and let `thread_map` use `n_jobs` of our own."""
    n_threads = n_jobs or 1
    if n_threads < 0:  # the pool is local, whatever cluster joblib's backend stands for
        n_threads = max(cpu_count() + 1 + n_threads, 1)
    with _blas_limit(), ThreadPoolExecutor(n_threads, initializer=_limit_worker) as pool:
        token = _pool.set(pool if n_threads > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def _one_blas_thread() -> AbstractContextManager[object]:
    """Set the limit now. Leaving the result as a context restores it."""
    return _controller().select(user_api="blas").limit(limits=1)


def _limit_worker() -> None:
    with _lock:
        _one_blas_thread()


@contextmanager
def _blas_limit() -> Iterator[None]:
    global _n_users
    own = ExitStack()
    with _lock:
        own.enter_context(_one_blas_thread())
        _n_users += 1
        is_first = _n_users == 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            own.close()
            if _n_users == 0:
                _keeper.close()
            elif is_first:
                _keeper.enter_context(_kept_limit())


@contextmanager
def _kept_limit() -> Iterator[None]:
    """Set the limit, and later restore it, in a thread of its own."""
    is_set, is_over = threading.Event(), threading.Event()

    def keep() -> None:
        try:
            with _one_blas_thread():
                is_set.set()
                is_over.wait()
        finally:
            is_set.set()

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        is_set.wait()
        yield
    finally:
        is_over.set()
        keeper.join()


def thread_map(work: Callable[[_Piece], _Result], pieces: Sequence[_Piece]) -> Iterator[_Result]:
    """Yield ``work(piece)`` in order. Callers cut the pieces without regard to the thread count."""
    pool = _pool.get()
    return map(work, pieces) if pool is None or len(pieces) < 2 else pool.map(work, pieces)


def slices(length: int, step: int, start: int = 0) -> list[slice]:
    """Cut ``range(start, start + length)`` into slices of at most `step`."""
    step, stop = max(1, step), start + length
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
