"""Simulated expression studies for the classification tests. Matrices are (n_samples, n_genes)."""

import numpy as np
import pandas as pd

GENE_COUNT = 300
CLASS_NAMES = np.array(["healthy", "ill", "worse", "worst"])


def simulate_arrays(sizes=(24, 16), gene_count=60, effect=2.0, seed=0):
    """Return log2 values of independent genes, and class codes. Genes 3k to 3k + 2 are upregulated in class k."""
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    values = 8 + rng.normal(size=(len(codes), gene_count)) + effect * (np.arange(gene_count) // 3 == codes[:, None])
    return values, codes


def simulate_study(sizes=(20, 20), seed=0, laboratory=None, effect=1.5):
    """Return a DataFrame of log2 values, whose genes differ in mean and variance, and a Series of labels.

    Each class but the first has six upregulated genes, from g0 on. A `laboratory` adds an offset to each gene and
    multiplies all values by 0.7.
    """
    gene_rng, rng = np.random.default_rng(1234), np.random.default_rng([seed, laboratory or 0])
    means, stds = gene_rng.uniform(5, 13, GENE_COUNT), np.exp(gene_rng.uniform(np.log(0.08), np.log(0.8), GENE_COUNT))
    stds[:24] = 0.6
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    logs = means + stds * rng.normal(size=(len(codes), GENE_COUNT)) + rng.normal(0, 0.2, (len(codes), 1))
    logs += effect * (np.arange(GENE_COUNT) // 6 + 1 == codes[:, None])
    if laboratory:
        logs = 0.7 * (logs + np.random.default_rng(laboratory).normal(0, 1.5, GENE_COUNT)) + laboratory
    values = pd.DataFrame(logs).add_prefix("g").add_prefix(f"lab{laboratory or 0}_{seed}_", axis=0)
    return values, pd.Series(CLASS_NAMES[codes], values.index, name="label")


def simulate_counts(depths, seed=0, gene_count=1000):
    """Return read counts with no signal, one sample for each relative depth. Many genes have few reads or none."""
    rng = np.random.default_rng(seed)
    means = np.exp(np.random.default_rng(1234).normal(3, 2.5, gene_count))
    rates = means * rng.gamma(20, 1 / 20, (len(depths), gene_count)) * np.array(depths)[:, None]
    return rng.poisson(rates).astype(float)


def write_study(stem, values, labels):
    """Write STEM.csv (genes x samples) and STEM_labels.csv, and return their names."""
    values.T.rename_axis("id").to_csv(f"{stem}.csv")
    labels.rename_axis("sample").to_csv(f"{stem}_labels.csv")
    return f"{stem}.csv", f"{stem}_labels.csv"
