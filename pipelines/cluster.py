"""A `map` that runs in this process or on a Dask cluster."""

import operator
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from zoo.errors import InputError

type ParallelMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

CONNECT_TIMEOUT_SECONDS = 30


@contextmanager
def open_parallel_map(scheduler: str | None) -> Iterator[ParallelMap]:
    """Yield a lazy, ordered `map`: the built-in one, or one that runs on the Dask cluster at the address `scheduler`.

    On a cluster, one item for each worker is in progress and one is queued, and the item of a failed worker is
    resubmitted. The function and items must be picklable, and their paths absolute. Each worker receives the function
    once, so it may be large and may cache results.
    """
    if scheduler is None:
        yield map
        return
    try:
        import cloudpickle
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler requires Dask. In the checkout, run: ./compile.sh dask") from error
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask worker is available at --scheduler {scheduler}: {error}. Start the scheduler and a worker."
        ) from error

    def map_on_cluster(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        # Dask can recompute a task, whereas scattered data is lost with the worker that holds it.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Dask warns that the task is large
            remote_function = client.submit(pickle.loads, cloudpickle.dumps(function), pure=False)
        futures: deque[Any] = deque()
        for item in items:
            futures.append(client.submit(operator.call, remote_function, item, pure=False))
            while len(futures) > len(client.nthreads()):
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()

    with client:
        try:
            yield map_on_cluster
        except KilledWorker as error:
            raise InputError("Several Dask workers were killed on the same task. Give them more memory.") from error
