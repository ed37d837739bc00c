"""AnnData's h5ad: X or a layer, dense or sparse, with samples in obs and genes in var. Needs the h5ad extra."""

import warnings
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import h5py
import numpy as np
import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN, is_range_index, make_unique, to_annotation_frame
from zoo.data.frames import check_layer, copy_attachments
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.io.hdf5 import AnnotationGetter, Hdf5Source, Hdf5Store, escape_dataset_name, write_values


def require_anndata(path: Path) -> None:
    if find_spec("anndata") is None:
        raise InputError(f"{path}: h5ad files need anndata. In the checkout, run: ./compile.sh h5ad")


def read_h5ad(source: Hdf5Source, use_float64: bool = False, layer: str | None = None) -> Matrix:
    require_anndata(source.path)
    from anndata.io import read_elem

    with source.open() as file, warnings.catch_warnings(action="ignore"):  # anndata warns about each older encoding
        layers = list(file.get("layers", ()))
        if layer:
            check_layer(source.path, layer, layers)
        elif "X" not in file:
            remedy = (
                f"Select one of its layers ({', '.join(layers)}) with `layer=`" if layers else "Save it again with X"
            )
            raise InputError(f"{source.path} has no X, so it holds no expression values. {remedy}.")
        store = Hdf5Store.from_dataset(source, file[f"layers/{layer}" if layer else "X"], use_float64)
        tables = [read_elem(file[axis]) for axis in ("var", "obs")]
    if not all(isinstance(table, pd.DataFrame) for table in tables):
        raise InputError(f"{source.path} was written by anndata before 0.7. Open it in anndata and save it again.")
    if tuple(map(len, tables)) != store.shape:
        raise InputError(
            f"{source.path}: X has {store.shape[0]:,} genes and {store.shape[1]:,} samples, but var and obs name "
            f"{len(tables[0]):,} and {len(tables[1]):,}. Write the file again."
        )
    genes, samples = map(to_annotation_frame, tables)
    if genes.index[0] == "0" and is_range_index(list(genes.index)):  # AnnData's default index, and not Entrez ids
        genes = genes.assign(**{PLATFORM_ROW_COLUMN: genes.index}) if genes.shape[1] else None
    return Matrix(source.path, store, genes, samples)


def read_attachments(source: Hdf5Source, samples: pd.DataFrame) -> dict[str, Any]:
    """Return the `obsm` of `samples` and the `uns` of an h5ad file, as keyword arguments of AnnData. {} for GCTX."""
    with source.open() as file, warnings.catch_warnings(action="ignore"):
        if "obs" not in file:
            return {}
        from anndata.io import read_elem

        elements: dict[str, Any] = {key: read_elem(file[key]) if key in file else {} for key in ("obs", "obsm", "uns")}
    return copy_attachments(SimpleNamespace(**elements), samples.index)


def write_h5ad(
    file: h5py.File,
    batches: Iterable[np.ndarray],
    shape: tuple[int, int],
    get_annotations: AnnotationGetter,
    attachments: Mapping[str, Any],
) -> None:
    from anndata.io import write_elem

    file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    write_values(file, "X", batches, shape).attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    for axis, table in zip(("var", "obs"), get_annotations(), strict=True):
        names = make_unique(["_index", *map(escape_dataset_name, table.columns)])[1:]
        write_elem(file, axis, table.set_axis(names, axis=1).rename_axis(None))
    for name, elements in attachments.items():
        write_elem(file, name, dict(elements))
