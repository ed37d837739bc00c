"""Tests `zoo.query_library` against direct computations, the Broad's results and simulated libraries."""

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.plates import GENES, LANDMARKS, make_sample_metadata, simulate_signatures
from zoo.analysis.connectivity import scoring
from zoo.analysis.connectivity.similarity import LibraryGeometry
from zoo.analysis.connectivity.sources import pair_gene_sets
from zoo.analysis.connectivity.wtcs import WeightedConnectivity


def simulate_noise(count, gene_count=200, seed=0, prefix="s"):
    values = np.random.default_rng(seed).standard_normal((count, gene_count), np.float32)
    return pd.DataFrame(values, [f"{prefix}{i}" for i in range(count)], [f"G{i}x" for i in range(gene_count)])


def compute_enrichment(signature, members):
    order = np.argsort(-signature)
    is_hit = np.isin(order, members)
    hits = np.abs(signature[order]) * is_hit
    running_sum = np.cumsum(hits / hits.sum() - ~is_hit / (~is_hit).sum())
    return running_sum[np.abs(running_sum).argmax()]


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(0, 60)), min_size=1, max_size=8), st.integers(0, 999))
def test_wtcs_equals_the_running_sum(set_sizes, seed):
    rng = np.random.default_rng(seed)
    signatures = rng.standard_normal((3, 127), np.float32)
    up_sets, down_sets = ([rng.choice(127, sizes[side], replace=False) for sizes in set_sizes] for side in (0, 1))
    scores = WeightedConnectivity(up_sets, down_sets, 127).score(signatures)
    for (row, column), score in np.ndenumerate(scores):
        expected = up = compute_enrichment(signatures[row], up_sets[column])
        if len(down_sets[column]):
            down = compute_enrichment(signatures[row], down_sets[column])
            expected = (up - down) / 2 if up * down < 0 else 0
        assert score == pytest.approx(expected, abs=1e-5)


def test_wtcs_matches_the_broads_results(real_data):
    directory = real_data / "formats/broad"
    up, down = (directory / f"contest_query_ezid_{side}_n10.gmt" for side in ("up", "down"))
    scores = zoo.query_library(up, directory / "contest_modzs_ezid_n10x10174.gctx", down=down, metric="wtcs")
    expected = zoo.read(directory / "contest_results_n10x10.gctx").T
    np.testing.assert_allclose(scores.loc[expected.index, expected.columns], expected, atol=1e-4)


def test_cosine_uses_the_common_genes_in_any_order_and_any_chunk_size(monkeypatch):
    monkeypatch.setattr(scoring, "CHUNK_VALUE_COUNT", 1000)
    library, queries = simulate_noise(40), simulate_noise(3, seed=1, prefix="q").iloc[:, :49:-1]
    library.iloc[7, 60:70], library.iloc[8] = np.nan, 0
    common = library[queries.columns].fillna(0)
    norms = np.outer(np.linalg.norm(common, axis=1), np.linalg.norm(queries, axis=1))
    expected = (common @ queries.T / norms).fillna(0)
    scores = zoo.query_library(queries, library, metric="cosine")
    np.testing.assert_allclose(scores.loc[library.index, queries.index], expected, atol=1e-5)


def test_the_whitened_product_equals_a_cosine_of_transformed_signatures():
    rng = np.random.default_rng(0)
    sample, queries = (rng.normal(size=(count, 80)) + 2 * rng.normal(size=(count, 1)) for count in (60, 4))
    geometry = LibraryGeometry.fit(sample, whiten=True)
    transform = np.eye(80) + geometry.axes.T * (np.sqrt(geometry.squared_scales) - 1) @ geometry.axes
    left, right = (x @ transform / np.linalg.norm(x @ transform, axis=1, keepdims=True) for x in (queries, sample))
    assert geometry.squared_scales.min() < 0.2
    np.testing.assert_allclose(
        geometry.prepare_queries(queries) @ sample.T / geometry.measure(sample)[0], left @ right.T
    )


@pytest.mark.parametrize("metric", ["whitened", "cosine"])
def test_signatures_that_match_everything_do_not_head_the_list(metric):
    common, specific = simulate_noise(2, 1000, seed=1).to_numpy()
    library = simulate_noise(100, 1000)
    library.iloc[:50] += 3 * common
    library.iloc[99] += specific
    query = (simulate_noise(1, 1000, seed=2, prefix="q") + specific + common).iloc[0]
    assert zoo.query_library(query, library, metric="cosine")["q0"].idxmax() != "s99"
    assert zoo.query_library(query, library, metric=metric).matches["signature"][0] == "s99"


