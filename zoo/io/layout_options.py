"""The options that settle an ambiguous layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from zoo.errors import InputError
from zoo.messages import format_truncated_list

NO_PIVOT = "none"


@dataclass(frozen=True)
class LayoutOptions:
    layer: str | None = None  # the AnnData layer to read instead of X
    values: str | Sequence[str] | None = None  # the columns to read, as names or glob patterns
    pivot: str | Sequence[str] | None = None  # the columns that name a long table's samples, or NO_PIVOT
    prefer_effects: bool = False  # the caller expects changes, so effect columns take precedence over samples


def match_columns(path: Path, names: Sequence[str], patterns: str | Sequence[str], option: str) -> list[int]:
    """Return the indices of the `names` that match `patterns`, which a string separates with commas."""
    if isinstance(patterns, str):
        patterns = [patterns] if patterns in names else [pattern.strip() for pattern in patterns.split(",")]
    indices = set[int]()
    for pattern in patterns:
        matches = [index for index, name in enumerate(names) if name == pattern]
        matches = matches or [i for i, name in enumerate(names) if fnmatchcase(name.casefold(), pattern.casefold())]
        if not matches:
            columns = format_truncated_list(names, 30)
            raise InputError(f"{path} has no column {pattern!r}, which `{option}=` names. Its columns are: {columns}.")
        indices.update(matches)
    return sorted(indices)
