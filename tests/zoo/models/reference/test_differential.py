import numpy as np
import pytest

from tests.plates import LANDMARKS, compute_accuracy, simulate_signatures
from zoo import expand
from zoo.models.reference.factors import PrincipalComponentSketch, condition_factors
from zoo.models.reference.model import ReferenceModel

LANDMARK_INDICES = np.arange(978)


@pytest.fixture(scope="module")
def signatures():
    return simulate_signatures(30)


@pytest.fixture(scope="module")
def measured(signatures):
    return signatures[LANDMARKS].to_numpy().T


@pytest.fixture(scope="module")
def model():
    return ReferenceModel.load_builtin().differential.condition_on(LANDMARK_INDICES)


def compute_mean_correlation(first, second):
    return np.mean([np.corrcoef(x, y)[0, 1] for x, y in zip(first.T, second.T, strict=True)])


def test_conditioning_equals_direct_inverse():
    rng = np.random.default_rng(0)
    loadings, noise = rng.normal(size=(5, 15)), rng.uniform(1, 2, 15)
    expected = np.linalg.inv(loadings.T @ loadings + np.diag(noise))
    posterior, precision = condition_factors(loadings, noise)
    np.testing.assert_allclose(precision, expected, atol=1e-5)
    np.testing.assert_allclose(posterior, np.eye(5) - loadings @ expected @ loadings.T, atol=1e-5)


def test_sketch_preserves_leading_covariance_across_merges(monkeypatch):
    monkeypatch.setattr("zoo.models.reference.factors.BUFFER_ROW_COUNT", 30)
    monkeypatch.setattr("zoo.models.reference.factors.OVERSAMPLING_ROW_COUNT", 4)
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 4)) @ rng.normal(size=(4, 50)) + 0.05 * rng.normal(size=(400, 50))
    sketch = PrincipalComponentSketch(4)
    for batch in np.split(rows, 20):
        sketch.add(batch)
    factors = sketch.compute_factors()
    assert np.abs(factors.T @ factors - rows.T @ rows).max() < 0.02 * np.abs(rows.T @ rows).max()


def test_adapted_solution_equals_direct_solve(model):
    rng, small_model = np.random.default_rng(0), model.model.condition_on(np.arange(20))
    rhs, noise = rng.normal(size=(20, 3)), rng.uniform(1, 2, (20, 3))
    rhs[:4, 0] = np.nan
    directions = small_model.directions
    extra_weights = rng.uniform(-1, 3, (len(directions), 3))
    scores = small_model.solve_adapted(rhs, extra_weights, noise, 20)
    for column, rows in enumerate(np.isfinite(rhs).T):
        loadings = small_model.loadings[:, rows]
        cross_covariance = loadings + directions.T @ (extra_weights[:, [column]] * (directions @ loadings))
        duals = np.linalg.solve(loadings.T @ cross_covariance + np.diag(noise[rows, column]), rhs[rows, column])
        np.testing.assert_allclose(scores[:, column], cross_covariance @ duals, atol=1e-4)


@pytest.mark.parametrize(("panel", "min_correlation"), [(slice(978), 0.5), (slice(3000, 3100), 0.25)])
def test_any_panel_gives_calibrated_changes_checks_and_intervals(signatures, panel, min_correlation):
    measured = signatures.iloc[:, panel]
    targets, result = signatures.drop(columns=measured.columns), expand(measured, intervals=True)
    correlation, slope = compute_accuracy(result, targets)
    assert correlation > min_correlation
    assert 0.8 < slope < 1.25
    assert result.self_check.mean() == pytest.approx(correlation, abs=0.1)
    is_covered = (result.lower[targets.columns] <= targets) & (targets <= result.upper[targets.columns])
    assert 0.85 < is_covered.to_numpy().mean() < 0.95
    assert result.genes.index[result.genes["measured"]].equals(measured.columns.rename(None))
    for values in (result, result.lower, result.upper):
        np.testing.assert_array_equal(values[measured.columns], measured)


def test_prediction_is_scale_equivariant_and_independent_of_other_signatures(model, measured):
    values = measured.copy()
    values[5, 1:] = values[7, 0] = np.nan
    np.testing.assert_allclose(model.predict(3 * values[:, :1]) / 3, model.predict(values)[:, :1], atol=1e-4)
    correlations = (model.check(each).compute_correlation()[0] for each in (3 * values[:, :1], values))
    assert next(correlations) == pytest.approx(next(correlations), abs=2e-4)


def test_output_indices_select_rows_of_full_prediction(model, measured):
    indices = np.array([12000, 5, 3000])
    subset_model = model.model.condition_on(LANDMARK_INDICES, indices)
    for method in ("predict", "compute_interval_half_widths"):
        expected = getattr(model, method)(measured)[indices]
        np.testing.assert_allclose(getattr(subset_model, method)(measured), expected, atol=1e-4)


def test_z_scores_are_inferred_as_z_scores(model, signatures):
    std = model.model.std
    z_scores = (signatures / std).to_numpy().T
    predictions = model.predict(z_scores[:978])
    for genes in np.array_split(np.argsort(std[978:]) + 978, 3):
        assert 0.8 < np.sum(predictions[genes] * z_scores[genes]) / np.sum(predictions[genes] ** 2) < 1.25


def test_missing_values_are_equivalent_to_unmeasured_genes(model, measured):
    is_missing = LANDMARK_INDICES % 3 == 0
    expected = model.model.condition_on(LANDMARK_INDICES[~is_missing]).predict(measured[~is_missing])
    assert compute_mean_correlation(model.predict(np.where(is_missing[:, None], np.nan, measured)), expected) > 0.98


def test_one_outlier_has_little_influence(model, measured):
    corrupted = measured.copy()
    corrupted[100] = 25
    assert compute_mean_correlation(model.predict(corrupted)[978:], model.predict(measured)[978:]) > 0.97


def test_loo_prediction_is_calibrated_and_excludes_the_gene(model, measured):
    predictions = model.predict_loo(measured)
    assert np.sum(predictions * measured) / np.sum(predictions**2) == pytest.approx(1, abs=0.1)
    negated = measured.copy()
    negated[0] *= -1
    np.testing.assert_allclose(model.predict_loo(negated)[0], predictions[0], rtol=0.05, atol=1e-4)


def test_denoising_approaches_noise_free_values(model, measured):
    noisy = measured + measured.std() * np.random.default_rng(1).standard_normal(measured.shape, np.float32)
    assert np.std(model.denoise(noisy) - measured) < 0.75 * np.std(noisy - measured)


def test_eigenvectors_equal_direct_eigendecomposition(model):
    expected = np.linalg.eigh(model.loadings.T @ model.loadings)[1][:, :-6:-1]
    np.testing.assert_allclose(np.abs(model.compute_eigenvectors(5).T @ expected), np.eye(5), atol=1e-3)
