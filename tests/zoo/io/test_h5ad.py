"""AnnData, in memory and as h5ad: layers, backed arrays, obsm and uns."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import zoo
from tests.layouts import LANDMARKS
from zoo import InputError
from zoo.io.reading import load_matrix

VALUES = np.random.default_rng(0).normal(0, 1, (3, 30)).astype(np.float32)
EMBEDDING = np.arange(6.0).reshape(3, 2)


@pytest.fixture
def path(tmp_path):
    anndata.AnnData(
        sparse.csr_matrix(VALUES),
        pd.DataFrame({"arm": ["x", "y", "x"]}, index=["a", "b", "c"]),
        pd.DataFrame(index=LANDMARKS["symbol"].iloc[:30].to_numpy()),
        uns={"protocol": {"name": "DRUG-seq"}},
        obsm={"X_pca": EMBEDDING},
        layers={"doubled": 2 * VALUES},
    ).write_h5ad(tmp_path / "a.h5ad")
    return tmp_path / "a.h5ad"


def test_backed_sparse_anndata_is_read(path):
    backed = anndata.read_h5ad(path, backed="r")
    np.testing.assert_array_equal(load_matrix(backed).read(), VALUES.T)
    backed.file.close()


def test_layer_is_selected_in_file_and_in_memory(path):
    np.testing.assert_array_equal(zoo.read(path, layer="doubled"), 2 * VALUES)
    study = anndata.read_h5ad(path)
    expanded = zoo.expand(study, layer="doubled")
    np.testing.assert_allclose(expanded[:, study.var_names].X, 2 * VALUES, atol=1e-6)
    np.testing.assert_array_equal(expanded.obsm["X_pca"], EMBEDDING)
    assert expanded.uns["protocol"] == {"name": "DRUG-seq"}


def test_inapplicable_options_are_rejected(path, write_file):
    with pytest.raises(InputError, match="Its layers are: doubled"):
        zoo.read(path, layer="counts")
    with pytest.raises(InputError, match="`values=`"):
        zoo.read(path, values="a")
    with pytest.raises(InputError, match="`layer=`"):
        zoo.read(write_file("gene,a\nTP53,1.5\n"), layer="counts")


def test_obsm_and_uns_follow_selected_samples(genezoo, path):
    genezoo("convert", path, path.with_name("b.h5ad"), "--where", "arm=x", "--layer", "doubled")
    zoo.write(zoo.read_anndata(path.with_name("b.h5ad"), samples=["c", "a"]), path.with_name("c.h5ad"))
    study = anndata.read_h5ad(path.with_name("c.h5ad"))
    np.testing.assert_array_equal(study.X, 2 * VALUES[[2, 0]])
    np.testing.assert_array_equal(study.obsm["X_pca"], EMBEDDING[[2, 0]])
    assert study.uns == {"protocol": {"name": "DRUG-seq"}}


@pytest.mark.parametrize("rows", [slice(None), slice(3, 9), [9, 2, 20]])
@pytest.mark.parametrize("columns", [slice(None), [2, 0]])
def test_native_order_gives_same_values_without_transposing(path, rows, columns):
    values = load_matrix(path).read(rows, columns, order="K")
    np.testing.assert_array_equal(values, VALUES.T[rows][:, columns])
    assert values.flags.f_contiguous
