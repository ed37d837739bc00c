"""Simulated plates, signatures and collections."""

import numpy as np
import pandas as pd

from zoo.genes.table import GeneTable
from zoo.models.reference.model import ReferenceModel

GENES = GeneTable.load_builtin().genes
LANDMARKS = GENES.index[GENES["is_landmark"] == "1"]


def simulate_signatures(count, noise=0.7, seed=0):
    """Return signatures x all genes, drawn from the covariance of the built-in reference."""
    rng, reference = np.random.default_rng(seed), ReferenceModel.load_builtin()
    factors = reference.differential.factors.values
    values = rng.standard_normal((count, len(factors))) @ factors
    values = (values + noise * rng.standard_normal(values.shape)) * reference.differential.std
    return pd.DataFrame(values.astype(np.float32), [f"s{i}" for i in range(count)], reference.genes.index)


def simulate_plate(metadata, seed=0, genes=LANDMARKS[:120]):
    """Return log2 expression, wells x genes, with a random effect for each value of each metadata column."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(6, 12, len(genes)) + 0.3 * rng.standard_normal((len(metadata), len(genes)))
    for _, column in metadata.items():
        values += 0.4 * rng.standard_normal((column.nunique(), len(genes)))[pd.factorize(column)[0]]
    return pd.DataFrame(values.astype(np.float32), metadata.index, genes)


def make_sample_metadata(**columns):
    """Return a table with one well for every combination of the columns' values."""
    table = pd.MultiIndex.from_product(columns.values(), names=columns).to_frame(index=False)
    return table.set_axis([f"well{index}" for index in range(len(table))])


def compute_z_scores(wells, controls):
    """Return the Broad's clipped robust z-scores, computed with pandas."""
    mad = (controls - controls.median()).abs().median()
    return ((wells - controls.median()) / (1.4826 * mad.clip(lower=0.1))).clip(-10, 10)


def compute_expected_consensus(replicates):
    """Return the Broad's weighted mean of replicates, computed with pandas."""
    correlations = replicates.T.corr("spearman").clip(lower=0).mask(np.eye(len(replicates), dtype=bool))
    weights = correlations.mean().clip(lower=0.01)
    return weights @ replicates / weights.sum()


def simulate_collection(n_studies=6, size=40, n_genes=200, seed=0):
    """Return samples x genes from a model of eight factors, and each sample's study. The loadings ignore `seed`."""
    loadings = np.random.default_rng(99).standard_normal((8, n_genes)) / 4
    rng, studies = np.random.default_rng(seed), np.repeat(np.arange(n_studies), size)
    values = np.linspace(5, 12, n_genes) + 0.7 * rng.standard_normal((n_studies, n_genes))[studies]
    values += rng.standard_normal((len(studies), 8)) @ loadings + 0.3 * rng.standard_normal(values.shape)
    names = [f"sample{i}" for i in range(len(studies))]
    return pd.DataFrame(values, names, [f"gene{i}" for i in range(n_genes)]), [f"study{i}" for i in studies]


def compute_accuracy(inferred, observed):
    """Return the mean correlation over the genes of `observed`, and the slope of `observed` on `inferred`."""
    x, y = (frame.sub(frame.mean(axis=1), axis=0) for frame in (inferred[observed.columns], observed))
    return x.corrwith(y, axis=1).mean(), (x * y).sum().sum() / (x**2).sum().sum()
