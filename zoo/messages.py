"""Formats counts and lists for messages."""

from collections.abc import Iterable

MAX_NAME_LENGTH = 40


def format_count(count: int, noun: str) -> str:
    """Return "1 gene" or "1,200 genes", for example. `noun` must have a regular plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_truncated_list(names: Iterable[object], max_count: int = 5) -> str:
    """Return the first `max_count` names and the number omitted, such as "a, b and 3 more"."""
    names = list(names)
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(str(name)[:MAX_NAME_LENGTH] for name in names[:max_count]) + suffix
