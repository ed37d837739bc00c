import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.commands import CHECKOUT
from tests.plates import GENES, compute_accuracy, simulate_collection
from zoo.models.reference.model import BUILTIN_DIRECTORY, ReferenceModel

STUDIES = ("--studies", "studies.csv")


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    """Write two files with different genes in different orders, and one table of their studies."""
    monkeypatch.chdir(tmp_path)
    samples, studies = simulate_collection()
    zoo.write(samples.iloc[:120, 10:], "first.gctx")
    zoo.write(samples.iloc[120:, -11::-1], "second.gct")
    pd.Series(studies, samples.index, name="study").to_csv("studies.csv", index_label="sample")
    return samples


@pytest.fixture
def fit(genezoo):
    def fit_reference(*arguments):
        genezoo("reference", *arguments, "--model", "own")
        return ReferenceModel.load(Path("own"))

    return fit_reference


def simulate_treatments(count, seed):
    """Return signatures whose factors are unrelated to those of `simulate_collection`."""
    rng, loadings = np.random.default_rng(seed), np.random.default_rng(7).standard_normal((4, 200))
    values = rng.standard_normal((count, 4)) @ loadings / 3 + 0.3 * rng.standard_normal((count, 200))
    return pd.DataFrame(values).add_prefix("gene").add_prefix("treatment", axis=0)


def score_reference(changes):
    return compute_accuracy(zoo.expand(changes.iloc[:, ::2], model="own"), changes.iloc[:, 1::2])


@pytest.mark.parametrize("options", [STUDIES, ()])
def test_reference_infers_changes_in_new_study(fit, options, monkeypatch):
    monkeypatch.setattr("zoo.models.reference.collection.CLUSTER_SIZE", 40)
    reference = fit("first.gctx", "second.gct", *options)
    assert (len(reference.genes), reference.metadata) == (200, {"samples": 240, "signatures": 0, "studies": 6})
    test = simulate_collection(1, 30, seed=5)[0]
    correlation, slope = score_reference(test - test.mean())
    assert correlation > 0.8
    assert 0.8 < slope < 1.25


def test_signatures_add_their_factors_to_those_of_expression(fit):
    treatments, test = simulate_treatments(20, seed=1), simulate_collection(1, 30, seed=5)[0]
    fit("first.gctx", "second.gct")
    assert score_reference(treatments)[0] < 0.3
    zoo.write(simulate_treatments(30, seed=0).iloc[:, 5:], "signatures.gctx")
    assert fit("first.gctx", "second.gct", "--signatures", "signatures.gctx").metadata["signatures"] == 30
    assert score_reference(treatments)[0] > 0.65
    assert score_reference(test - test.mean())[0] > 0.8


def test_reference_of_signatures_expands_but_predicts_no_profiles(fit):
    zoo.write(simulate_treatments(60, seed=0), "signatures.gctx")
    reference = fit("--signatures", "signatures.gctx")
    assert score_reference(simulate_treatments(20, seed=1))[0] > 0.7
    with pytest.raises(zoo.InputError, match="signatures only"):
        reference.build_profile_model(np.arange(100))


@pytest.mark.parametrize(("max_group_count", "expected"), [(64, 6), (3, 3)])
def test_large_studies_are_partitioned_and_many_partitions_are_grouped(fit, monkeypatch, max_group_count, expected):
    monkeypatch.setattr("zoo.models.reference.differential_fitting.MAX_EXPRESSION_GROUP_COUNT", max_group_count)
    monkeypatch.setattr("zoo.models.reference.collection.MAX_PARTITION_SIZE", 25)
    assert len(np.unique(fit("first.gctx", *STUDIES).differential.study_of_direction)) == expected


