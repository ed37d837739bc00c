"""Platform detection, and the transforms that follow from it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.tasks import compute_coverage, compute_slope, predict_with_intervals, simulate_task
from zoo import GeneImputer, InputError, score_raw
from zoo.ensemble.adaptation import adapt_to_platform
from zoo.ensemble.metadata import OutputUnits
from zoo.io.reading import load_matrix
from zoo.preprocessing.decision import decide_platform
from zoo.preprocessing.expression_validator import ExpressionValidator
from zoo.preprocessing.platforms import ShiftType, TrainingPlatform
from zoo.validation.calibration_set import CalibrationSet

SAME, SHIFTED = (
    simulate_task(n_landmarks=200, n_targets=200, n_training=500, has_domain_shift=each) for each in (False, True)
)
PLATFORM = TrainingPlatform.fit(SAME.landmarks)
UNITS = {"natural logs": lambda values: values * np.float32(np.log(2)), "one added": lambda values: values + 1}


@pytest.fixture(scope="module")
def adaptive_model():
    """An ensemble that was fitted without the samples to predict."""
    return SAME.fit("ridge,kernel", None, unlabelled=False)


def simulate_tissue(landmarks, count=40):
    """Return noisy copies of the first sample."""
    return landmarks[:, :1] + np.random.default_rng(0).normal(0, 0.3, (len(landmarks), count)).astype(np.float32)


@pytest.mark.parametrize("batch", [SAME.test, SAME.test[:, :1], simulate_tissue(SAME.test)])
def test_biological_differences_are_not_aligned(batch):
    assert not decide_platform(PLATFORM, None, batch, "auto").has_domain_shift


def test_training_platform_samples_are_not_transformed(adaptive_model):
    expected = adaptive_model.disable_adaptation().predict(SAME.test)
    np.testing.assert_array_equal(adapt_to_platform(adaptive_model, SAME.test).predict(SAME.test), expected)


@pytest.mark.parametrize("batch", [SHIFTED.test[:, :1], simulate_tissue(SHIFTED.test)])
def test_homogeneous_batch_is_not_aligned_by_gene(batch):
    decision = decide_platform(PLATFORM, None, batch, "auto")
    assert decision.has_domain_shift
    assert decision.gene_alignment_samples is None


@pytest.mark.parametrize("convert", UNITS.values(), ids=UNITS)
def test_other_units_are_detected_and_restored(convert, adaptive_model):
    test, targets = convert(SAME.test), convert(SAME.test_targets)
    assert PLATFORM.detect_shift(test)[0] is ShiftType.OTHER_UNITS
    fitted = SAME.fit("ridge,kernel", None, unlabelled=test)
    assert np.abs(fitted.predict(test) - convert(adaptive_model.predict(SAME.test))).mean() < 0.03
    np.testing.assert_allclose(adaptive_model.adapt_to_batch(test).predict(test), fitted.predict(test), atol=1e-4)
    for ensemble in (fitted, adaptive_model):
        assert 0.85 < compute_coverage(predict_with_intervals(ensemble, test)[1], targets) < 0.95


@pytest.mark.parametrize("is_refitted", [True, False])
def test_cross_platform_output_has_the_batch_units_and_calibrated_diagnostics(is_refitted, adaptive_model):
    ensemble = SHIFTED.fit("ridge,kernel,knn", None) if is_refitted else adapt_to_platform(adaptive_model, SHIFTED.test)
    prediction, bounds, diagnostics = predict_with_intervals(ensemble, SHIFTED.test)
    assert np.median(prediction) == pytest.approx(np.median(SHIFTED.test_targets), abs=0.3)
    assert 0.8 < compute_slope(prediction, SHIFTED.test_targets) < 1.25
    assert compute_coverage(bounds, SHIFTED.test_targets) > 0.85
    assert diagnostics.estimate.score_raw == pytest.approx(score_raw(prediction, SHIFTED.test_targets).mean(), abs=0.08)
    assert not ensemble.metadata.describes_test


def test_adaptive_model_adapts_to_single_samples(adaptive_model):
    adaptive_model.preprocessor.validate(SHIFTED.test, "plate")
    adapted, unadapted = (each.predict(SHIFTED.test) for each in (adaptive_model, adaptive_model.disable_adaptation()))
    assert np.abs(adapted - SHIFTED.test_targets).mean() < 0.6 * np.abs(unadapted - SHIFTED.test_targets).mean()
    assert score_raw(adapted, SHIFTED.test_targets).mean() > 0.8


@pytest.mark.parametrize("offline", [True, None, "adaptive"])
def test_fitted_pipeline_treats_each_sample_separately(offline, adaptive_model):
    ensemble = adaptive_model if offline == "adaptive" else SHIFTED.fit("ridge,kernel,knn", offline)
    mixed = np.hstack([SHIFTED.test[:, :50], SAME.test[:, :50], SAME.test[:, 50:60] + 1])
    mixed[:5, 9] = np.nan
    expected = ensemble.predict_batch(mixed)
    for indices in ([7], [9, 3, 70], [105]):
        batch = ensemble.predict_batch(mixed[:, indices])
        np.testing.assert_allclose(batch.values, expected.values[:, indices], atol=2e-4)
        np.testing.assert_allclose(batch.samples["self_check"], expected.samples["self_check"][indices], atol=1e-4)


@pytest.mark.parametrize("n_calibration", [50, 400])
def test_calibration_set_sets_the_units_and_improves_the_score(n_calibration):
    task = simulate_task(
        n_landmarks=100, n_training=120, has_domain_shift=True, n_calibration=n_calibration, n_test=400
    )
    calibrated, uncalibrated = (task.fit(offline=offline).predict(task.test) for offline in (True, None))
    assert np.abs(calibrated - task.test_targets).mean() < 0.8 * np.abs(uncalibrated - task.test_targets).mean()
    assert score_raw(calibrated, task.test_targets).mean() > score_raw(uncalibrated, task.test_targets).mean()


def test_calibration_targets_in_other_units_set_the_units_of_all_genes():
    calibration_set = CalibrationSet(SAME.calibration_set.landmarks, 2 * SAME.calibration_set.targets - 9)
    ensemble = SAME.fit(offline=calibration_set)
    batch = ensemble.predict_batch(SAME.test)
    assert ensemble.metadata.units is OutputUnits.CALIBRATION
    assert abs((batch.values - (2 * SAME.test_targets - 9)).mean()) < 0.1
    assert np.abs(batch.landmarks - (2 * SAME.test - 9)).mean() < 0.25


def test_calibration_set_in_other_units_sets_the_output_units():
    original = SAME.calibration_set
    calibration_set = replace(original, landmarks=original.landmarks + 1, targets=original.targets + 1)
    prediction = SAME.fit("ridge", calibration_set, unlabelled=SAME.test + 1).predict(SAME.test + 1)
    assert abs((prediction - SAME.test_targets - 1).mean()) < 0.05


def test_cross_platform_model_rejects_the_training_platform():
    preprocessor = SHIFTED.fit("ridge").preprocessor
    preprocessor.validate(SHIFTED.test, "plate")
    with pytest.raises(InputError, match=r"not from the platform.*run\.sh"):
        preprocessor.validate(SAME.test, "plate")


@pytest.mark.parametrize(("task", "offline"), [(SAME, None), (SHIFTED, None), (SHIFTED, True)])
def test_invalid_wells_are_the_only_outliers(task, offline):
    test, rng = task.test.copy(), np.random.default_rng(0)
    test[:, 4], test[:, 9] = rng.permutation(test[:, 4]), rng.normal(test.mean(), test.std(), len(test))
    samples = predict_with_intervals(task.fit("ridge", offline, unlabelled=test), test)[2].samples
    assert np.flatnonzero(samples["outlier"]).tolist() == [4, 9]
    assert samples["self_check"][[4, 9]].abs().max() < 0.25 < samples["self_check"].median()


def test_adapted_sample_among_training_platform_samples_is_an_outlier(adaptive_model):
    test = SAME.test.copy()
    test[:, 6] += np.random.default_rng(0).normal(0, 2.5, len(test))
    assert np.flatnonzero(predict_with_intervals(adaptive_model, test)[2].samples["outlier"]).tolist() == [6]


def test_unaligned_output_is_in_training_units():
    assert SHIFTED.fit("ridge", None, align="none").metadata.units is OutputUnits.TRAINING


@pytest.mark.parametrize(("noise_std", "expected"), [(0, ShiftType.GENE_OFFSETS), (1.3, ShiftType.OTHER_PLATFORM)])
def test_constant_gene_offsets_are_distinguished_from_noise(noise_std, expected):
    """Two pipelines for one assay differ by a constant for each gene, such as the log of its length."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(100, 60)) / np.sqrt(np.arange(1, 61))
    values = loadings @ rng.normal(0, 0.45, (60, 1100)) + rng.normal(0, 0.2, (100, 1100)) + rng.normal(8, 3, (100, 1))
    training, batch = np.split(values.astype(np.float32), [1000], axis=1)
    batch = batch + rng.normal(0, 1.2, (100, 1)) + rng.normal(0, noise_std, batch.shape)
    assert TrainingPlatform.fit(training).detect_shift(batch.astype(np.float32), is_calibration_set=True)[0] is expected


