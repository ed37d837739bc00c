"""Transparent decompression of inputs, by their magic bytes."""

import bz2
import io
import lzma
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from zoo.errors import InputError

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    b"\x1f\x8b": igzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}


def get_decompressor(path: Path) -> Callable[[Path], Any] | None:
    """Return the function that opens `path`, or None if it is not compressed."""
    with path.open("rb") as file:
        prefix = file.read(8)
    return next((opener for magic, opener in _DECOMPRESSORS.items() if prefix.startswith(magic)), None)


def get_uncompressed_name(path: Path) -> str:
    return path.stem if path.suffix.lower() in COMPRESSION_SUFFIXES else path.name


def get_format_suffix(path: Path) -> str:
    """Return the lower-case suffix that names the format: ".csv" for out.CSV.gz."""
    return Path(get_uncompressed_name(path)).suffix.lower()


@contextmanager
def open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    try:
        with io.BufferedReader((get_decompressor(path) or io.FileIO)(path), 1 << 20) as file:
            yield file
    except (EOFError, OSError, isal_zlib.error, lzma.LZMAError, zstd.ZstdError) as error:  # type: ignore[misc]
        if getattr(error, "errno", None):  # a system error, such as a full disk, and not corrupt data
            raise
        raise InputError(f"{path} is truncated or corrupt ({error}). Download it again.") from error


def read_prefix(path: Path) -> bytes:
    """Return the first 4 KiB of the decompressed content, from which the format is detected."""
    if not path.is_file():
        cause = "is not a regular file. Save it to one first" if path.exists() else "does not exist. Check its name"
        raise InputError(f"{path} {cause}.")
    try:
        with open_decompressed(path) as file:
            return file.read(4096)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
