"""`align="cohort"`: alignment of an unlabelled cohort from another laboratory to a model's scale."""

import numpy as np
from scipy.spatial.distance import pdist

from zoo.classification.cohort_structure import MIN_EVIDENCE, compute_structure_evidence
from zoo.classification.missing_genes import compute_missing_ratios
from zoo.classification.panel_model import PanelModel
from zoo.classification.predictions import Predictions, Rejection
from zoo.classification.statistics import compute_class_means, compute_median_std
from zoo.classification.study_normalisation import NormalisedStudy

MIN_COHORT_SIZE = 10  # the means of fewer samples err by over a third of an SD, and their class proportions are random
TRAINING_PRIOR_WEIGHT = 0.5  # the assumed class proportions lie this far from uniform towards those of training
MIN_CLUSTER_SEPARATION = 4  # in within-cluster SDs; halving a single Gaussian gives 2.7
KMEANS_ITERATION_COUNT = 5


def predict_cohort(model: PanelModel, values: np.ndarray, panel: np.ndarray) -> Predictions:
    """Return predictions at equal class priors. `values` holds all the cohort's genes, and `panel` indexes them.

    Samples are normalised by all genes, because the panel's normalisation genes need not be stable on another platform.
    The markers are centred and share one scale factor; a factor for each would amplify those that are only noise here.
    Centring is valid only if the cohort contains the classes, so a class that it does not show is not called.
    """
    scores, classes = np.zeros((len(values), len(model.bias))), list[int]()
    if model.is_marker.any():
        logs = NormalisedStudy(values).logs
        markers = logs[:, panel[model.is_marker]].astype(float)
        markers = np.clip(markers, *np.sort(markers, axis=0)[[1, -2]])  # one outlier must not move a gene's mean
        markers = (markers - markers.mean(axis=0)) * (model.marker_std / compute_median_std(markers))
        scores, classes = _select_classes(model, logs, markers)
    is_missing, deviations = np.isnan(values[:, panel]), model.bounds - model.class_priors @ model.class_means
    ratios = {
        Rejection.NO_CLASS_STRUCTURE: np.where(np.isin(scores.argmax(axis=1), classes), 0, np.inf),
        Rejection.MISSING_GENES: compute_missing_ratios(is_missing, scores, model.weights, deviations),
    }
    return Predictions.from_checks(scores, is_missing, ratios)


def _select_classes(model: PanelModel, logs: np.ndarray, markers: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Return the scores and the classes that the cohort shows, or no classes unless it separates some pair.

    Of more than two classes, those that the cohort does not separate from a neighbour are candidates for backward
    elimination. One is removed if that improves the fit, so a rare class with the expected profile remains.
    """
    classes = list(range(len(model.bias)))
    scores = _score_cohort(model, markers, classes)
    while True:
        evidence = _test_neighbouring_classes(model, logs, markers, scores, classes)
        removable = set(classes) - {code for pair in evidence for code in pair}
        removable = removable or {code for pair, value in evidence.items() if value < MIN_EVIDENCE for code in pair}
        subsets = [[code for code in classes if code != removed] for removed in sorted(removable) if len(classes) > 2]
        candidates = [(_score_cohort(model, markers, subset), subset) for subset in subsets] + [(scores, classes)]
        best = max(candidates, key=lambda candidate: _compute_fit(model, markers, *candidate))
        if best is candidates[-1]:
            return scores, classes if max(evidence.values(), default=0) >= MIN_EVIDENCE else []
        scores, classes = best


def _test_neighbouring_classes(
    model: PanelModel, logs: np.ndarray, markers: np.ndarray, scores: np.ndarray, classes: list[int]
) -> dict[tuple[int, int], float]:
    """Return the evidence that each predicted class is separate from its samples' most frequent runner-up."""
    predicted = np.unique(np.array(classes)[scores[:, classes].argmax(axis=1)])
    if len(predicted) < 2:
        return {}
    best, second = predicted[np.argsort(-scores[:, predicted], axis=1)[:, :2]].T
    neighbours = ((int(code), int(np.bincount(second[best == code]).argmax())) for code in predicted)
    weights, evidence = model.weights[model.is_marker], {}
    for low, high in {(min(pair), max(pair)) for pair in neighbours}:
        rows = np.isin(best, [low, high])
        evidence[low, high] = compute_structure_evidence(logs[rows], markers[rows], weights[:, high] - weights[:, low])
    return evidence


def _compute_fit(model: PanelModel, markers: np.ndarray, scores: np.ndarray, classes: list[int]) -> float:
    """Return the projection of `markers` on the centred training means of their predicted classes."""
    means = model.class_means[classes][:, model.is_marker][scores[:, classes].argmax(axis=1)]
    means = means - means.mean(axis=0)
    return float((means * markers).sum() / (np.linalg.norm(means) + 1e-9))


def _score_cohort(model: PanelModel, markers: np.ndarray, classes: list[int]) -> np.ndarray:
    """Return the scores (n_samples, n_classes) of all classes, for a centred cohort that consists of `classes`."""
    means, weights = model.class_means[:, model.is_marker], model.weights[model.is_marker]
    means, weights = means - means[classes].mean(axis=0), weights - weights[:, classes].mean(axis=1, keepdims=True)
    scores, bias = markers @ weights, -(means * weights.T).sum(axis=1) / 2
    training_offset = np.average(means[classes], axis=0, weights=model.class_priors[classes]) @ weights
    cluster_offset = _estimate_cluster_offset(scores, bias, training_offset, classes)
    return scores + bias + (TRAINING_PRIOR_WEIGHT * training_offset if cluster_offset is None else cluster_offset)


def _estimate_cluster_offset(
    scores: np.ndarray, bias: np.ndarray, offset: np.ndarray, classes: list[int]
) -> np.ndarray | None:
    """Return the offset that centres the clusters of the scores, or None unless they are clearly separated.

    Separated clusters reveal the cohort's class proportions. This is k-means in which all centroids move together.
    """
    for _ in range(KMEANS_ITERATION_COUNT):
        clusters = (scores + offset + bias)[:, classes].argmax(axis=1)
        if len(np.unique(clusters)) < len(classes):
            return None
        centroids = compute_class_means(scores, clusters)
        offset = -centroids.mean(axis=0)
    within_std = np.sqrt(((scores - centroids[clusters])[:, classes] ** 2).sum() / len(scores) / (len(classes) - 1))
    return offset if pdist(centroids[:, classes]).min() > MIN_CLUSTER_SEPARATION * within_std else None
