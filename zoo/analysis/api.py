"""`zoo.expand`, `zoo.signatures` and `zoo.score_gene_sets`. In memory, signatures are rows and genes are columns."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from zoo.analysis.gene_sets import GeneSets, GeneSetSource
from zoo.analysis.outputs import INTERVAL_BOUNDS, SignatureFiles, build_gene_table
from zoo.analysis.results import RESULT_COLUMNS, Analysis, AnalysisOptions, analyse_plates, analyse_signatures
from zoo.data.annotations import to_strings
from zoo.data.frames import copy_attachments, is_anndata
from zoo.data.matrix import MAX_LOADED_VALUE_COUNT
from zoo.data.stores import get_chunk_slices
from zoo.errors import InputError
from zoo.io.gene_table import load_gene_table
from zoo.io.layout_options import LayoutOptions
from zoo.io.reading import is_result_frame, load_matrix
from zoo.io.sample_filter import SampleFilter, Where
from zoo.io.tables import match_sample_names
from zoo.perturbation.consensus import Measure
from zoo.perturbation.controls import ControlSpec
from zoo.perturbation.design import ColumnNames, DesignOptions
from zoo.perturbation.input_validation import validate_signatures
from zoo.perturbation.models import load_expansion_model


class Signatures(pd.DataFrame):
    """Changes, signatures x genes, with the other results as attributes. Frames derived from it have none of them."""

    _metadata: ClassVar[list[str]] = ["table", "genes", "pathways", "compounds", "lower", "upper"]

    table: pd.DataFrame  # one row per signature
    genes: pd.DataFrame  # one row per gene
    pathways: pd.DataFrame  # one row per signature and gene set
    compounds: pd.DataFrame | None = None  # one row per dose series, for plates
    lower: pd.DataFrame | None = None
    upper: pd.DataFrame | None = None

    @property
    def self_check(self) -> pd.Series:
        return self.table["self_check"]


def expand(
    changes: Any,
    output: Path | str | None = None,
    *,
    model: Any = None,
    intervals: bool = False,
    denoise: bool = False,
    gene_sets: GeneSetSource = None,
    rnk: Path | str | None = None,
    genes: Any = None,
    samples: Path | str | Iterable[str] | None = None,
    where: Where = (),
    sample_info: Any = None,
    layer: str | None = None,
    values: ColumnNames = None,
    pivot: ColumnNames = None,
) -> Any:
    """Infer every gene's change from the z-scores or log fold changes of the measured genes.

    `changes` is a DataFrame or AnnData of signatures x genes, a Series of one signature, or a file. Returns AnnData
    for AnnData, and otherwise `Signatures`. With `output`, the result is streamed to files as by `genezoo expand`, and
    only the table of signatures is returned. The other arguments are the options of that command.
    """
    sample_filter = SampleFilter(samples, where, sample_info)
    files = _prepare_files(output, intervals, rnk, [changes, model, genes, gene_sets, *sample_filter.files])
    options = AnalysisOptions(load_expansion_model(model), load_gene_table(genes), gene_sets, denoise)
    source, layout = _to_frame(changes), LayoutOptions(layer, values, pivot, prefer_effects=True)
    matrix = load_matrix(
        source,
        "changes",
        table=options.gene_table,
        known_genes=options.model.genes,
        samples=sample_filter,
        layout=layout,
    )
    # The rows of a differential-expression table are genes, so its labels do not carry over to the result.
    return _build_result(
        analyse_signatures(matrix, options), None if is_result_frame(source) else source, files, intervals
    )


def signatures(
    plate: Any,
    output: Path | str | None = None,
    *,
    controls: ControlSpec = None,
    by: ColumnNames = None,
    plate_field: ColumnNames = None,
    ignore_fields: ColumnNames = None,
    measure: Measure = "z",
    model: Any = None,
    intervals: bool = False,
    denoise: bool = False,
    gene_sets: GeneSetSource = None,
    rnk: Path | str | None = None,
    genes: Any = None,
    samples: Path | str | Iterable[str] | None = None,
    where: Where = (),
    sample_info: Any = None,
    layer: str | None = None,
    values: ColumnNames = None,
    pivot: ColumnNames = None,
) -> Any:
    """Compute and test each treatment's change in every gene, from log2 expression or counts of wells x genes.

    The wells' metadata is AnnData's `obs`, a file's own, or `sample_info`: a DataFrame or a file. The result is as
    that of `expand`, with p-values for the treatments and their gene sets, and a table of compounds.
    """
    sample_filter, design = (
        SampleFilter(samples, where, sample_info),
        DesignOptions(controls, by, plate_field, measure, ignore_fields),
    )
    files = _prepare_files(
        output, intervals, rnk, [plate, model, genes, gene_sets, *sample_filter.files], is_plate=True
    )
    options = AnalysisOptions(load_expansion_model(model), load_gene_table(genes), gene_sets, denoise)
    layout = LayoutOptions(layer, values, pivot)
    matrix = load_matrix(plate, "plate", table=options.gene_table, known_genes=options.model.genes, layout=layout)
    with analyse_plates(matrix, design, sample_filter, options) as analysis:
        return _build_result(analysis, plate, files, intervals)


def score_gene_sets(changes: Any, gene_sets: GeneSetSource = None, *, genes: Any = None) -> pd.DataFrame:
    """Return one row per signature and gene set, with the columns of OUT.pathways.csv.

    `changes` is anything that `expand` takes or returns, and only the genes that it holds are scored. `gene_sets` is a
    GMT file or a mapping of names to genes; the default is MSigDB's Hallmark. The p-values are empty, because they need
    control wells: `signatures(..., gene_sets=).pathways` has them.
    """
    layout = LayoutOptions(prefer_effects=True)
    matrix = load_matrix(_to_frame(changes), "changes", table=load_gene_table(genes), layout=layout)
    if matrix.genes is None:
        raise InputError(f"{matrix.path} names no genes. Label them with Entrez ids, Ensembl ids or symbols.")
    matched_sets, names = GeneSets.load(gene_sets, matrix.genes, is_required=True), matrix.samples_or_numbers.index
    validate_signatures(matrix, np.arange(matrix.shape[0]))
    chunks = get_chunk_slices(len(names), matrix.shape[0])
    return pd.concat(
        [matched_sets.build_table(matrix.read(columns=chunk), names[chunk]) for chunk in chunks], ignore_index=True
    )


def _to_frame(changes: Any) -> Any:
    """Return a Series as a frame of one signature, and anything else unchanged."""
    if not isinstance(changes, pd.Series):
        return changes
    return changes.to_frame() if is_result_frame(changes.to_frame()) else changes.to_frame().T


def _prepare_files(
    output: Path | str | None, intervals: bool, rnk: Path | str | None, inputs: list[Any], is_plate: bool = False
) -> SignatureFiles | None:
    if output is None:
        if rnk is not None:
            raise InputError("The files of `rnk=` are written with the other output files. Set `output=` too.")
        return None
    files = SignatureFiles(Path(output), intervals, None if rnk is None else Path(rnk), has_compounds=is_plate)
    files.validate([Path(source) for source in inputs if isinstance(source, Path | str)])
    return files


def _build_result(analysis: Analysis, source: Any, files: SignatureFiles | None, intervals: bool) -> Any:
    """Write `files` and return the table of signatures, or else return the result in the container of `source`."""
    expansion = analysis.expansion
    analysis.log_summary()
    if files:
        files.write(analysis)
        return analysis.signatures
    if np.prod(expansion.shape) > MAX_LOADED_VALUE_COUNT:
        raise InputError(
            f"The result has over {MAX_LOADED_VALUE_COUNT:,} values. Set `output=` to stream it to a file."
        )
    values, table_chunks, pathway_chunks = np.empty(expansion.shape[::-1], np.float32), [], []
    for chunk in analysis.iter_chunks():
        values[chunk.columns] = chunk.changes.T
        table_chunks.append(chunk.signatures)
        pathway_chunks.append(chunk.pathways)
    bounds = {name: np.empty_like(values) for name in INTERVAL_BOUNDS if intervals}
    for name, bound_values in bounds.items():
        for columns, chunk_values in expansion.iter_expanded("Intervals", INTERVAL_BOUNDS[name]):
            bound_values[columns] = chunk_values.T

    table, genes = pd.concat(table_chunks).rename_axis(None), build_gene_table(expansion).rename_axis(None)
    tables = {"pathways": pd.concat(pathway_chunks, ignore_index=True)}
    if analysis.dose_response:
        tables["compounds"] = analysis.dose_response.compounds.reset_index(drop=True)
    elif is_anndata(source) or isinstance(source, pd.DataFrame):
        table = _restore_input_labels(table, source.obs if is_anndata(source) else source[[]])
    if is_anndata(source):
        from anndata import AnnData

        attachments = copy_attachments(source, None if analysis.dose_response else table.index)
        attachments["uns"] |= tables
        return AnnData(
            values, table, genes.assign(pr_is_lm=genes["measured"].astype(int)), layers=bounds, **attachments
        )
    has_integer_ids = isinstance(source, pd.DataFrame) and pd.api.types.is_integer_dtype(source.columns)
    if has_integer_ids and genes.index.str.isdecimal().all():
        genes = genes.set_axis(genes.index.astype(int))
    result = Signatures(values, table.index, genes.index, copy=False)
    tables |= {name: pd.DataFrame(bound, table.index, genes.index, copy=False) for name, bound in bounds.items()}
    for name, attribute in (tables | {"table": table, "genes": genes}).items():
        setattr(result, name, attribute)
    return result


def _restore_input_labels(table: pd.DataFrame, input_table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with the index and column types of `input_table`, which reading converted to strings."""
    indices = match_sample_names(table.index.tolist(), to_strings(input_table.index))
    is_positional = len(table) == len(input_table) and (indices.min() < 0 or not input_table.index.is_unique)
    rows = input_table if is_positional else input_table.iloc[indices]
    return table.set_axis(rows.index).assign(
        **{column: rows[column] for column in table if column in rows and column not in RESULT_COLUMNS}
    )
