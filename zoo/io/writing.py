"""Writing of a matrix that arrives in batches of samples, in the format that the output's suffix selects."""

import gzip
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd

from zoo.data.annotations import fill_placeholder_ids, to_annotation_frame
from zoo.data.stores import FileStore
from zoo.errors import InputError
from zoo.io import delimited, gct
from zoo.io.atomic import write_atomically
from zoo.io.compression import get_format_suffix

_SEPARATORS = {".csv": ",", "": ",", ".tsv": "\t", ".txt": "\t"}
_METADATA_SUFFIXES = (".gct", ".gctx", ".h5ad")


def check_writable(path: Path | str, gct_version: str = "1.3") -> None:
    """Raise `InputError` unless the name of `path` selects a format that can be written here."""
    path = Path(path)
    suffix = get_format_suffix(path) if _is_gzip(path) else path.suffix.lower()
    if suffix not in (*_SEPARATORS, *_METADATA_SUFFIXES):
        raise InputError(
            f"Cannot write {path}: {suffix} is not a known format for output. "
            "End the name in .csv, .tsv, .txt, .gct, .gctx or .h5ad, with or without .gz."
        )
    if gct_version != "1.3" and (gct_version not in gct.VERSIONS or suffix != ".gct"):
        raise InputError(f"Cannot write {path}: `gct_version=` is 1.2 or 1.3, for a name that ends in .gct.")
    if suffix == ".h5ad":
        from zoo.io.h5ad import require_anndata

        require_anndata(path)


def supports_metadata(path: Path) -> bool:
    return get_format_suffix(path) in _METADATA_SUFFIXES


def write_matrix(
    path: Path | str,
    batches: Iterable[np.ndarray],
    shape: tuple[int, int],
    genes: pd.DataFrame | None = None,
    samples: pd.DataFrame | Callable[[], pd.DataFrame | None] | None = None,
    gct_version: str = "1.3",
    attachments: Mapping[str, Any] | None = None,
    *,
    exact_ids: bool = False,
) -> None:
    """Write consecutive (n_genes, batch_size) `batches` to `path`, atomically.

    A callable `samples` is called after the last batch, so its metadata may depend on the values. `attachments` holds
    AnnData's `obsm` and `uns`, which only h5ad stores. With `exact_ids`, GCTX ids are UTF-8 instead of ASCII: cmapPy
    cannot parse that, but other readers can join them to the file that they came from.
    """
    path = Path(path)
    check_writable(path, gct_version)
    suffix, batches = get_format_suffix(path), _validate_batches(path, batches, shape)
    genes = _prepare_annotations(genes, shape[0], suffix)

    def get_samples() -> pd.DataFrame | None:
        return _prepare_annotations(samples() if callable(samples) else samples, shape[1], suffix)

    def get_annotations() -> tuple[pd.DataFrame, pd.DataFrame]:
        return fill_placeholder_ids(genes, shape[0], "row"), fill_placeholder_ids(get_samples(), shape[1], "column")

    with write_atomically(path) as staged:
        intermediate = staged.with_name("values" if staged.name != "values" else "values.f32")
        if suffix not in (".gctx", ".h5ad"):
            store = FileStore.from_batches(intermediate, batches, shape)
            with _open_output(staged) as output:
                if suffix == ".gct":
                    gct.write_gct(output, store, *get_annotations(), gct_version)
                else:
                    delimited.write_delimited(output, store, genes, get_samples(), _SEPARATORS[suffix])
            return
        from zoo.io import gctx, h5ad, hdf5

        with hdf5.create_hdf5_file(intermediate if _is_gzip(path) else staged) as file:
            if suffix == ".gctx":
                gctx.write_gctx(file, batches, shape, get_annotations, exact_ids)
            else:
                h5ad.write_h5ad(file, batches, shape, get_annotations, attachments or {})
        if _is_gzip(path):
            with intermediate.open("rb") as uncompressed, _open_output(staged) as output:
                shutil.copyfileobj(uncompressed, output)


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _open_output(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(path, "wb", compresslevel=1, mtime=0)) if _is_gzip(path) else path.open("wb")


def _prepare_annotations(table: pd.DataFrame | None, count: int, suffix: str) -> pd.DataFrame | None:
    """Return `table` as strings, except that h5ad keeps numeric and boolean columns."""
    if table is None:
        return None
    if len(table) != count:
        raise ValueError(f"{len(table)} annotations for {count} rows or columns")
    if all(pd.api.types.infer_dtype(values, skipna=False) == "string" for values in (table.index, *table.to_numpy().T)):
        return table
    annotations = to_annotation_frame(table)
    for index, dtype in enumerate(table.dtypes):
        if suffix == ".h5ad" and isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            annotations.isetitem(index, table.iloc[:, index].to_numpy())
    return annotations


def _validate_batches(path: Path, batches: Iterable[np.ndarray], shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Yield `batches` as float32, checking that they are finite or NaN and add up to `shape`."""
    sample_count = 0
    for batch in batches:
        sample_count += batch.shape[1]
        if len(batch) != shape[0] or sample_count > shape[1]:
            raise ValueError(f"a batch of shape {batch.shape} does not fit a matrix of shape {shape}")
        with np.errstate(over="ignore"):
            batch = np.asarray(batch, np.float32)
        if np.isinf(batch).any():
            raise InputError(f"Cannot write {path}: some values are infinite. Check the scale of the input.")
        yield batch
    if sample_count != shape[1]:
        raise ValueError(f"the batches held {sample_count} of {shape[1]} samples")