def test_real_rna_seq_pipeline_is_predicted_as_well_as_without_alignment(real_data):
    tcga, other = (np.load(real_data / f"{name}.npz") for name in ("tcga_rnaseq", "other_pipeline"))
    training = tcga["hundredths"][np.isin(tcga["entrez"], other["entrez"]), ::2].T / np.float32(100)
    samples = other["hundredths"].T / np.float32(100)
    landmarks, targets = slice(0, 974, 2), slice(974, None, 40)

    def compute_score(align):
        model = GeneImputer("ridge", align=align)
        model.fit(training[:, landmarks], training[:, targets], unlabelled=samples[:, landmarks])
        return score_raw(model.set_params(any_platform=True).predict(samples[:, landmarks]).T, samples[:, targets].T)

    assert compute_score("auto").mean() > compute_score("none").mean() - 0.005


def test_real_unseen_tissue_is_not_another_platform(real_data):
    study = np.load(real_data / "tcga_rnaseq.npz")
    landmarks, is_leukaemia = study["hundredths"][:977] / np.float32(100), study["groups"] == "LAML"
    shift_type, _ = TrainingPlatform.fit(landmarks[:, ~is_leukaemia]).detect_shift(landmarks[:, is_leukaemia])
    assert shift_type is not ShiftType.OTHER_PLATFORM


