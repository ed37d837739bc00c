import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from tests.plates import LANDMARKS, make_sample_metadata
from zoo import InputError, signatures

GENE_IDS = LANDMARKS[:200]
# A fifth of the genes double, which raises the total count although the other genes do not change.
LOG_FOLD_CHANGES = np.repeat([1.0, 0], [40, 160])


def simulate_counts(metadata, mean_counts, depths):
    expected = np.outer(depths, mean_counts) * 2 ** np.outer(metadata["treatment"] == "a", LOG_FOLD_CHANGES)
    return pd.DataFrame(np.random.default_rng(0).poisson(expected), metadata.index, GENE_IDS)


@pytest.fixture(scope="module")
def bulk():
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(4))
    mean_counts = np.tile([3000, 5000, 9000, 4], 50)
    return metadata, simulate_counts(metadata, mean_counts, [1, 2, 1, 1.5, 0.5, 0.3, 0.5, 0.4]), mean_counts > 10


@pytest.mark.parametrize("transform", [lambda counts: counts, lambda counts: np.log2(1 + counts)])
def test_depth_is_not_a_change(bulk, transform):
    metadata, counts, is_abundant = bulk
    result = signatures(transform(counts), sample_info=metadata, measure="logfc").loc["a", GENE_IDS]
    np.testing.assert_allclose(result[is_abundant], LOG_FOLD_CHANGES[is_abundant], atol=0.08)


def test_single_read_in_an_undetected_gene_is_within_noise(bulk):
    metadata, counts, _ = bulk
    counts = counts.assign(**{GENE_IDS[-1]: [0, 0, 0, 0, 1, 1, 1, 1]})
    assert 0 < signatures(counts, sample_info=metadata).loc["a", GENE_IDS[-1]] < 2


def test_well_without_reads_is_excluded_and_negative_count_is_rejected(bulk, monkeypatch):
    metadata, counts, _ = bulk
    assert signatures(counts.mul(counts.index != "well7", axis=0), sample_info=metadata).table["wells"].tolist() == [3]
    monkeypatch.setattr("zoo.perturbation.plates.MAX_SUBSAMPLE_WELLS", 4)
    with pytest.raises(InputError, match=r"well7.*-666"):
        signatures(counts.assign(**{GENE_IDS[0]: [*range(7), -666]}), sample_info=metadata)


@pytest.mark.parametrize("log_function", [None, np.log, np.log2])
def test_single_cells_are_summed_to_pseudobulk(log_function):
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(3), cell_number=range(300))
    depths = np.random.default_rng(1).uniform(0.5, 1.5, len(metadata))
    values = simulate_counts(metadata, np.tile([0.3, 0.6], 100), depths).astype(np.float32)
    metadata = metadata.drop(columns="cell_number").assign(n_genes=(values > 0).sum(axis=1), umap_1=depths)
    if log_function:
        values = log_function(1 + values.div(values.sum(axis=1), axis=0) * 10_000)
    cells = anndata.AnnData(csr_matrix(values), metadata, pd.DataFrame(index=GENE_IDS.to_numpy()))
    result = signatures(cells, measure="logfc")
    assert result.obs["wells"].tolist() == [3]
    changes = result.to_df().loc["a", GENE_IDS]
    assert [changes[:40].mean(), changes[40:].mean()] == pytest.approx([1, 0], abs=0.12)


@pytest.mark.parametrize(("low", "high", "decimals"), [(1000, 4000, 6), (20, 4000, 4)])
def test_log_of_deep_counts_is_normalised_for_depth(low, high, decimals):
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(3))
    counts = np.outer([2, 2, 2, 1, 1, 1], np.geomspace(low, high, 200).round())
    logs = pd.DataFrame(np.log2(1 + counts).round(decimals), metadata.index, GENE_IDS)
    result = signatures(logs, sample_info=metadata, measure="logfc").loc["a", GENE_IDS]
    np.testing.assert_allclose(result, 0, atol=0.06 if low < 1000 else 0.01)


@pytest.mark.parametrize("depth", [0.1, 0.02])
def test_shallow_wells_are_not_decreases(depth):
    metadata = make_sample_metadata(treatment=["DMSO", "b", "shallow", "a"], replicate=range(8))
    depths = np.where(metadata["treatment"].isin(["shallow", "a"]), depth, 1)
    counts = simulate_counts(metadata, np.tile(np.geomspace(5, 2000, 40), 5), depths)
    changes = signatures(counts, sample_info=metadata, measure="logfc")[GENE_IDS]
    assert changes.loc["shallow"].mean() == pytest.approx(0, abs=0.08)
    assert changes.loc["a"].iloc[30:40].mean() == pytest.approx(1, abs=0.2)
    z_scores = signatures(counts, sample_info=metadata).loc["shallow", GENE_IDS]
    assert abs(z_scores.mean()) < 0.15
    assert z_scores.std() < 0.6


@pytest.mark.parametrize(("cell_count", "rt_well_count"), [(8, 1), (60, 48), (60, 2)])
def test_small_samples_and_barcode_wells_are_summed_by_sample(cell_count, rt_well_count):
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(3), rt_well=range(cell_count))
    metadata["rt_well"] = metadata["rt_well"].astype(int) % rt_well_count
    counts = simulate_counts(metadata, np.tile([0.3, 0.6], 100), np.ones(len(metadata)))
    result = signatures(counts, sample_info=metadata, measure="logfc")
    assert result.table["wells"].tolist() == [3]
    changes = result.loc["a", GENE_IDS]
    assert changes[:40].mean() - changes[40:].mean() == pytest.approx(1, abs=0.25)
    logs = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 10_000)
    np.testing.assert_allclose(signatures(logs, sample_info=metadata, measure="logfc"), result, atol=1e-3)
