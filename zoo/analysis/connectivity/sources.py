"""Interprets a query argument as gene sets or as signatures, and pairs up sets with down sets."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

import pandas as pd

from zoo.errors import InputError
from zoo.io.gmt import read_gmt
from zoo.messages import format_truncated_list

type GeneSets = Mapping[str, Iterable[str | int]]
type GeneSetPairs = dict[str, tuple[list[str | int], list[str | int]]]  # each query's up and down genes

DEFAULT_NAME = "query"
_DIRECTION_NAME = re.compile(
    r"(?:(?P<before>.*)[_. -])?(?:(?P<up>up)|dn|down)(?:[_. -]?reg(?:ulated)?)?(?:[_. -]genes)?"
    r"(?:[_. -](?P<after>.*))?",
    re.IGNORECASE,
)


def to_signature_frame(source: Any) -> Any:
    """Return changes by gene, or a mapping of names to those, as signatures x genes, and any other source as it is."""
    if _holds_changes(source) or (isinstance(source, pd.Series) and pd.api.types.is_numeric_dtype(source)):
        return pd.Series(source).to_frame(getattr(source, "name", None) or DEFAULT_NAME).T
    if isinstance(source, Mapping) and any(map(_holds_changes, source.values())):
        if not all(map(_holds_changes, source.values())):
            raise InputError("The query mixes gene sets and signatures. Query the library with each type separately.")
        return pd.DataFrame({name: dict(changes) for name, changes in source.items()}).T
    return source


def _holds_changes(source: Any) -> bool:
    """Return whether `source` maps genes to numbers. A Series of positive integers may list Entrez ids instead."""
    if isinstance(source, Mapping):
        return bool(source) and all(isinstance(value, Real) for value in source.values())
    is_numeric = isinstance(source, pd.Series) and pd.api.types.is_numeric_dtype(source)
    return is_numeric and bool(((source % 1 > 0) | (source <= 0)).any())


def load_gene_sets(source: Any) -> GeneSets | None:
    """Return the gene sets of a GMT file, a mapping or one collection of genes, and None for any other source."""
    if isinstance(source, str | PathLike):
        return read_gmt(Path(source)) if ".gmt" in map(str.lower, Path(source).suffixes) else None
    if isinstance(source, list | tuple | set) or getattr(source, "ndim", 0) == 1:
        return {DEFAULT_NAME: source}
    return source if isinstance(source, Mapping) else None


def pair_gene_sets(up: GeneSets, down: GeneSets | None) -> GeneSetPairs:
    """Return each query's up and down genes. NAME_UP pairs with NAME_DN or NAME_DOWN, and otherwise NAME with NAME.

    Without `down`, `up` may hold both directions, and a set with no partner is a one-sided query.
    """
    pairs: GeneSetPairs = {}
    spellings: dict[str, str] = {}
    directions = _parse_directions([*map(str, up), *map(str, down or {})])
    for is_down_argument, gene_sets in enumerate((up, down or {})):
        for set_name, members in gene_sets.items():
            query_name, is_down = directions.get(set_name := str(set_name), (set_name, bool(is_down_argument)))
            if down is not None and is_down != is_down_argument:
                raise InputError(
                    f"The gene set {set_name!r} is given as {'down' if is_down_argument else 'up'} genes, against its "
                    "name. Give the up sets as the query and the down sets as `down=`, or all of them as the query."
                )
            query_name = spellings.setdefault(normalize("NFC", query_name).casefold(), query_name)
            genes = pairs.setdefault(query_name, ([], []))[is_down]
            if genes:
                raise InputError(f"The gene set {set_name!r} repeats the name and direction of another. Rename one.")
            if isinstance(members, str):
                members = re.findall(r"[^\s,;]+", members)
            genes.extend(members if isinstance(members, Iterable) else ())
            if not genes:
                raise InputError(f"The gene set {set_name!r} is empty. Add its genes, or remove it.")
    if not pairs:
        raise InputError("The query holds no gene set.")
    if down is not None and (unpaired := [name for name, sides in pairs.items() if not all(sides)]):
        raise InputError(
            f"These gene sets are in only one of the query and `down=`: {format_truncated_list(unpaired)}. "
            "Name each pair NAME_UP and NAME_DN."
        )
    return pairs


def _parse_directions(set_names: list[str]) -> dict[str, tuple[str, bool]]:
    """Return (query name, whether it is the down set) for each of `set_names` that states a direction.

    A direction at the end of a name always counts. Elsewhere, as in DOWN_SYNDROME, it needs a set of the opposite one.
    """
    matches = {name: match for name in set_names if (match := _DIRECTION_NAME.fullmatch(name))}
    directions = {
        name: ("_".join(filter(None, match.group("before", "after"))) or DEFAULT_NAME, not match["up"])
        for name, match in matches.items()
    }
    stated = set(directions.values())
    return {
        name: (query_name, is_down)
        for name, (query_name, is_down) in directions.items()
        if not matches[name]["after"] or (query_name, not is_down) in stated
    }
