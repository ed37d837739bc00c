"""Selects each gene's model from the candidates, and evaluates that selection by nested cross-validation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.chunks import split_into_chunks
from zoo.ensemble.calibrated_candidates import CALIBRATED_SUFFIX
from zoo.ensemble.candidates import BLOCK_VALUE_COUNT, Candidates
from zoo.ensemble.leaderboard import BASELINE_NAME, STACK_NAME, Prediction, get_gene_subsample, make_leaderboard
from zoo.ensemble.mixture import Mixture
from zoo.ensemble.selection import BLEND_NAME, BestScoreSelector, Selector, SignificanceSelector, compute_fold_moments
from zoo.metrics.approximate import ScoreFunction
from zoo.metrics.contest import GeneScores


@dataclass(frozen=True)
class StackResult:
    """All fields but the first three are cross-fitted: each fold is predicted by a stack fitted without it."""

    mixture: Mixture
    selected_names: np.ndarray  # (n_genes,): the name of each gene's candidate, or `BLEND_NAME`.
    blend: dict[str, float] | None  # The weight of each candidate, or None if no gene uses the blend.
    values: np.ndarray  # (n_genes, n_samples), in the units of the true targets.
    deviations: np.ndarray  # The predictions minus each fold model's offset, for correlations.
    scores: GeneScores
    standard_error: float  # Of the mean ScoreRaw, clustered by group.
    mae: float
    baseline_scores: GeneScores | None
    leaderboard: list[dict[str, Any]]


def fit_stack(
    candidates: Candidates,
    y_true: np.ndarray,
    groups: np.ndarray,
    method: str,
    fixed_blend: np.ndarray | None,
    scorer: ScoreFunction,
    baseline: np.ndarray | str | None,
    costs: Mapping[str, Mapping[str, float]],
) -> StackResult:
    """Return the fitted stack and its validation results.

    Args:
        candidates: The out-of-fold predictions to select from.
        y_true: The targets of the validation samples, with shape (n_genes, n_samples).
        groups: The integer group of each sample.
        method: One of `STACK_METHODS`.
        fixed_blend: Candidate weights for all genes, which replace the selection.
        scorer: Scores a prediction against `y_true`.
        baseline: The prediction of the contest's OLS, the name of the family that equals it, or None for no baseline.
        costs: The leaderboard columns "seconds" and "samples" of each family.
    """

    def make_selector(excluded_fold: int | None) -> Selector:
        if fixed_blend is not None or len(candidates.names) == 1:
            return Selector(len(candidates.names), fixed_blend)
        if method == "pick":
            return BestScoreSelector(candidates, y_true, excluded_fold)
        return SignificanceSelector(candidates, y_true, excluded_fold, groups)

    selector, fold_selectors = make_selector(None), [make_selector(fold) for fold in range(candidates.n_folds)]
    selected, stack = _cross_fit(candidates, y_true, selector, fold_selectors)
    names, weights = [*candidates.names, BLEND_NAME][: len(selector.options)], selector.options[selected]

    full_predictions: dict[str, Prediction] = {STACK_NAME: stack}
    baseline_name: str | None = None if baseline is None else BASELINE_NAME
    if isinstance(baseline, str):
        baseline_name, baseline = baseline, candidates.base_predictions[baseline]
    if baseline_name and baseline is not None:
        full_predictions[baseline_name] = Prediction(baseline, baseline)
    scores = {name: scorer(prediction.deviations) for name, prediction in full_predictions.items()}
    metrics = {name: (float(scores[name].raw.mean()), full_predictions[name].compute_mae(y_true)) for name in scores}

    genes = get_gene_subsample(y_true)
    predictions = _predict_options(candidates, genes, fold_selectors, BLEND_NAME in names)
    predictions |= {name: Prediction(each[0][genes], each[1][genes]) for name, each in full_predictions.items()}
    columns: dict[str, Any] = {name: {"genes_won": int((selected == index).sum())} for index, name in enumerate(names)}
    for name, weight in zip(candidates.names, weights.mean(axis=0).tolist(), strict=True):
        columns[name] |= {"weight": weight, **costs.get(name.removesuffix(CALIBRATED_SUFFIX), {})}
    leaderboard, standard_error = make_leaderboard(predictions, y_true[genes], groups, metrics, baseline_name, columns)
    uses_blend = (selected == len(candidates.names)).any()
    return StackResult(
        candidates.make_mixture(weights),
        np.array(names)[selected],
        dict(zip(candidates.names, selector.options[-1].tolist(), strict=True)) if uses_blend else None,
        stack.values,
        stack.deviations,
        scores[STACK_NAME],
        standard_error,
        metrics[STACK_NAME][1],
        scores[baseline_name] if baseline_name else None,
        leaderboard,
    )


def _cross_fit(
    candidates: Candidates, y_true: np.ndarray, selector: Selector, fold_selectors: list[Selector]
) -> tuple[np.ndarray, Prediction]:
    """Return the options that `selector` selects, and each fold's prediction by the selector that excludes it."""
    selected, stack = np.empty(len(y_true), int), Prediction(*np.empty((2, *y_true.shape), np.float32))
    for block in split_into_chunks(len(y_true), BLOCK_VALUE_COUNT // y_true.shape[1]):
        genes, (deviations, offsets) = np.arange(block.start, block.stop), candidates.predict(block)
        moments = compute_fold_moments(deviations, y_true[block], candidates.folds)
        selected[block] = selector.select_options(genes, moments)
        weights = np.stack([each.options[each.select_options(genes, moments)] for each in fold_selectors], axis=1)
        stack.deviations[block], stack.values[block] = _combine(candidates, block, weights, deviations, offsets)
    return selected, stack


def _combine(
    candidates: Candidates, genes: slice, weights: np.ndarray, deviations: np.ndarray, offsets: np.ndarray
) -> Prediction:
    """Return each sample's prediction with its fold's `weights`, of shape ([n_genes,] n_folds, n_candidates)."""
    combined = (weights @ deviations.swapaxes(0, 1))[:, candidates.folds, np.arange(len(candidates.folds))]
    combined_offsets = np.vecdot(weights, offsets.transpose(1, 2, 0))
    return Prediction(combined, candidates.restore_values(combined, combined_offsets, genes))


def _predict_options(
    candidates: Candidates, genes: slice, fold_selectors: list[Selector], has_blend: bool
) -> dict[str, Prediction]:
    """Return the prediction of each candidate and of the blend. A fold without a blend uses its default option."""
    deviations, offsets = candidates.predict(genes)
    predictions = {
        name: Prediction(deviations[index], candidates.restore_values(deviations[index], offsets[index], genes))
        for index, name in enumerate(candidates.names)
    }
    if has_blend:
        n_candidates = len(candidates.names)
        blends = [
            each.options[-1 if len(each.options) > n_candidates else each.default_option] for each in fold_selectors
        ]
        predictions[BLEND_NAME] = _combine(candidates, genes, np.array(blends), deviations, offsets)
    return predictions
