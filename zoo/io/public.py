"""`zoo.read`, `zoo.read_anndata` and `zoo.write`. In Python, samples are rows and genes are columns."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN
from zoo.data.frames import get_result_flags, is_anndata, to_annotated_matrix
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.genes.matching import get_input_symbols
from zoo.io.atomic import check_output
from zoo.io.gene_table import load_gene_table
from zoo.io.layout_options import LayoutOptions
from zoo.io.reading import load_matrix, read_attachments
from zoo.io.sample_filter import SampleFilter, Where
from zoo.io.writing import write_matrix

MAX_RETURNED_VALUE_COUNT = 2_500_000_000  # 10 GB: twice the contest's training set


def read(path: Path | str, **options: Any) -> pd.DataFrame:
    """Return an expression file or directory as a float32 DataFrame of shape (n_samples, n_genes).

    The columns are the file's ids or, with `genes=`, symbols. The options are those of `read_anndata`.
    """
    matrix, columns = _load_file(path, **options), None
    if matrix.genes is not None and options.get("genes") is not None:
        columns = pd.Index(get_input_symbols(matrix.genes))
    elif matrix.genes is not None:
        columns = matrix.genes.index.rename(PLATFORM_ROW_COLUMN if PLATFORM_ROW_COLUMN in matrix.genes else None)
    index = None if matrix.samples is None else matrix.samples.index.rename(None)
    frame = pd.DataFrame(matrix.read(order="K").T, index, columns, copy=False)
    frame.attrs.update(get_result_flags(matrix))
    return frame


def read_anndata(path: Path | str, **options: Any) -> Any:
    """Return an expression file or directory as AnnData, with its metadata as text in `obs` and `var`.

    `genes=` is a gene table, by which probes are named and averaged. `samples=`, `where=` and `sample_info=` select
    samples. `layer=` selects a layer of an h5ad file. `transpose=True`, `values=` and `pivot=` settle the layout of an
    ambiguous table.
    """
    from zoo.io.h5ad import require_anndata

    require_anndata(Path(path))
    from anndata import AnnData

    matrix = _load_file(path, **options)
    obs, var = (None if table is None else table.rename_axis(None) for table in (matrix.samples, matrix.genes))
    result = AnnData(np.ascontiguousarray(matrix.read(order="K").T), obs, var, **read_attachments(matrix))
    result.uns.update(get_result_flags(matrix))
    return result


def write(table: Any, path: Path | str, gct_version: str = "1.3") -> None:
    """Write a DataFrame, AnnData or array of shape (n_samples, n_genes) in the format that the suffix selects."""
    check_output(Path(path))
    matrix = to_annotated_matrix(table, "the table")
    attachments = {"obsm": table.obsm, "uns": table.uns} if is_anndata(table) else {}
    write_matrix(path, matrix.iter_batches(), matrix.shape, matrix.genes, matrix.samples, gct_version, attachments)


def _load_file(
    path: Path | str,
    genes: Path | str | pd.DataFrame | None = None,
    samples: Path | str | Iterable[Any] | None = None,
    where: Where = (),
    sample_info: Path | str | pd.DataFrame | None = None,
    transpose: bool = False,
    layer: str | None = None,
    values: str | Sequence[str] | None = None,
    pivot: str | Sequence[str] | None = None,
) -> Matrix:
    table = load_gene_table(genes)
    matrix = load_matrix(
        Path(path),
        table=table,
        samples=SampleFilter(samples, where, sample_info),
        keep_probes=table is None,
        transpose=transpose,
        layout=LayoutOptions(layer, values, pivot),
    )
    if matrix.shape[0] * matrix.shape[1] > MAX_RETURNED_VALUE_COUNT:
        raise InputError(
            f"{path} has over {MAX_RETURNED_VALUE_COUNT:,} values, too many to hold. Give `samples=` or `where=`."
        )
    return matrix
