import numpy as np
import pandas as pd
import pytest

from zoo.io.reading import load_matrix
from zoo.perturbation.consensus import compute_consensus, compute_tas


def test_consensus_matches_published_level_5(real_data):
    directory = real_data / "formats" / "broad"
    level_4 = load_matrix(directory / "distil_gct_n6x978.gctx", keep_probes=True)
    level_5 = load_matrix(directory / "modzs_gct_n3x978.gctx", keep_probes=True)
    z_scores = pd.DataFrame(level_4.read(), level_4.genes.index, level_4.samples.index).loc[level_5.genes.index]
    for expected, (_, metadata) in zip(level_5.read().T, level_5.samples.iterrows(), strict=True):
        signature, agreement = compute_consensus(z_scores[metadata["distil_id"].split("|")].to_numpy().T, "z")
        np.testing.assert_allclose(signature, expected, atol=2e-4)
        if "|" in metadata["distil_id"]:
            assert agreement == pytest.approx(float(metadata["distil_cc_q75"]), abs=0.005)
        replicate_count = int(metadata["distil_nsample"])
        strength, tas = compute_tas(signature, replicate_count, agreement)
        assert strength == int(metadata["distil_ss_ngene"])
        if replicate_count == 2:  # The file's TAS for three replicates does not follow from its own distil_cc_q75.
            assert tas == pytest.approx(float(metadata["distil_tas"]), abs=1e-4)


def test_only_z_scores_are_clipped():
    replicates = np.array([[-30.0, 1, 12], [-8, 1, 40]])
    np.testing.assert_allclose(compute_consensus(replicates, "z")[0], [-9, 1, 10])
    np.testing.assert_allclose(compute_consensus(replicates[:1], "z")[0], [-10, 1, 10])
    np.testing.assert_allclose(compute_consensus(replicates, "logfc")[0], [-19, 1, 26])


def test_anticorrelated_replicate_has_minimum_weight_and_missing_values_have_none():
    increasing = np.arange(8.0)
    replicates = np.array([increasing, increasing, -increasing])
    np.testing.assert_allclose(compute_consensus(replicates, "z")[0], increasing * 0.99 / 1.01, rtol=1e-6)
    replicates[2, 3] = np.nan
    assert compute_consensus(replicates, "z")[0][3] == pytest.approx(3)


def test_missing_values_match_pairwise_spearman_without_a_loop_over_pairs(monkeypatch):
    rng = np.random.default_rng(0)
    replicates = rng.standard_normal(500) + rng.standard_normal((6, 500))
    replicates[rng.random(replicates.shape) < 0.1] = np.nan
    pairwise = pd.DataFrame(replicates.T).corr("spearman").to_numpy()[np.triu_indices(6, 1)]
    monkeypatch.delattr(pd.DataFrame, "corr")  # It ranks both rows again for every pair.
    assert compute_consensus(replicates, "z")[1] == pytest.approx(
        np.quantile(pairwise, 0.75, method="hazen"), abs=0.005
    )
