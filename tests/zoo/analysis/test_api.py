import anndata
import numpy as np
import pandas as pd
import pytest

import zoo
from tests.plates import GENES, LANDMARKS, make_sample_metadata, simulate_plate, simulate_signatures


@pytest.fixture(scope="module")
def measured():
    return simulate_signatures(4)[LANDMARKS]


@pytest.fixture(scope="module")
def expected(measured):
    return zoo.expand(measured)


def test_outputs_have_current_symbols_for_input_with_old_symbols(measured, tmp_path):
    zoo.expand(measured.rename(columns=GENES["symbol"]), tmp_path / "out.csv", rnk=tmp_path / "ranked")
    ranked_symbols = set((tmp_path / "ranked" / "s0.rnk").read_text().split())
    assert {"ATP5MC1", "H2AX", "AARS1", "NHERF1"} <= ranked_symbols
    assert not {"ATP5G1", "H2AFX", "AARS", "SLC9A3R1"} & ranked_symbols
    assert pd.read_csv(tmp_path / "out.genes.csv", index_col="id").loc["AARS", "symbol"] == "AARS1"


def test_symbols_match_msigdb(expected, real_data):
    entrez_ids, symbols = (
        {gene for line in path.read_text().splitlines() for gene in line.split("\t")[2:]}
        for path in sorted((real_data / "gene_sets").glob("h.all.*.gmt"))
    )
    assert set(expected.genes["symbol"][expected.genes.index.isin(entrez_ids)]) <= symbols


def test_integer_labels_are_preserved(measured, expected):
    result = zoo.expand(measured.rename(columns=int).set_axis([7, 5, 3, 1]))
    assert result.loc[5, 10253] == result.loc[result.self_check.index[1], 10253] == expected.loc["s1", "10253"]


def test_series_is_one_signature(measured, expected):
    np.testing.assert_allclose(zoo.expand(measured.loc["s2"]).loc["s2"], expected.loc["s2"], atol=1e-4)


def test_anndata_input_gives_anndata(measured, expected):
    obs = pd.DataFrame({"drug": list("aabb"), "dose": [1.5, 2, 3, 4]}, measured.index)
    result = zoo.expand(anndata.AnnData(measured, obs), intervals=True, where={"drug": "b"})
    np.testing.assert_allclose(result.X, expected[2:], atol=1e-4)
    assert result.obs["dose"].tolist() == [3, 4]
    assert result.var["measured"].sum() == 978
    assert (result.layers["lower"] <= result.X).all()
    np.testing.assert_allclose(zoo.expand(result).X, result.X, atol=1e-4)


def test_anndata_result_of_a_plate_can_be_saved(tmp_path):
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(6))
    zoo.signatures(anndata.AnnData(simulate_plate(metadata), metadata)).write_h5ad(tmp_path / "result.h5ad")
    result = anndata.read_h5ad(tmp_path / "result.h5ad")
    assert result.obs["active"].tolist() == [True]
    assert (len(result.uns["pathways"]), len(result.uns["compounds"])) == (50, 1)


def test_streaming_in_small_chunks_gives_the_same_result(measured, expected, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.data.stores.BATCH_VALUE_COUNT", 3 * len(GENES))
    table = zoo.expand(measured, tmp_path / "out.gctx")
    np.testing.assert_allclose(zoo.read(tmp_path / "out.gctx"), expected, atol=1e-4)
    assert table["self_check"].tolist() == expected.self_check.tolist()
    assert pd.read_csv(tmp_path / "out.signatures.csv")["up_inferred"].tolist() == list(expected.table["up_inferred"])
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "out.pathways.csv")["score"], expected.pathways["score"], atol=2e-4
    )


def test_top_genes_are_the_largest_of_each_type(expected):
    changes, is_measured = expected.iloc[0].set_axis(expected.genes["symbol"]), expected.genes["measured"].to_numpy()
    assert expected.table["up_measured"].iloc[0].split() == changes[is_measured].nlargest(10).index.tolist()
    assert expected.table["down_inferred"].iloc[0].split() == changes[~is_measured].nsmallest(10).index.tolist()