def test_real_large_z_scores_are_rejected_and_centred_expression_is_not(real_data):
    landmarks = np.load(real_data / "tcga_rnaseq.npz")["hundredths"][:977:3] / np.float32(100)
    validator, batch = ExpressionValidator.fit(TrainingPlatform.fit(landmarks[:, ::2])), landmarks[:, 1::60]
    with pytest.raises(InputError, match="genezoo expand"):
        validator.validate(4 * (batch - batch.mean(axis=1, keepdims=True)) / batch.std(axis=1, keepdims=True), "plate")
    validator.validate(batch - np.median(batch), "plate")


@pytest.mark.parametrize("families", ["ridge", "ridge,reference"])
@pytest.mark.parametrize("name", ["test_l1000.gct", "cpc006_a375.gct"])
def test_array_model_predicts_hidden_landmarks_of_a_real_plate(real_data, name, families):
    arrays, plate = np.load(real_data / "affymetrix.npz"), load_matrix(real_data / "formats" / name)
    training = pd.DataFrame(arrays["hundredths"][:978].T / 100, columns=arrays["entrez"][:978].astype(str))
    wells, hidden = pd.DataFrame(plate.read().T, columns=plate.genes["pr_gene_id"]), training.columns[::6]
    model = GeneImputer(families).fit(training.drop(columns=hidden), training[hidden])
    assert 0.8 < compute_slope(model.predict(wells).to_numpy().T, wells[hidden].to_numpy().T) < 1.25
    assert model.novelty(wells)["outlier"].mean() < 0.05
    assert (
        compute_coverage([each.to_numpy() for each in model.predict_interval(wells)], wells[hidden].to_numpy()) > 0.85
    )
