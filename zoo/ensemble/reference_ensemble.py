"""The ensemble whose only member is a reference, for a task without a training set."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix
from zoo.diagnostics.novelty import NoveltyDetector
from zoo.diagnostics.uncertainty import UncertaintyModel
from zoo.ensemble.adaptation import calibrate_without_refit, log_adaptation
from zoo.ensemble.assembly import assemble_ensemble, create_metadata
from zoo.ensemble.fit_context import validate_and_decide
from zoo.ensemble.mixture import Mixture
from zoo.ensemble.model import Ensemble
from zoo.ensemble.reference_blend import ReferenceBlend
from zoo.ensemble.settings import FitSettings
from zoo.ensemble.stacking import fit_stack
from zoo.ensemble.validation_set import ValidationSet
from zoo.errors import InputError
from zoo.metrics.distributions import compute_row_medians, subsample_columns
from zoo.models.family import FittedFamily
from zoo.models.reference.expression import ProfileModel
from zoo.models.reference.model import ReferenceModel
from zoo.models.reference_family import MatchedReference, ReferenceFamily
from zoo.preprocessing.decision import decide_platform
from zoo.preprocessing.pipeline import TransformPipeline
from zoo.preprocessing.platforms import TrainingPlatform
from zoo.preprocessing.preprocessor import Preprocessor, make_adaptive_preprocessor
from zoo.preprocessing.transforms import QuantileNormaliser, fit_gene_scalers
from zoo.validation.landmark_reader import LandmarkReader
from zoo.validation.read_options import ReadOptions
from zoo.validation.scale import Scale
from zoo.validation.task import Task, create_reference_task


@dataclass(frozen=True)
class LoadedReference:
    """A reference as a model to predict with. Its landmarks are whichever of its genes a matrix has."""

    reference: ReferenceModel

    metadata = None

    @property
    def landmark_genes(self) -> pd.DataFrame:
        return self.reference.genes

    def prepare(
        self, matrix: Matrix, read_options: ReadOptions, any_platform: bool, adapts_to_batch: bool = True
    ) -> tuple[Ensemble, LandmarkReader]:
        ensemble = _create_ensemble(create_reference_task(self.reference, matrix, read_options), FitSettings())
        return ensemble.prepare(matrix, read_options, any_platform, adapts_to_batch)


def fit_reference_ensemble(task: Task, settings: FitSettings) -> Ensemble:
    """Return the task's reference, calibrated by its calibration set or else adapted to its test samples."""
    if settings.families is not None or settings.params or settings.align == "none":
        raise InputError('A reference is fitted already, and always aligns. Omit `families=` and `align="none"`.')
    settings.resolve_families()
    task = task.remove_overlap()
    ensemble = _create_ensemble(task, settings)
    platform, model, (member,) = ensemble.preprocessor.source_platform, ensemble.landmark_model, ensemble.members
    decision = validate_and_decide(task, platform, settings)
    if not (task.calibration_set and decision.uses_calibration_set):
        assert task.test
        return log_adaptation(calibrate_without_refit(ensemble, task.test.subsample, decision), decision)
    gene_scalers = fit_gene_scalers(decision.gene_alignment_samples, platform.quantiles, model.mean, model.std)
    pipeline = TransformPipeline(model, [QuantileNormaliser(platform.quantiles), *gene_scalers])
    validation = ValidationSet.from_calibration_set(task.calibration_set, pipeline, member, decision, settings.seed)
    candidates = validation.make_candidates({ReferenceFamily.name: member.predict(validation.landmarks)})
    return assemble_ensemble(
        task,
        replace(ensemble.metadata, platform=decision.description, describes_test=True),
        Preprocessor(Scale.LOG, platform, decision.target_platform, pipeline),
        [member],
        validation,
        fit_stack(candidates, validation.targets, validation.groups, settings.stack, None, validation.scorer, None, {}),
        np.zeros_like(model.mean),
        ensemble.uncertainty.targets.mean,
    )