def test_a_library_against_itself_lists_other_signatures_with_their_metadata():
    library = simulate_noise(20)
    library.iloc[1], library.iloc[2] = library.iloc[0] + library.iloc[1] / 2, library.iloc[2] / 2 - library.iloc[0]
    metadata = pd.DataFrame({"score": list("abcdefghijklmnopqrst"), "q_value": 0.01}, library.index)
    result = zoo.query_library(library, library, top=2, sample_info=metadata)
    np.testing.assert_allclose(np.diag(result), 1, atol=1e-5)
    assert not (result.matches["query"] == result.matches["signature"]).any()
    best = result.matches.query("query == 's0' and rank == 1").set_index("direction")
    assert best[["signature", "score.1"]].to_numpy().tolist() == [["s1", "b"], ["s2", "c"]]
    assert sorted(best["percentile"].abs()) == pytest.approx([100 * 17 / 19, 100 * 18 / 19])
    assert result.matches.columns[-1] == "activity_q_value"
    assert result.compounds is None


def test_a_query_is_excluded_from_its_own_normalisation_even_if_names_repeat():
    library = simulate_noise(4).set_axis(list("aabb"))
    result = zoo.query_library(library, library)
    assert len(result.matches) == 4 * 3
    assert np.square(result.matches["normalised_score"]).mean() == pytest.approx(1)
    assert result.to_numpy().max() <= 1


def test_a_signature_that_only_shares_the_querys_name_is_listed():
    library = simulate_noise(20)
    assert zoo.query_library(library[:1] + simulate_noise(1, seed=1), library).matches["signature"][0] == "s0"


def test_written_ids_equal_the_librarys_for_any_reader(tmp_path):
    library = simulate_noise(3, prefix="18β-acid ")
    zoo.query_library(library, library, tmp_path / "out.gctx")
    with h5py.File(tmp_path / "out.gctx") as file:
        assert [name.decode() for name in file["0/META/ROW/id"]] == library.index.tolist()


def test_compounds_are_summarised_across_cell_lines_and_doses():
    metadata = make_sample_metadata(pert_iname=list("abcde"), cell_id=["A375", "MCF7"], pert_idose=["1 um", "10 um"])[
        1:
    ]
    library, query = simulate_noise(19).set_axis(metadata.index), simulate_noise(1, seed=1, prefix="q")
    library[metadata["pert_iname"] == "c"] -= query.to_numpy()
    result = zoo.query_library(query, library, sample_info=metadata)
    compounds, groups = result.compounds.set_index("compound"), result.matches.groupby("pert_iname")["normalised_score"]
    lower, upper = groups.quantile(1 / 3), groups.quantile(2 / 3)
    expected = upper.where(upper >= -lower, lower).sort_values(ascending=False)
    assert compounds["normalised_score"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-5)
    assert compounds.index.tolist() == expected.index.tolist()
    assert compounds.index[-1] == "c"
    assert compounds.loc["a", ["signatures", "cell_lines", "doses"]].tolist() == [3, 2, 2]
    assert (
        compounds.loc["c", "strongest_signature"]
        == result.matches.query("direction == 'reversal'")["signature"].iloc[0]
    )
    assert len(zoo.query_library(query, library, sample_info=metadata, where="cell_id=MCF7")) == 10


def test_compounds_merge_spellings_but_not_perturbation_types():
    library = simulate_noise(5)
    columns = {
        "pert_iname": ["TP53", "TP53", "vorinostat", "Vorinostat", "vorinostat"],
        "pert_type": ["trt_sh", "trt_oe", "trt_cp", "trt_poscon", "trt_cp"],
        "pert_idose": ["-666", "-666", "10 µM", "10000 nM", "1 um"],
    }
    result = zoo.query_library(simulate_noise(1, seed=1), library, sample_info=pd.DataFrame(columns, library.index))
    assert sorted(result.compounds[["compound", "pert_type", "signatures", "doses"]].to_numpy().tolist()) == [
        ["TP53", "trt_oe", 1, 0],
        ["TP53", "trt_sh", 1, 0],
        ["vorinostat", "trt_cp", 3, 2],
    ]


@pytest.fixture(scope="module")
def signatures():
    """Simulated signatures of all L1000 genes."""
    return simulate_signatures(40, noise=0.2)


@pytest.mark.parametrize("metric", ["whitened", "cosine", "wtcs"])
def test_genes_that_are_not_landmarks_search_a_library_of_landmarks(signatures, metric):
    ranked = [signatures.drop(columns=LANDMARKS).iloc[index].sort_values().index for index in range(5)]
    up, down = (
        {f"s{index}_{suffix}": GENES.loc[genes[part], "symbol"] for index, genes in enumerate(ranked)}
        for suffix, part in (("UP", slice(-150, None)), ("DN", slice(150)))
    )
    scores = zoo.query_library(up, signatures[LANDMARKS], down=down, metric=metric)
    assert scores.idxmax().tolist() == scores.columns.tolist() == [f"s{index}" for index in range(5)]


