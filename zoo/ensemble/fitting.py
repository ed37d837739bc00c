"""Fits the families, validates and stacks them, and adapts the result to the samples to predict."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from zoo.ensemble.adaptation import blend_with_reference, calibrate_to_batch, log_adaptation
from zoo.ensemble.assembly import assemble_ensemble, create_metadata
from zoo.ensemble.fit_context import FitContext
from zoo.ensemble.metadata import OutputUnits, ValidationMode
from zoo.ensemble.model import Ensemble
from zoo.ensemble.reference_blend import ReferenceBlend, compute_self_check_weight
from zoo.ensemble.reference_ensemble import add_reference_profiles, fit_reference_ensemble, substitute_reference
from zoo.ensemble.settings import FitSettings
from zoo.ensemble.stacking import fit_stack
from zoo.metrics.distributions import compute_mean_gene_correlation, subsample_columns
from zoo.models.family import Family, FittedFamily, Params, fit_family, precompute_statistics
from zoo.models.reference_family import ReferenceFamily
from zoo.models.statistics import TrainingStatistics
from zoo.preprocessing.platforms import MIN_BATCH_SAMPLE_COUNT, MIN_LANDMARK_COUNT
from zoo.validation.task import Task

FAMILY_NOISE_VARIANCE = 1.0  # of the standardised landmarks, as the families assume after a domain shift


def fit_ensemble(task: Task, settings: FitSettings) -> Ensemble:
    """Return the ensemble for `task`. Every interface calls this."""
    if task.reference:
        return fit_reference_ensemble(task, settings)
    context = FitContext(task, settings, settings.resolve_families())
    return fit_in_context(context, context.families, settings.params)


def fit_in_context(context: FitContext, families: Sequence[Family], params: Mapping[str, Params]) -> Ensemble:
    """Return the ensemble of `families`. `params` overrides their defaults."""
    validation, decision, settings, task = context.validation, context.decision, context.settings, context.task
    is_paired = validation.mode is ValidationMode.PAIRED
    fitted, predictions, costs = {}, {}, {}
    for family in tqdm(families, "Fitting", disable=None, leave=False):
        name = family.name
        fitted[name], predictions[name], seconds = context.fit_candidate(family, params.get(name, {}))
        costs[name] = {"seconds": seconds, "samples": fitted[name].state.get("samples", context.statistics.n_samples)}
    fixed_blend, loo_correlation = _compute_fixed_blend(context, families)
    has_baseline = "ols" in fitted and not (is_paired or fitted["ols"].params["ranks"])
    stack = fit_stack(
        validation.make_candidates(predictions),
        validation.targets,
        validation.groups,
        settings.stack,
        fixed_blend,
        validation.scorer,
        "ols" if has_baseline else context.predict_baseline(),
        costs,
    )
    target_means = (next(iter(predictions.values())) if is_paired else validation.targets).mean(axis=1)
    is_unmapped = settings.align == "none" or len(context.quantiles) < MIN_LANDMARK_COUNT
    metadata = replace(
        create_metadata(
            task, settings, decision.description, {name: fitted[name].params for name in fitted}, context.describes_test
        ),
        units=OutputUnits.TRAINING if is_unmapped else OutputUnits.INPUT,
        tuned=bool(params),
    )
    members = [fitted[name] for name in stack.mixture.weights]
    del fitted, predictions
    ensemble = assemble_ensemble(
        replace(task, calibration_set=context.calibration_set),
        metadata,
        context.make_preprocessor(target_means, restores_units=not is_paired),
        _refit_members(members, context),
        validation,
        stack,
        context.statistics.landmarks,
        target_means,
    )
    if (reference := context.reference) and ensemble.metadata.units is OutputUnits.INPUT:
        blend = ReferenceBlend(reference.model.differential, reference.landmark_indices, reference.target_indices)
        ensemble = replace(ensemble, reference_blend=blend)
    if task.test and not context.calibration_set:
        ensemble = _adapt_to_test_samples(ensemble, context, task.test.subsample, loo_correlation)
    return log_adaptation(ensemble, decision)


def _adapt_to_test_samples(
    ensemble: Ensemble, context: FitContext, landmarks: np.ndarray, loo_correlation: float | None
) -> Ensemble:
    """Return `ensemble`, which has no calibration set, calibrated to `landmarks` and blended with the reference."""
    decision = context.decision
    reference = context.reference if context.reference and context.reference.has_all_genes else None
    if decision.has_domain_shift:
        if reference and list(ensemble.mixture.weights) == [ReferenceFamily.name]:
            return substitute_reference(ensemble, context.task, reference, context.settings.align)
        ridge = context.fit_ridge(least_penalty=decision.source_platform.noise_variance)
        ensemble = calibrate_to_batch(ensemble, landmarks, context.quantiles, context.gene_scalers, ridge)
    ensemble = blend_with_reference(ensemble, landmarks, loo_correlation)
    if reference and not decision.has_domain_shift and ensemble.reference_blend and ensemble.reference_blend.weight:
        return add_reference_profiles(ensemble, context.task, reference)
    return ensemble


def _compute_fixed_blend(context: FitContext, families: Sequence[Family]) -> tuple[np.ndarray | None, float | None]:
    """Return the families' weights if validation must not choose them, and their self-check if it weighed them.

    Held-out training samples favour models that lose on another platform, so each family declares its weight there.
    The reference's weight comes from the leave-one-out correlations across the samples to predict.
    """
    weights = np.array([family.domain_shift_weight for family in families])
    is_reference = np.array([family.name == ReferenceFamily.name for family in families])
    if not context.uses_fixed_blend or len(families) == 1 or not (weights.any() or is_reference.any()):
        return None, None
    weights = weights if weights.any() else 1.0 - is_reference
    weights, test, reference = weights / weights.sum(), context.task.test, context.reference
    if not (reference and is_reference.any() and test and test.n_samples >= MIN_BATCH_SAMPLE_COUNT):
        return weights, None
    pipeline = context.make_preprocessor(context.statistics.moments.mean, restores_units=False).pipeline
    model, is_matched = context.landmark_model, reference.landmark_indices >= 0
    landmarks = pipeline.transform(subsample_columns(test.subsample)).normalised
    reference_model = replace(
        reference.profile_model.landmark_model, mean=model.mean[is_matched], std=model.std[is_matched]
    )
    correlations = [
        compute_mean_gene_correlation(loo_predictions, landmarks[is_matched])
        for loo_predictions in (
            reference_model.predict_loo(landmarks[is_matched]),
            model.add_noise(FAMILY_NOISE_VARIANCE).predict_loo(landmarks)[is_matched],
        )
    ]
    reference_weight = compute_self_check_weight(*correlations)
    return np.where(is_reference, reference_weight, (1 - reference_weight) * weights), max(correlations)


def _refit_members(members: list[FittedFamily], context: FitContext) -> list[FittedFamily]:
    """Return `members` fitted on the training and the validation samples together, if the context allows it."""
    if (training := context.get_final_training()) is None:
        return members
    statistics = TrainingStatistics(training, context.decision.has_domain_shift)
    precompute_statistics(
        statistics, [each.family for each in members], {each.family.name: each.params for each in members}
    )
    return [
        fit_family(member.family, statistics, member.params, context.settings.seed)[0]
        for member in tqdm(members, "Fitting on all samples", disable=None, leave=False)
    ]
