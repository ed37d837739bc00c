import numpy as np

from tests.tasks import simulate_task
from zoo.data import training
from zoo.data.training import TrainingData
from zoo.models import knn, target_components
from zoo.models.family import fit_family, precompute_statistics, resolve_families
from zoo.models.relevance import estimate_axis_relevance
from zoo.models.statistics import TrainingStatistics

TASK = simulate_task(n_landmarks=20, n_targets=30, n_training=90)


def test_streamed_components_explain_almost_as_much_as_an_svd(monkeypatch):
    monkeypatch.setattr(training, "BLOCK_VALUE_COUNT", 90 * 7)
    monkeypatch.setattr(target_components, "COMPONENT_COUNT", 6)
    shared, centred = TrainingStatistics(TASK.training), TASK.targets - TASK.targets.mean(axis=1, keepdims=True)
    basis, residuals = shared.target_components.basis, centred - shared.solve_ridge() @ shared.landmarks
    np.testing.assert_allclose(basis.T @ basis, np.eye(6), atol=1e-4)
    np.testing.assert_allclose(shared.target_components.scores, basis.T @ centred, atol=1e-3)
    assert ((basis.T @ residuals) ** 2).sum() > 0.9 * (np.linalg.svdvals(residuals)[:6] ** 2).sum()


def test_one_pass_over_streamed_targets_serves_every_family(monkeypatch):
    monkeypatch.setattr(training, "MAX_IN_MEMORY_VALUE_COUNT", 10)
    monkeypatch.setattr(knn, "MAX_EXACT_VALUE_COUNT", 10)
    monkeypatch.setattr(target_components, "SKETCH_GENE_COUNT", 10)
    monkeypatch.setattr(target_components, "GENE_CHUNK_SIZE", 5)
    read_counts = np.zeros(30, int)

    def read_targets(genes):
        read_counts[genes] += 1
        return TASK.targets[genes]

    shared = TrainingStatistics(TrainingData(TASK.landmarks, 30, read_targets))
    families, params = resolve_families("ols,ridge,sparse,knn,kernel,mlp,xgboost"), {"kernel": {"anchors": 40}}
    precompute_statistics(shared, families, params)
    models = [fit_family(family, shared, params.get(family.name, {}), 0)[0] for family in families]
    assert read_counts.sum() == 30 + 10  # The sketch of the components reads two chunks of genes.
    for model in models:
        expected = fit_family(model.family, TrainingStatistics(TASK.training), model.params, 0)[0]
        np.testing.assert_array_equal(model.predict(TASK.test), expected.predict(TASK.test))


def test_noise_axes_have_low_relevance_and_signal_axes_high():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(5, 3000))
    landmarks = (rng.normal(size=(40, 5)) @ factors + 2 * rng.normal(size=(40, 3000))).astype(np.float32)

    def estimate_relevance(predictors):
        targets = rng.normal(size=(200, len(predictors))) @ predictors + rng.normal(size=(200, 3000))
        return estimate_axis_relevance(TrainingStatistics(TrainingData.from_arrays(landmarks, np.float32(targets))))

    relevance = estimate_relevance(factors)
    assert relevance[:5].min() > 0.5
    assert relevance[5:].max() < 0.1
    assert estimate_relevance(landmarks).min() == 1