def substitute_reference(ensemble: Ensemble, task: Task, reference: MatchedReference, align: str) -> Ensemble:
    """Return the reference's own ensemble, with the validation results of `ensemble`, which gave it all the weight.

    The reference then keeps its own means and normalisation, which suit other platforms better than a training set's.
    """
    description = f"{ensemble.metadata.platform} The reference has all the weight, so it replaces the trained families."
    substitute = _adapt_reference(task, reference, align, description)
    return replace(
        substitute,
        # Input is still read and validated as the training set's, as the test samples were.
        preprocessor=replace(ensemble.preprocessor, pipeline=substitute.preprocessor.pipeline),
        gene_metrics=ensemble.gene_metrics,
        leaderboard=ensemble.leaderboard,
        metadata=replace(ensemble.metadata, platform=substitute.metadata.platform),
    )


def add_reference_profiles(ensemble: Ensemble, task: Task, reference: MatchedReference) -> Ensemble:
    """Return `ensemble` blended with the reference's own ensemble, if that is more than the differential model.

    That is so for a heterogeneous batch, whose differences the reference's profile model predicts about as well.
    """
    blend, adapted = ensemble.reference_blend, _adapt_reference(task, reference, "auto", "")
    assert task.test and blend and blend.target_offsets is not None and adapted.reference_blend
    if adapted.reference_blend.weight == 1:
        return ensemble
    medians = compute_row_medians(adapted.predict(subsample_columns(task.test.subsample)))
    blend = replace(blend, target_offsets=blend.target_offsets - medians, reference_predictor=adapted)
    return replace(ensemble, reference_blend=blend)


def _adapt_reference(task: Task, reference: MatchedReference, align: str, description: str) -> Ensemble:
    """Return the ensemble that the reference alone would give for the test samples. It must have all the genes."""
    profile_model = reference.profile_model.select_targets(reference.target_rows)
    ensemble = _create_ensemble(
        replace(task, training=profile_model, reference=reference.model), FitSettings(), reference
    )
    assert task.test
    decision = decide_platform(ensemble.preprocessor.source_platform, None, task.test.subsample, align)
    return calibrate_without_refit(ensemble, task.test.subsample, replace(decision, description=description))


def _create_ensemble(task: Task, settings: FitSettings, matched: MatchedReference | None = None) -> Ensemble:
    """Return the reference for the task's genes, with no information about any samples."""
    reference, profile_model = cast(ReferenceModel, task.reference), cast(ProfileModel, task.training)
    assert task.landmark_genes is not None and task.target_genes is not None
    model, means, name = profile_model.landmark_model, profile_model.mean, ReferenceFamily.name
    platform = TrainingPlatform.from_gaussian(model, profile_model.reference_quantiles)
    if matched is None:
        landmark_indices = reference.genes.index.get_indexer(task.landmark_genes.index)
        matched = MatchedReference(
            reference, landmark_indices, reference.genes.index.get_indexer(task.target_genes.index)
        )
    state = {"mean": means, "weights": profile_model.weights}
    return Ensemble(
        make_adaptive_preprocessor(Scale.LOG, platform, model, means),
        [FittedFamily(ReferenceFamily(), {}, state, model.mean, model.std, None)],
        Mixture({name: np.ones_like(means)}, np.zeros_like(means)),
        # Without samples, novelty is the RMS standardised distance from the mean.
        NoveltyDetector(np.zeros((1, len(model.mean)), np.float32), len(model.mean) ** 0.5, outlier_threshold=0),
        UncertaintyModel.from_gaussian(model, platform.loo_rmse, means, profile_model.std, profile_model.residual_std),
        gene_metrics={},
        leaderboard=[],
        metadata=create_metadata(task, settings, "The reference adapts to each sample separately.", {name: {}}, False),
        calibration_landmarks=None,
        landmark_genes=task.landmark_genes,
        target_genes=task.target_genes,
        reference_blend=ReferenceBlend(reference.differential, matched.landmark_indices, matched.target_indices),
    )
