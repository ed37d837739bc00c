"""Binary copies of large inputs, so that text is parsed and gzip is decompressed only once."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import xxhash

from zoo.data.stores import FileStore, StoreSummary
from zoo.errors import InputError

MIN_CACHED_BYTES = 4_000_000  # a smaller input is read again each time
DEFAULT_LIMIT_GB = 50
VALUES_FILE = "values.f32"
_LAYOUT_VERSION = 3  # increase this when the same file would be cached differently

_entries_in_use: set[Path] = set()


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "genezoo" / "matrices"


def get_or_create_entry(source: Path, variant: str, fill: Callable[[Path], None]) -> Path:
    """Return the directory that `fill` made from the current `source`. An entry is either complete or absent."""
    from filelock import FileLock

    directory, fingerprint = get_cache_directory(), _get_fingerprint(source)
    key = xxhash.xxh3_64_hexdigest(os.fsencode(source.resolve()) + variant.encode())
    entry = directory / f"{key}-{fingerprint}"
    _entries_in_use.add(entry)
    try:
        if not entry.is_dir():
            max_bytes = _get_max_bytes()
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(directory / "lock"):
                if not entry.is_dir():
                    for outdated in list(directory.glob(f"{key}-*")):
                        _remove_entry(outdated)
                    _build_entry(entry, fill, source, fingerprint)
                    _evict_entries(max_bytes)
        os.utime(entry)
    except OSError as error:
        raise InputError(
            f"Cannot cache a binary copy of {source} in {directory}: {error.strerror or error}. "
            "Free some space there, or set XDG_CACHE_HOME to a directory on another disk."
        ) from error
    return entry


def save_rows(entry: Path, row_blocks: Iterable[np.ndarray], column_count: int) -> None:
    """Write the values and their summary into `entry`, for `load_store`."""

    def write_blocks() -> Iterator[np.ndarray]:
        with (entry / VALUES_FILE).open("wb") as output:
            for block in row_blocks:
                output.write(block.data)
                yield block

    save_summary(entry, StoreSummary.from_blocks(write_blocks()), column_count)


def save_summary(entry: Path, summary: StoreSummary, column_count: int) -> None:
    (entry / "summary.json").write_text(json.dumps([summary.digest, summary.missing_counts, column_count]))


def load_store(entry: Path) -> FileStore:
    digest, missing_counts, column_count = json.loads((entry / "summary.json").read_bytes())
    return FileStore(entry / VALUES_FILE, (len(missing_counts), column_count), StoreSummary(digest, missing_counts))


def _get_fingerprint(source: Path) -> str:
    status = source.stat()  # ctime changes with every write, even if a copying program restores mtime
    return xxhash.xxh3_64_hexdigest(
        f"{_LAYOUT_VERSION} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode()
    )


def _get_max_bytes() -> float:
    value = os.environ.get("GENEZOO_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    try:
        return 1e9 * float(value)
    except ValueError:
        raise InputError(f"GENEZOO_CACHE_GB is {value!r}. Set it to a number of gigabytes.") from None


def _build_entry(entry: Path, fill: Callable[[Path], None], source: Path, fingerprint: str) -> None:
    partial = entry.with_name("partial")
    shutil.rmtree(partial, ignore_errors=True)  # the lock is held, so an existing one was left by a killed run
    partial.mkdir()
    try:
        fill(partial)
        if _get_fingerprint(source) != fingerprint:
            raise InputError(f"{source} changed while it was being read. Wait until it is complete, and run again.")
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _evict_entries(max_bytes: float) -> None:
    """Keep the entries that this process uses, and the most recently used others that fit in `max_bytes`."""
    total_bytes, entries = 0, get_cache_directory().glob("*-*")
    for entry in sorted(entries, key=lambda path: (path not in _entries_in_use, -path.stat().st_mtime_ns)):
        total_bytes += sum(file.stat().st_size for file in entry.iterdir())
        if total_bytes > max_bytes and entry not in _entries_in_use:
            _remove_entry(entry)


def _remove_entry(entry: Path) -> None:
    # It is renamed first, so that an interrupted removal leaves no entry that looks complete.
    shutil.rmtree(entry.with_name("partial"), ignore_errors=True)
    shutil.rmtree(entry.rename(entry.with_name("partial")))
