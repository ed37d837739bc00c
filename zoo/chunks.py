"""Slices that split an axis into chunks or subsample it."""

import math


def split_into_chunks(length: int, chunk_size: int) -> list[slice]:
    """Return consecutive slices that cover `range(length)`, each of at most `max(chunk_size, 1)` indices."""
    chunk_size = max(chunk_size, 1)
    return [slice(start, min(start + chunk_size, length)) for start in range(0, length, chunk_size)]


def get_strided_slice(length: int, max_count: int) -> slice:
    """Return a slice that selects at most `max_count` evenly spaced indices of `range(length)`."""
    return slice(None, None, max(1, math.ceil(length / max_count)))