@pytest.mark.parametrize("gene_count", [20, 150])
def test_a_table_of_increased_genes_alone_is_a_query(signatures, gene_count):
    effects = signatures[LANDMARKS].iloc[3].nlargest(gene_count)
    table = pd.DataFrame({"avg_log2FC": effects, "p_val_adj": 0.001})
    assert zoo.query_library(table, signatures[LANDMARKS]).matches["signature"][0] == "s3"


def test_the_library_is_validated_on_all_of_its_genes():
    library = simulate_noise(12)
    query = library.iloc[3].nlargest(40).rename("q")
    query.iloc[-5:] *= -1
    assert zoo.query_library(query, library, metric="cosine")["q"].idxmax() == "s3"


def test_inferred_genes_are_not_compared(signatures):
    expanded = zoo.expand(signatures[LANDMARKS][:8])
    expected = zoo.query_library(signatures[LANDMARKS][:8], signatures[LANDMARKS][:8])
    np.testing.assert_allclose(zoo.query_library(expanded, expanded), expected, atol=1e-4)


def test_gene_sets_pair_by_name_in_one_mapping_or_two():
    expected = {"a": (["X"], ["Y"]), "b": (["Z"], ["W"])}
    assert pair_gene_sets({"a_UP": ["X"], "b": ["Z"]}, {"b": ["W"], "a_DN": ["Y"]}) == expected
    assert pair_gene_sets({"a_up": ["X"], "b_DOWN": ["W"], "A_dn": ["Y"], "b_UP": ["Z"]}, None) == expected


@pytest.mark.parametrize(
    ("up_name", "down_name", "query_name"),
    [
        ("up", "down", "query"),
        ("UP_a", "DOWN_a", "a"),
        ("a upregulated", "a down-regulated", "a"),
        ("a_up_genes", "a_down_genes", "a"),
        ("a_UP_24H", "a_DN_24H", "a_24H"),
        ("a_UP.V1_UP", "a_UP.V1_DN", "a_UP.V1"),
    ],
)
def test_gene_sets_pair_by_a_direction_anywhere_in_their_names(up_name, down_name, query_name):
    expected = {query_name: (["X"], ["Y"])}
    assert pair_gene_sets({up_name: ["X"], down_name: ["Y"]}, None) == expected
    assert pair_gene_sets({up_name: ["X"]}, {down_name: ["Y"]}) == expected


@pytest.mark.parametrize("name", ["DOWN_SYNDROME", "knockdown", "DNA_REPAIR"])
def test_other_names_state_no_direction(name):
    assert pair_gene_sets({name: ["X"]}, None) == {name: (["X"], [])}


LIBRARY = simulate_noise(12)
TWELVE_GENES = LIBRARY.columns[:12].tolist()


def test_python_containers_of_changes_and_of_genes_are_distinguished():
    changes = simulate_noise(1, seed=1).iloc[0]
    expected = zoo.query_library(changes, LIBRARY)
    for query in (changes.to_dict(), {"a": changes}, {"a": changes.to_dict()}):
        np.testing.assert_allclose(zoo.query_library(query, LIBRARY), expected, atol=1e-6)
    expected = zoo.query_library({"a": TWELVE_GENES}, LIBRARY)
    for query in (TWELVE_GENES, pd.Series(TWELVE_GENES), {"a": ", ".join(TWELVE_GENES)}):
        np.testing.assert_allclose(zoo.query_library(query, LIBRARY), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"query": {"a": TWELVE_GENES[:9]}}, "has 9 changed genes"),
        ({"query": LIBRARY.add_prefix("other")}, "has 0 changed genes"),
        ({"query": {"a": TWELVE_GENES, "b": []}}, "'b' is empty"),
        ({"query": {"a_UP": TWELVE_GENES}, "down": {"b_DN": TWELVE_GENES}}, "only one"),
        ({"query": {"a_DN": TWELVE_GENES}, "down": {"a_UP": TWELVE_GENES}}, "against its name"),
        ({"query": TWELVE_GENES, "down": ["unknown"]}, "None of the down genes"),
        ({"query": {"a": TWELVE_GENES, "b": LIBRARY.iloc[0]}}, "mixes"),
        ({"library": {"a": TWELVE_GENES}}, "not gene sets"),
        ({"down": {"a": TWELVE_GENES}}, "must be gene sets"),
        ({"query": LIBRARY + 8}, "expression"),
        ({"library": LIBRARY + 8}, "expression"),
        ({"library": LIBRARY.mask(LIBRARY > 2.5, -666)}, "-666"),
        ({"metric": "pearson"}, "pearson"),
        ({"top": 0}, "top="),
    ],
)
def test_invalid_input_is_rejected(arguments, cause):
    with pytest.raises(zoo.InputError, match=cause):
        zoo.query_library(**{"query": LIBRARY, "library": LIBRARY} | arguments)


def test_too_many_scores_are_rejected(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_SCORE_COUNT", 143)
    with pytest.raises(zoo.InputError, match="12 queries x 12 library signatures"):
        zoo.query_library(LIBRARY, LIBRARY)
