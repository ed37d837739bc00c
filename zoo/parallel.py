"""Thread parallelism for row-wise NumPy operations, and control of BLAS threads."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from zoo.chunks import split_into_chunks

CHUNK_VALUE_COUNT = 400_000  # A chunk of this size and its temporaries fit in the CPU cache.
# BLAS rounds every column of a product identically if the column count is a multiple of this number.
BLAS_COLUMN_MULTIPLE = 32
THREAD_COUNT = min(os.process_cpu_count() or 1, 8)


def limit_blas_threads(enabled: bool = True) -> AbstractContextManager[object]:
    """Return a context manager that limits BLAS to one thread if `enabled`.

    Use it around many small BLAS calls. They gain little from threads, and are up to ten times slower with threads
    when another process occupies a core.
    """
    if not enabled:
        return nullcontext()
    return _get_threadpool_controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")


@cache
def _get_threadpool_controller(is_scipy_loaded: bool) -> ThreadpoolController:
    """Return a cached controller, since its scan of the libraries is slow. Loading SciPy's BLAS needs a new scan."""
    return ThreadpoolController()


def map_row_chunks(function: Callable[[slice], object], shape: tuple[int, ...]) -> None:
    """Call `function` in a thread pool on each chunk of rows of a matrix of `shape`. Return values are discarded."""
    chunks = split_into_chunks(shape[0], CHUNK_VALUE_COUNT // max(shape[1], 1))
    if len(chunks) == 1:
        function(chunks[0])
        return
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        list(pool.map(function, chunks))


def copy_transposed(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Copy `values.T` into `out` in chunks that fit the processor's cache, and return `out`."""
    map_row_chunks(lambda rows: np.copyto(out[:, rows], values[rows].T), (len(values), 4 * values.shape[1]))
    return out
