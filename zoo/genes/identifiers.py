"""The identifiers of each gene in an annotation frame, found by column name and by content."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import pandas as pd

from zoo.data.annotations import PLATFORM_COLUMN, PLATFORM_ROW_COLUMN
from zoo.genes.columns import ID_TYPES, find_columns
from zoo.genes.l1000 import get_entrez_lookup, load_l1000_genes
from zoo.genes.parsing import (
    MAX_SAMPLED_ID_COUNT,
    MIN_KNOWN_FRACTION,
    PROBE_PATTERN,
    ParsedIds,
    are_row_numbers,
    coalesce,
    count_known_genes,
    parse_ids,
)

MIN_CROSS_CHECK_COUNT = 3  # one or two symbols may have been reassigned to other genes
PLATFORM_ID_PREFIX = "platform row "

_Y_COPY = re.compile(r"_par_y|ensgr[0-9]{10}")


@dataclass(unsafe_hash=True, init=False)
class _AnnotationKey:
    """An annotation frame that is hashed and compared by content."""

    content: tuple[tuple[str, ...], ...]

    def __init__(self, genes: pd.DataFrame) -> None:
        self.genes = genes
        self.content = tuple(map(tuple, (genes.columns, genes.index.tolist(), *genes.to_numpy(object).T.tolist())))


@dataclass(frozen=True)
class GeneIdentifiers:
    """One list per type of identifier, with "" where a gene lacks it. All but `display_symbols` are in lower case."""

    entrez: list[str]
    ensembl: list[str]
    native_ids: list[str]  # the row's id, unless it is an Entrez or Ensembl id
    aliases: list[list[str]]  # one list for each column of symbols or probe ids
    display_symbols: list[str]
    numbers: Sequence[str]  # the row's id if it is an integer, whatever it denotes
    platform: str

    @classmethod
    def from_annotations(cls, genes: pd.DataFrame) -> GeneIdentifiers:
        """Return the identifiers in `genes`. Results are cached by content and shared, so do not modify them."""
        return cls._parse_annotations(_AnnotationKey(genes))

    @classmethod
    @lru_cache(maxsize=16)
    def _parse_annotations(cls, key: _AnnotationKey) -> GeneIdentifiers:
        genes, row_ids = key.genes, key.genes.index.tolist()
        ids = parse_ids(tuple(row_ids))
        columns = {name: parse_ids(tuple(genes[name].tolist())) for name in _find_id_columns(genes)}
        empty = [""] * len(genes)

        ensembl = coalesce(column.ensembl for column in (*columns.values(), ids))
        probes = [columns[name].word for name in find_columns(genes, "probe")]
        symbols = [columns[name].word for name in _find_symbol_columns(genes, columns, any(ids.ensembl))]
        embedded_symbols = [
            word if word != name and not PROBE_PATTERN.fullmatch(word) else ""
            for word, name in zip(ids.word, row_ids, strict=True)
        ]
        symbols += [embedded_symbols] if any(embedded_symbols) else []
        display_symbols = coalesce([empty, *symbols])

        # Only an upper-case symbol confirms a human Entrez id: a mouse gene's differs from its human orthologue's.
        human_symbols = [name.lower() if name.isupper() else "" for name in coalesce([display_symbols, ids.word])]
        cross_check_ids = [ensembl, human_symbols]
        entrez = _get_explicit_entrez_ids(genes, columns, ids, cross_check_ids)
        is_platform_table = PLATFORM_ROW_COLUMN in genes
        ids_are_entrez = not is_platform_table and _confirm_entrez_ids(ids.number, entrez, cross_check_ids, True)
        entrez = coalesce([entrez, ids.number]) if ids_are_entrez else entrez

        # A compound id is kept complete, so that two probes of one gene stay distinct.
        words = [name if part else word for name, part, word in zip(row_ids, embedded_symbols, ids.word, strict=True)]
        native_ids = [
            "" if stable_id else word.lower() or ("" if ids_are_entrez or not number else PLATFORM_ID_PREFIX + number)
            for word, number, stable_id in zip(words, ids.number, coalesce([ids.entrez, ids.ensembl]), strict=True)
        ]
        aliases = [[name.lower() for name in names] for names in (*symbols, *probes)]
        # GENCODE lists each pseudoautosomal gene twice and assigns every read to X. The Y copy must match no gene.
        for row, name in _find_y_copies(genes, columns):
            for names in (entrez, ensembl, display_symbols, *aliases):
                names[row] = ""
            native_ids[row] = name
        platform = genes[PLATFORM_COLUMN].iloc[0] if PLATFORM_COLUMN in genes and len(genes) else ""
        return cls(
            entrez, ensembl, native_ids, aliases, display_symbols, empty if is_platform_table else ids.number, platform
        )

    def get_keys(self) -> list[str]:
        """Return each gene's most reliable identifier."""
        return coalesce([self.entrez, self.ensembl, *self.aliases, self.native_ids])

    def add_id_columns(self, genes: pd.DataFrame) -> pd.DataFrame:
        """Return `genes` with an entrez_id, ensembl_id or symbol column for each known type that has no column."""
        columns = {
            ("entrez", "entrez_id"): self.entrez,
            ("ensembl", "ensembl_id"): [name.upper() for name in self.ensembl],
            ("symbol", "symbol"): self.display_symbols,
        }
        return genes.assign(
            **{name: ids for (id_type, name), ids in columns.items() if any(ids) and not find_columns(genes, id_type)}
        )

    def get_l1000_ids(self) -> list[str]:
        """Return each gene's Entrez id, taken from the built-in table if the annotations have none."""
        return list(self._l1000_ids)

    @cached_property
    def _l1000_ids(self) -> list[str]:
        lookup = get_entrez_lookup()
        by_stable_id = coalesce([self.entrez, [lookup.get(name, "") for name in self.ensembl]])
        by_name = coalesce([lookup.get(name, "") for name in names] for names in (*self.aliases, self.native_ids))
        # If one row has a gene's Ensembl id, another row with the same symbol and another Ensembl id is not that gene.
        assigned = set(by_stable_id)
        return [
            entrez_id or ("" if ensembl_id and candidate in assigned else candidate)
            for entrez_id, candidate, ensembl_id in zip(by_stable_id, by_name, self.ensembl, strict=True)
        ]

    def get_l1000_symbols(self) -> list[str]:
        """Return the built-in table's symbol of each gene, or "" if the gene's id is itself a symbol."""
        symbols = dict(zip(load_l1000_genes().index.tolist(), load_l1000_genes()["symbol"].tolist(), strict=True))
        return [
            "" if name in get_entrez_lookup() and not PROBE_PATTERN.fullmatch(name) else symbols.get(entrez_id, "")
            for name, entrez_id in zip(self.native_ids, self.get_l1000_ids(), strict=True)
        ]


