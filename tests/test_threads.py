"""BLAS is held to one thread during the work, and is as it was afterwards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import joblib
import pytest
from threadpoolctl import ThreadpoolController

from skpacbayes import _threads
from skpacbayes._threads import thread_map, worker_threads


def overlap(read):
    """Return `read()` after the first of two threads has left, and in each after both have."""
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        stacks = {first: ExitStack(), second: ExitStack()}
        for thread, stack in stacks.items():
            thread.submit(stack.enter_context, worker_threads(1)).result()
        first.submit(stacks[first].close).result()
        during = second.submit(read).result()
        second.submit(stacks[second].close).result()
        return during, [thread.submit(read).result() for thread in stacks]


def test_overlapping_fits_restore_the_limit_of_the_process():
    blas = ThreadpoolController().select(internal_api="openblas").select(threading_layer="pthreads")
    if not blas.info():
        pytest.skip("No BLAS here has a limit for the whole process.")
    with ThreadPoolExecutor(1) as setter:  # a thread that has ended owns no limit
        limit = setter.submit(blas.limit, limits=2).result()
    try:
        assert overlap(lambda: {lib["num_threads"] for lib in blas.info()}) == ({1}, [{2}, {2}])
    finally:
        with limit:
            pass


class LimitOfEachThread(threading.local):
    """A controller of a library that behaves as MKL does."""

    n_threads = 8

    def select(self, user_api):
        return self

    def limit(self, limits):
        restore = ExitStack()
        restore.callback(setattr, self, "n_threads", self.n_threads)
        self.n_threads = limits
        return restore


def test_limits_that_belong_to_a_thread(monkeypatch):
    library = LimitOfEachThread()
    monkeypatch.setattr(_threads, "_controller", lambda: library)
    assert overlap(lambda: library.n_threads) == (1, [8, 8])
    with worker_threads(2):
        assert set(thread_map(lambda _: library.n_threads, range(4))) == {1}


class Cluster(joblib.parallel.ThreadingBackend):
    def effective_n_jobs(self, n_jobs):
        return 500  # as Dask's backend does, whatever it is asked


@pytest.mark.parametrize(
    ("n_jobs", "expected"), [(None, 1), (1, 1), (3, 3), (-1, 6), (-2, 5), (-9, 1)]
)
def test_the_pool_is_sized_by_this_machine(n_jobs, expected, monkeypatch):
    monkeypatch.setattr(_threads, "cpu_count", lambda: 6)
    with joblib.parallel_config(backend=Cluster()), worker_threads(n_jobs):
        assert getattr(_threads._pool.get(), "_max_workers", 1) == expected
