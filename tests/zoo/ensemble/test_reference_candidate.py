"""The reference as a candidate beside trained families, on samples simulated from the built-in reference."""

import numpy as np
import pandas as pd
import pytest

from tests.tasks import simulate_task
from zoo import GeneImputer, InputError, score_raw
from zoo.models.reference.model import ReferenceModel

LANDMARK_COUNT = 150
GENE_INDICES = np.r_[:LANDMARK_COUNT, 978:1078]
FAMILIES = "ridge,reference"


def simulate_samples(count, seed, is_shifted=False):
    """Return the landmarks and the targets, as samples x genes."""
    reference, rng = ReferenceModel.load_builtin(), np.random.default_rng(seed)
    model = reference.expression
    factors = model.factors.values[:, GENE_INDICES]
    standardised = rng.normal(size=(count, len(factors))) @ factors + rng.normal(0, 0.3, (count, len(GENE_INDICES)))
    values = model.mean[GENE_INDICES] + model.std[GENE_INDICES] * standardised
    if is_shifted:
        values += np.random.default_rng(0).normal(3, 1.2, len(GENE_INDICES)) + rng.normal(0, 0.6, values.shape)
    table = pd.DataFrame(values, [f"s{seed}_{index}" for index in range(count)], reference.genes.index[GENE_INDICES])
    return table.iloc[:, :LANDMARK_COUNT], table.iloc[:, LANDMARK_COUNT:]


def compute_score(model, landmarks, targets):
    return score_raw(model.predict(landmarks)[targets.columns].T, targets.T).mean()


@pytest.fixture(scope="module")
def training():
    """Too few samples to estimate the covariance that the reference knows."""
    return simulate_samples(60, seed=1)


@pytest.mark.parametrize(("is_shifted", "has_calibration_set"), [(False, False), (True, False), (True, True)])
def test_small_training_set_is_no_worse_than_the_reference_alone(training, is_shifted, has_calibration_set, tmp_path):
    landmarks, targets = simulate_samples(200, seed=2, is_shifted=is_shifted)
    fit_params = {"unlabelled": landmarks}
    if has_calibration_set:
        fit_params |= zip(("landmarks", "truth"), simulate_samples(60, seed=3, is_shifted=True), strict=True)
    model, trained = (GeneImputer(families).fit(*training, **fit_params) for families in (FAMILIES, "ridge"))
    reference = GeneImputer(reference="builtin").fit(landmarks, **fit_params)
    score = compute_score(model, landmarks, targets)
    assert score > compute_score(trained, landmarks, targets) + 0.01
    assert score > compute_score(reference, landmarks, targets) - 0.005
    assert model.leaderboard_["weight"].filter(like="reference").sum() > 0.5
    model.save(tmp_path)
    pd.testing.assert_frame_equal(GeneImputer.load(tmp_path).predict(landmarks), model.predict(landmarks))


def test_reference_gets_no_weight_if_its_covariance_is_wrong():
    task, names = (
        simulate_task(n_landmarks=LANDMARK_COUNT, n_targets=100, has_domain_shift=True),
        simulate_samples(1, 0),
    )
    landmarks, test = (pd.DataFrame(values.T, columns=names[0].columns) for values in (task.landmarks, task.test))
    targets = pd.DataFrame(task.targets.T, columns=names[1].columns)
    model, trained = (GeneImputer(each).fit(landmarks, targets, unlabelled=test) for each in (FAMILIES, "ridge"))
    assert model.leaderboard_.loc["reference", "weight"] == 0
    np.testing.assert_allclose(model.predict(test), trained.predict(test), atol=1e-4)


def test_reference_is_not_validated_on_its_own_training_samples(training, monkeypatch):
    assert "reference" in GeneImputer(FAMILIES).fit(*training).leaderboard_.index
    monkeypatch.setattr(ReferenceModel, "find_training_samples", lambda self, values, _: np.ones(values.shape[1], bool))
    assert "reference" not in GeneImputer(FAMILIES).fit(*training).leaderboard_.index


def test_genes_that_the_reference_lacks_are_predicted_by_ridge(training):
    landmarks, targets = (table.rename(columns={table.columns[0]: f"custom_{table.shape[1]}"}) for table in training)
    prediction, ridge_prediction = (
        GeneImputer(families).fit(landmarks, targets).predict(landmarks) for families in ("reference", "ridge")
    )
    np.testing.assert_allclose(prediction.iloc[:, 0], ridge_prediction.iloc[:, 0], atol=1e-4)
    assert (prediction - ridge_prediction).iloc[:, 1:].std().min() > 0.01


def test_reference_needs_gene_names(training):
    arrays = [table.to_numpy() for table in training]
    assert "reference" not in GeneImputer(FAMILIES).fit(*arrays).leaderboard_.index
    with pytest.raises(InputError, match="gene names"):
        GeneImputer("reference").fit(*arrays)


def test_saved_reference_adapts_to_a_batch_in_predict_but_not_in_transform():
    landmarks, targets = simulate_samples(30, seed=2, is_shifted=True)
    loaded, fitted = GeneImputer.load("builtin"), GeneImputer(reference="builtin").fit(landmarks)
    np.testing.assert_allclose(loaded.predict(landmarks), fitted.predict(landmarks), atol=1e-4)
    features = [loaded.transform(samples)[targets.columns][:10] for samples in (landmarks, landmarks[:10])]
    np.testing.assert_allclose(*features, atol=1e-3)


def test_blend_for_one_batch_does_not_apply_to_samples_far_from_it():
    """The model is of the training platform, so it will also predict unrelated batches."""
    landmarks, targets = simulate_samples(60, seed=1)
    others = simulate_samples(20, seed=2)[0]
    batch = others.iloc[0] + 0.1 * (simulate_samples(40, seed=3)[0] - landmarks.mean())
    model, unblended = (GeneImputer(FAMILIES).fit(landmarks, targets, unlabelled=each) for each in (batch, None))
    assert (model.predict(batch) - unblended.predict(batch)).abs().to_numpy().mean() > 0.003
    np.testing.assert_allclose(model.predict(others[1:]), unblended.predict(others[1:]), atol=1e-4)