def _find_id_columns(genes: pd.DataFrame) -> list[str]:
    """Return the columns that may identify the genes, by their name or by a subsample of their values."""
    named = find_columns(genes, *ID_TYPES)
    subsample = genes.iloc[:: 1 + len(genes) // MAX_SAMPLED_ID_COUNT]
    return named + [
        name
        for name, values in subsample.drop(columns=[PLATFORM_ROW_COLUMN, *named], errors="ignore").items()
        if name == "Description" or count_known_genes(values) or any(len(v) > 1 and v.isdecimal() for v in values)
    ]


def _find_symbol_columns(genes: pd.DataFrame, columns: dict[str, ParsedIds], ids_are_ensembl: bool) -> list[str]:
    named = find_columns(genes, "symbol", "any id")
    excluded = (*named, *find_columns(genes, "probe", "entrez"))
    # GTEx puts Ensembl ids in a GCT's Name column and symbols in its Description.
    return named + [
        name
        for name, column in columns.items()
        if name not in excluded and (count_known_genes(column.word) or (name == "Description" and ids_are_ensembl))
    ]


def _get_explicit_entrez_ids(
    genes: pd.DataFrame, columns: dict[str, ParsedIds], ids: ParsedIds, cross_check_ids: list[list[str]]
) -> list[str]:
    """Return the Entrez ids in columns named so, in compound ids, and in other integer columns that cross-check."""
    named, ambiguous = find_columns(genes, "entrez"), find_columns(genes, "any id")
    compound = (column.entrez for column in (*columns.values(), ids))
    entrez = coalesce([*(columns[name].number for name in named), *compound])
    for name, column in columns.items():
        if name not in named and _confirm_entrez_ids(column.number, entrez, cross_check_ids, name in ambiguous):
            entrez = coalesce([entrez, column.number])
    return entrez


def _confirm_entrez_ids(
    numbers: Sequence[str], explicit_ids: list[str], cross_check_ids: list[list[str]], default: bool
) -> bool:
    """Return whether `numbers` agree with the genes' other ids. With too few of those, return `default`.

    Row numbers are never Entrez ids by default.
    """
    if not any(numbers):
        return False
    lookup = get_entrez_lookup() if any(map(any, cross_check_ids)) else {}
    expected_ids = coalesce([explicit_ids, *([lookup.get(name, "") for name in names] for names in cross_check_ids)])
    matches = [
        number == expected for number, expected in zip(numbers, expected_ids, strict=True) if number and expected
    ]
    min_count = max(MIN_KNOWN_FRACTION * sum(map(bool, numbers)), 1 if any(explicit_ids) else MIN_CROSS_CHECK_COUNT)
    if len(matches) >= min_count:
        return 2 * sum(matches) >= len(matches)
    return default and not are_row_numbers(numbers)


def _find_y_copies(genes: pd.DataFrame, columns: dict[str, ParsedIds]) -> list[tuple[int, str]]:
    """Return the row index and lower-case id of each Y copy of a pseudoautosomal gene."""
    ensembl_columns = [genes[name] for name, column in columns.items() if any(column.ensembl)]
    return [
        (row, name)
        for column in (*ensembl_columns, genes.index)
        for row, name in enumerate(map(str.lower, column.tolist()))
        if _Y_COPY.search(name)
    ]
