"""Runs a method's code in its own process, so that a crash, a hang or retained state cannot affect another fit."""

import multiprocessing
import os
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from zoo.errors import InputError

MAX_ERROR_LENGTH = 500  # characters


class MethodError(Exception):
    """A method crashed, timed out or returned an unusable result."""


def run_isolated[T](function: Callable[[], T], timeout_seconds: float) -> T:
    """Return `function()` from a new process, or raise MethodError. The process and its descendants are then killed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pipelines.classification.fork_server"])
    multiprocessing.current_process().daemon = False  # a Dask worker is a daemon, which may not start processes
    receiver, sender = context.Pipe(duplex=False)
    with receiver, tempfile.TemporaryDirectory(prefix="genezoo-", ignore_cleanup_errors=True) as temp_directory:
        process = context.Process(target=_run_child, args=(function, sender, temp_directory))
        with sender:
            process.start()
        assert process.pid is not None
        try:
            if not wait([receiver, process.sentinel], timeout_seconds):
                raise MethodError(f"it returned no result in {timeout_seconds:g} seconds (see --timeout)")
            result = None
            with suppress(EOFError):
                result = receiver.recv() if receiver.poll() else None
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
            process.join()
    if result is None:
        raise MethodError(f"its process exited with status {process.exitcode}")
    if isinstance(result, Exception):
        raise result
    return result


def _run_child(function: Callable[[], object], sender: Connection, temp_directory: str) -> None:
    os.setsid()
    tempfile.tempdir = temp_directory  # the parent removes it, even if this process is killed
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        sender.send(function())
    except (MethodError, InputError) as error:
        sender.send(MethodError(str(error)))
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        summary = f"{type(error).__name__}: {error}".splitlines()[0][:MAX_ERROR_LENGTH]
        sender.send(MethodError(f"{summary} ({Path(frame.filename).name}, line {frame.lineno})"))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.killpg(0, signal.SIGKILL)
