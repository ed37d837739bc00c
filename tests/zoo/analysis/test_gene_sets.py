import numpy as np
import pandas as pd
import pytest

import zoo
from tests.plates import GENES, LANDMARKS, simulate_signatures
from zoo.analysis.gene_sets import GeneSets

GENE_SETS = {"first": GENES.index[:30].tolist(), "second": GENES["symbol"][2000:2008].tolist(), "small": ["TP53"]}


@pytest.fixture(scope="module")
def changes():
    return simulate_signatures(3)[GENES.index]


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_scores_and_leading_genes_match_pandas(changes, missing_fraction):
    changes = changes.mask(np.random.default_rng(0).random(changes.shape) < missing_fraction)
    table = zoo.score_gene_sets(changes, GENE_SETS).set_index(["signature", "gene_set"])
    assert len(table) == 6
    assert table[["p_value", "q_value"]].isna().all(axis=None)
    for (signature, name), row in table.iterrows():
        values = changes.loc[signature].set_axis(GENES["current_symbol"])
        members = values[:30] if name == "first" else values[2000:2008]
        assert row["score"] == pytest.approx(members.mean() - values.mean(), abs=1e-4)
        assert row["size"] == len(members)
        signed = members * np.sign(row["score"])
        assert row["leading_genes"].split() == signed[signed > 0].nlargest(5).index.tolist()


def test_projection_gives_the_scores(changes, monkeypatch):
    monkeypatch.setattr("zoo.data.stores.BATCH_VALUE_COUNT", 20 * len(GENES))
    hallmark, values = GeneSets.load(None, GENES), changes.to_numpy().T
    np.testing.assert_allclose(np.vstack(list(hallmark.iter_projections())) @ values, hallmark.score(values), atol=1e-5)


def test_expand_scores_hallmark_as_score_gene_sets_does(changes):
    result = zoo.expand(changes[LANDMARKS])
    assert len(result.pathways) == 3 * 50
    pd.testing.assert_frame_equal(zoo.score_gene_sets(result), result.pathways)


def test_file_keeps_the_top_sets_of_each_signature(changes, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.analysis.outputs.MAX_PATHWAY_ROW_COUNT", 36)
    zoo.expand(changes[LANDMARKS], tmp_path / "out.gctx")
    expected = zoo.expand(changes[LANDMARKS]).pathways.groupby("signature").head(12)
    assert pd.read_csv(tmp_path / "out.pathways.csv")["gene_set"].tolist() == expected["gene_set"].tolist()


def test_unmatched_sets_and_expression_are_rejected(changes):
    with pytest.raises(zoo.InputError, match="No gene set"):
        zoo.expand(changes[LANDMARKS], gene_sets={"unknown": list("abcdef")})
    with pytest.raises(zoo.InputError, match="No gene set"):
        zoo.score_gene_sets(changes.add_prefix("unknown"))
    with pytest.raises(zoo.InputError, match="expression"):
        zoo.score_gene_sets(changes + 9)


@pytest.mark.parametrize("gene_sets", [["FOS", "JUN"], pd.Series(["FOS"]), {"first": 2353}, {"first": "FOS"}], ids=str)
def test_gene_sets_of_another_type_are_rejected(changes, gene_sets):
    with pytest.raises(zoo.InputError, match="mapping of set names"):
        zoo.score_gene_sets(changes, gene_sets)
