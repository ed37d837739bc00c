import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.validation.duplicates import find_duplicates, find_unique_samples, label_duplicates


def simulate_samples(gene_count, sample_count, seed=0):
    rng = np.random.default_rng(seed)
    return (rng.normal(8, 2, (gene_count, 1)) + rng.normal(0, 0.8, (gene_count, sample_count))).astype(np.float32)


@given(st.lists(st.integers(0, 30), min_size=2, max_size=60), st.sampled_from([8, 40, 3000]), st.integers(0, 99))
def test_labels_identify_the_source_samples(source_indices, gene_count, seed):
    source_indices += [31, 32]
    values = simulate_samples(gene_count, 33, seed)[:, source_indices]
    values[:, ::2] = values[:, ::2].round(2)
    unique_sources = list(dict.fromkeys(source_indices))
    assert label_duplicates(values).tolist() == [unique_sources.index(index) for index in source_indices]


def test_rounded_and_incomplete_duplicates_are_found_but_replicates_are_not():
    query, rng = simulate_samples(500, 40), np.random.default_rng(1)
    candidates = np.hstack([query[:, :10].round(1), query[:, 10:20] + rng.normal(0, 0.15, (500, 10))])
    candidates[rng.random(candidates.shape) < 0.05] = np.nan
    candidates[:20] = np.nan
    assert np.flatnonzero(find_duplicates(query, candidates)).tolist() == list(range(10))


@pytest.mark.parametrize("gene_count", [1, 3])
def test_few_genes_must_agree_exactly(gene_count):
    values = simulate_samples(gene_count, 300)
    values = np.hstack([values, values[:, :5]])
    assert label_duplicates(values).tolist() == [*range(300), *range(5)]
    assert find_unique_samples(values).tolist() == list(range(300))
