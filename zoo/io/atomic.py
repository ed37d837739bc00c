"""Atomic writes: an output appears complete or not at all, and never replaces an input."""

import os
import re
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from zoo.errors import InputError
from zoo.io.companions import find_companions, record_companions, remove_companions

STAGING_PREFIX = ".partial-"
TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, so that cleanup code runs. A handler set by the caller is kept."""

    def raise_exit(signal_number: int, _frame: object) -> None:
        signal.signal(signal_number, signal.SIG_IGN)  # `timeout` signals twice, which would interrupt the cleanup
        raise SystemExit(128 + signal_number)

    with ExitStack() as stack:
        for number in TERMINATION_SIGNALS:
            if threading.current_thread() is threading.main_thread() and signal.getsignal(number) == signal.SIG_DFL:
                stack.callback(signal.signal, number, signal.signal(number, raise_exit))
        yield


@contextmanager
def create_staging_directory(destination: Path) -> Iterator[Path]:
    """Yield a hidden temporary directory: inside `destination` if that is a directory, otherwise beside it."""
    resolved = destination.resolve()
    parent = resolved if resolved.is_dir() else resolved.parent
    try:
        with exit_on_termination(), tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=parent) as directory:
            yield Path(directory)
    except OSError as error:
        final_path = re.sub(rf"{re.escape(STAGING_PREFIX)}\w+/", "", str(destination))
        raise InputError(
            f"Cannot write {final_path}: {error.strerror or error}. Free some space, or choose another directory."
        ) from error


class OutputSet:
    """A main output and its side files. No destination is replaced until every file has been written."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.staged_paths: dict[Path, Path] = {}
        self.optional_paths: list[Path] = []

    def stage(self, destination: Path, *, is_optional: bool = False) -> Path:
        """Return the temporary path to write `destination` to. It has the same file name.

        Set `is_optional` for a side file that a later run might not write, so that such a run removes it.
        """
        self.staged_paths[destination] = (
            self._stack.enter_context(create_staging_directory(destination)) / destination.name
        )
        if is_optional:
            self.optional_paths.append(destination)
        return self.staged_paths[destination]


@contextmanager
def write_output_set(main_output: Path) -> Iterator[OutputSet]:
    """Yield an `OutputSet`. On success, its files replace `main_output` and the side files of the previous run."""
    with ExitStack() as stack:
        yield (outputs := OutputSet(stack))
        remove_companions(main_output, outputs.staged_paths)
        for destination, staged_path in outputs.staged_paths.items():
            staged_path.replace(destination.resolve())
        record_companions(main_output, outputs.optional_paths)


@contextmanager
def write_atomically(destination: Path) -> Iterator[Path]:
    """Yield a temporary path with the name of `destination`, which it replaces if the block succeeds."""
    with write_output_set(destination) as outputs:
        yield outputs.stage(destination)


def check_output(output: Path, inputs: Iterable[Path | None] = (), *, is_directory: bool = False) -> None:
    """Raise `InputError` if `output` cannot be written, or if writing it would destroy an input or a saved model."""
    resolved = output.resolve()
    if resolved.exists() and not (resolved.is_dir() if is_directory else resolved.is_file()):
        expected = "directory" if is_directory else "regular file"
        raise InputError(f"{output} exists and is not a {expected}. Choose another name.")
    if not resolved.parent.is_dir():
        raise InputError(f"Cannot write {output}: the directory {resolved.parent} does not exist. Create it first.")
    check_inputs_preserved(output, [output, *find_companions(output)], inputs)
    if resolved.is_file() and _is_model_file(resolved):
        raise InputError(f"{output} is a file of the model in its directory. Choose another output name.")
    if resolved.exists() and not os.access(resolved, os.W_OK):
        raise InputError(f"Cannot write {output}: it is read-only. Choose another name.")
    with create_staging_directory(output):
        pass


def check_inputs_preserved(output: Path, replaced_paths: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Raise `InputError` if one of `replaced_paths`, which writing `output` may replace or remove, is an input."""
    if replaced_ids := {_get_file_id(path) for path in replaced_paths if path.exists()}:
        for source in _iter_input_paths(inputs):
            if _get_file_id(source) in replaced_ids:
                raise InputError(f"{source} is both an input and the output, or part of it. Change the name {output}.")


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and inode, which are equal for every link to a file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _iter_input_paths(inputs: Iterable[Path | None]) -> Iterator[Path]:
    """Yield each input that exists and, for a directory of samples, the files that its reader can reach."""
    for source in inputs:
        if source and source.exists():
            yield source
            if source.is_dir() and not (source / "model.json").is_file():
                yield from filter(Path.is_file, (*source.glob("*"), *source.glob("*/*")))


def _is_model_file(path: Path) -> bool:
    """Return whether `path` is the manifest of a saved model, or a file that the manifest lists."""
    manifest = path.parents[path.parent.name == "arrays"] / "model.json"
    content = manifest.read_bytes() if manifest.is_file() else b""
    is_listed = path == manifest or os.fsencode(f'"{path.name.removesuffix(".npy")}"') in content
    return is_listed and b'"genezoo_format"' in content


def check_output_directory(directory: Path, names: Iterable[str], inputs: Sequence[Path | None]) -> None:
    """Apply `check_output` to an output directory and to the files `names` in it."""
    check_output(directory, is_directory=True)
    if directory.exists():
        for name in names:
            check_output(directory / name, inputs)


def write_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` (name to content) into `directory`, all or none. Its other files are kept."""
    with create_staging_directory(directory) as staging_directory:
        staged = staging_directory / "new"
        staged.mkdir()
        for name, content in files.items():
            (staged / name).write_bytes(content)
        if directory.exists():
            for name in files:
                (staged / name).replace(directory / name)
        else:
            staged.rename(directory.resolve())
