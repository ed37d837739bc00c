"""Orientation of a table, and removal of the rows that are not genes: read counts, notes and sample metadata."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame, to_strings
from zoo.data.matrix import Matrix
from zoo.genes.columns import is_annotation_column
from zoo.genes.matching import make_gene_frame, match_genes
from zoo.genes.parsing import MIN_KNOWN_FRACTION, count_genes, count_known_genes
from zoo.io.columns import select_sample_columns
from zoo.io.dialects import SAMPLE_ROLES, get_role, parse_columns
from zoo.messages import format_truncated_list

type KnownGenes = pd.DataFrame | Iterable[str] | None

MIN_GENE_COUNT = 3
EDGE_ROW_COUNT = 3  # an appended row is among the first or last few
MAX_CLASS_CODE, MIN_CODED_SAMPLE_COUNT = 5, 8  # in fewer samples, a gene may well take only a few integer values
PREVIEW_SAMPLE_COUNT, PREVIEW_GENE_COUNT = 5000, 100  # enough to tell codes from measurements, even if sorted by class

# The read counts of HTSeq, STAR, the GDC and featureCounts, a spreadsheet's totals, and Cluster's weights.
_SUMMARY_ROW = re.compile(
    r"(x?__)?(no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique)|__\w+"
    r"|n_(unmapped|multimapping|nofeature|ambiguous)|unassigned(_\w+)?"
    r"|(grand |column )?(total|sum)s?([ _](counts?|reads))?:?|lib(rary)?[ ._]?size|mean|average|median|eweight|eorder"
)
_LOWER_CASE_WORDS = re.compile(r"(?!.*_at$)[A-Za-z][a-z]+(?:[ _.-][A-Za-z]+)*")
_WORD = re.compile(r"[a-z0-9]+")


def has_samples_as_rows(matrix: Matrix, known_genes: KnownGenes) -> bool:
    """Return whether the columns name more genes than the rows do, by the built-in table or else by `known_genes`."""
    rows, columns = matrix.genes, matrix.sample_table
    if matrix.is_oriented or not isinstance(columns, pd.DataFrame):
        return False
    row_count, column_count = (
        0 if axis is None else max([count_genes(axis.index), *(count_known_genes(axis[name]) for name in axis)])
        for axis in (rows, columns)
    )
    if row_count or column_count >= min(MIN_GENE_COUNT, len(columns)):
        # Signatures of knock-downs are named after genes too, so rows that are mostly genes stay rows.
        return rows is None or (column_count > row_count and 2 * row_count < len(rows))
    if known_genes is None:
        return False
    genes = known_genes if isinstance(known_genes, pd.DataFrame) else make_gene_frame(known_genes)
    row_fraction, column_fraction = (
        0 if axis is None else (match_genes(genes, axis) >= 0).sum() / max(1, min(len(genes), len(axis)))
        for axis in (rows, columns)
    )
    # Samples numbered 1, 2, 3 match Entrez ids, so the rows must match far worse.
    return bool(column_fraction >= 0.5 and row_fraction < column_fraction / 2)


def filter_sample_rows(matrix: Matrix) -> Matrix:
    """Return a transposed `matrix` without the samples whose names denote statistics, such as `pvalue`."""
    names = list(matrix.samples_or_numbers.index)
    indices = list(select_sample_columns(dict(enumerate(parse_columns(names)))))
    if not 0 < len(indices) < len(names):
        return matrix
    dropped_names = format_truncated_list(np.delete(names, indices))
    return matrix.select_samples(np.array(indices)).record_dropped(f"the rows {dropped_names}")


def filter_gene_rows(matrix: Matrix, metadata_columns: Iterable[str], is_transposed: bool) -> Matrix:
    """Return `matrix` with only its genes. Rows of labels, and those named in `metadata_columns`, become metadata."""
    if matrix.genes is None:
        return matrix
    ids, requested = matrix.genes.index.tolist(), {name.casefold() for name in metadata_columns}
    gene_count, candidates, dropped = count_genes(ids), set[int](), set[int]()
    if matrix.is_raw or gene_count:  # the columns of a table in memory may have any names
        candidates = {row for row, name in enumerate(ids) if get_role(name) in SAMPLE_ROLES}
        dropped = {row for row, name in enumerate(ids) if _SUMMARY_ROW.fullmatch(name.lower())}
    if gene_count:
        candidates |= _find_metadata_phrases(ids)
    edge_rows = {*range(len(ids))[:EDGE_ROW_COUNT], *range(len(ids))[-EDGE_ROW_COUNT:]}
    if not matrix.is_oriented:
        words = {row for row, name in enumerate(ids) if _LOWER_CASE_WORDS.fullmatch(name)}
        if is_transposed and sum(count_known_genes([ids[row]]) for row in words) <= MIN_KNOWN_FRACTION * gene_count > 0:
            candidates |= words  # covariates such as `tumour_size`, where genes are in upper case
        candidates |= _find_coded_rows(
            matrix, sorted(edge_rows | words | {r for r, name in enumerate(ids) if len(name) < 2})
        )
        notes = [
            row for row in edge_rows if " " in ids[row] or is_annotation_column(ids[row])
        ]  # padded by a spreadsheet
        dropped |= {row for row in notes if not count_known_genes([ids[row]]) and np.isnan(matrix.read([row])).all()}
    metadata = {row for row in candidates if not count_known_genes([ids[row]])}
    metadata = (metadata | {row for row, name in enumerate(ids) if name.casefold() in requested}) - dropped
    if not 0 < len(metadata | dropped) < len(ids):
        return matrix
    if dropped:
        matrix = matrix.record_dropped(f"the rows {format_truncated_list(ids[row] for row in sorted(dropped))}")
    if rows := sorted(metadata):
        names, samples = [ids[row] or "class" for row in rows], matrix.samples_or_numbers
        columns = [*samples.items(), *zip(names, map(to_strings, matrix.read(rows)), strict=True)]
        matrix = replace(matrix, sample_table=make_annotation_frame(samples.index, columns))
        matrix = matrix.record_dropped(f"{format_truncated_list(names)}, kept as sample metadata")
    return matrix.select_genes(~np.isin(np.arange(len(ids)), [*metadata, *dropped]))


def _find_metadata_phrases(ids: list[str]) -> set[int]:
    """Return the rows such as `Dose (uM)` and `OS_STATUS`, unless most ids are phrases, like `tissue factor`."""
    phrases = {row: words for row, name in enumerate(ids) if len(words := _WORD.findall(name.lower())) > 1}
    if 2 * sum(" " in ids[row] for row in phrases) > len(ids):
        return set()
    return {row for row, words in phrases.items() if not SAMPLE_ROLES.isdisjoint(map(get_role, (words[0], words[-1])))}


def _find_coded_rows(matrix: Matrix, candidates: list[int]) -> set[int]:
    """Return the `candidates` whose values are a few small integers, unless other rows are like that too."""
    if matrix.shape[1] < MIN_CODED_SAMPLE_COUNT:
        return set()
    rows = np.append(
        candidates, np.setdiff1d(np.linspace(0, matrix.shape[0] - 1, PREVIEW_GENE_COUNT).astype(int), candidates)
    )
    values = np.nan_to_num(matrix.read(rows, slice(PREVIEW_SAMPLE_COUNT)))
    is_coded = ((values == values.round()) & (np.abs(values) <= MAX_CLASS_CODE)).all(axis=1) & (
        np.ptp(values, axis=1) > 0
    )
    return (
        set() if is_coded[len(candidates) :].any() or 2 * is_coded.sum() > len(rows) else set(rows[is_coded].tolist())
    )