def test_profile_model_predicts_new_study(fit):
    reference, measured = fit("first.gctx", "second.gct", *STUDIES), np.arange(0, 200, 2)
    model, test = reference.build_profile_model(measured), simulate_collection(1, 60, seed=5)[0][reference.genes.index]
    normalised = model.reference_quantiles[test.to_numpy()[:, measured].argsort().argsort()].T
    predictions = pd.DataFrame((model.mean[:, None] + model.weights @ model.landmark_model.standardise(normalised)).T)
    targets = pd.DataFrame(test.to_numpy()[:, 1::2])
    assert predictions.corrwith(targets).mean() > 0.7
    assert predictions.mean().corr(targets.mean()) > 0.85
    assert (model.residual_std < model.std).all()


def test_training_samples_are_identified_after_transform_rounding_and_gene_loss(fit, samples):
    reference = fit("first.gctx", *STUDIES)
    queries = (0.8 * samples.iloc[100:140, :20:-1] + 3).round(2)
    is_training = reference.find_training_samples(
        queries.to_numpy().T, reference.genes.index.get_indexer(queries.columns)
    )
    assert is_training.tolist() == [True] * 20 + [False] * 20


def test_no_sample_is_in_span_of_stored_factors(fit, samples):
    """This holds for a study of one sample, and when signatures raise the number of factors."""
    studies = pd.read_csv("studies.csv")
    studies.loc[0, "study"] = "singleton"
    studies.to_csv("studies.csv", index=False)
    zoo.write(signatures := simulate_treatments(30, seed=0), "signatures.gctx")
    pd.Series("treatments", signatures.index, name="study").to_csv("labels.csv", index_label="sample")
    reference = fit("first.gctx", "--signatures", "signatures.gctx", *STUDIES, "--studies", "labels.csv")
    models = (reference.differential, reference.expression)
    basis = np.vstack([*(model.factors.values * model.std for model in models), reference.expression.mean]).T
    training = samples[:120][reference.genes.index].to_numpy().T
    assert (training - basis @ np.linalg.lstsq(basis, training)[0]).std(axis=0).min() > 0.05


@pytest.mark.parametrize(
    ("corrupt", "option", "cause"),
    [
        (lambda samples: samples[:30], (), "at least 40 expression samples, but the files have 30"),
        (lambda samples: 2**samples, (), "unlogged"),
        (lambda samples: samples - samples.mean(), (), "z-scores"),
        (lambda samples: samples.iloc[:, :20], (), "sample0: it has 20 values, but needs at least 50"),
        (lambda samples: samples, ("--signatures",), "log-scale expression"),
    ],
)
def test_invalid_collection_is_rejected(genezoo, samples, corrupt, option, cause):
    zoo.write(corrupt(samples), "invalid.gctx")
    assert cause in genezoo("reference", *option, "invalid.gctx", "--model", "own", fails=True).output
    assert not Path("own").exists()


def test_file_without_shared_genes_is_rejected(genezoo):
    zoo.write(simulate_treatments(5, seed=0).add_prefix("mouse_"), "signatures.gctx")
    result = genezoo("reference", "first.gctx", "--signatures", "signatures.gctx", "--model", "own", fails=True)
    assert "signatures.gctx has 0 of the genes" in result.output


def test_manual_examples_run(genezoo, samples):
    zoo.write(samples[120:], "second.gctx")
    zoo.write(signatures := simulate_treatments(10, seed=0), "treatments.gctx")
    zoo.write(signatures.iloc[:2, ::2], "own_changes.gctx")
    pd.Series("treatments", signatures.index).to_csv("studies.csv", mode="a", header=False)
    for line in re.findall(r"^genezoo (.*)", (CHECKOUT / "docs" / "reference.md").read_text(), re.MULTILINE):
        genezoo(*shlex.split(line))
    assert ReferenceModel.load(Path("mine")).metadata == {"samples": 240, "signatures": 10, "studies": 7}
    assert zoo.read("own.gctx").shape == (2, 200)


def test_builtin_reference_is_small_and_has_every_l1000_gene():
    assert sum(path.stat().st_size for path in BUILTIN_DIRECTORY.rglob("*.*")) < 30_000_000
    assert ReferenceModel.load_builtin().genes.index.equals(GENES.index)
