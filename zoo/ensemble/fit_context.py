"""The training statistics and the validation set of a task, which one fit or many trials share."""

import logging
import traceback
from collections.abc import Sequence

import numpy as np

from zoo.data.training import TrainingData
from zoo.ensemble.metadata import ValidationMode
from zoo.ensemble.settings import FitSettings
from zoo.ensemble.validation_set import ValidationSet
from zoo.errors import InputError
from zoo.metrics.distributions import compute_mean_quantiles, subsample_columns
from zoo.models.family import Family, FittedFamily, Params, fit_family, precompute_statistics, select_default_families
from zoo.models.ols import Ols
from zoo.models.reference_family import MatchedReference, ReferenceFamily, match_reference
from zoo.models.ridge import Ridge
from zoo.models.statistics import TrainingStatistics
from zoo.preprocessing.batch import Transform
from zoo.preprocessing.decision import PlatformDecision, decide_platform
from zoo.preprocessing.expression_validator import ExpressionValidator
from zoo.preprocessing.landmark_model import LandmarkModel
from zoo.preprocessing.pipeline import TransformPipeline
from zoo.preprocessing.platforms import ShiftType, TrainingPlatform
from zoo.preprocessing.preprocessor import Preprocessor, make_adaptive_preprocessor
from zoo.preprocessing.transforms import GeneScaler, QuantileNormaliser, fit_gene_scalers, normalise_training_samples
from zoo.validation.scale import Scale, detect_scale
from zoo.validation.task import Task
from zoo.validation.training_set import MIN_TRAINING_SAMPLE_COUNT

# The minimum applies up to a third of the samples. More than the maximum would hardly improve a mean over genes.
HOLDOUT_FRACTION, MIN_HOLDOUT_COUNT, MAX_HOLDOUT_COUNT = 0.15, 30, 500
MAX_REFIT_SAMPLE_COUNT = 20_000  # with more training samples, the validation samples do not repay a second fit
MAX_MOMENT_SAMPLE_COUNT = 10_000  # for the landmarks' means and SDs that a batch is aligned to
MAX_SEEN_FRACTION = 0.05  # of the validation samples that a reference may have been fitted on

log = logging.getLogger("genezoo")

type CandidateFit = tuple[FittedFamily, np.ndarray, float]


class FitContext:
    """Families are fitted on `statistics` and scored on `validation`: the calibration set, or else held-out samples.

    The landmarks of the samples to predict inform only the platform decision and the alignment.
    """

    # During a search: the score, parameters and `fit_candidate` result of each family's best trial in this process.
    best_fits: dict[str, tuple[float, Params, CandidateFit]] | None = None

    def __init__(self, task: Task, settings: FitSettings, families: Sequence[Family]) -> None:
        self.task, self.settings = (task := task.remove_overlap()), settings
        assert isinstance(task.training, TrainingData)
        self.unaligned_training = self.training = task.training
        if (sample_count := self.training.n_samples) < MIN_TRAINING_SAMPLE_COUNT:
            raise InputError(
                f"The training set has {sample_count} sample(s); the minimum is {MIN_TRAINING_SAMPLE_COUNT}."
            )
        self.decision = decision = validate_and_decide(task, TrainingPlatform.fit(self.training.landmarks), settings)
        self.scale = detect_scale(decision.source_platform.training_subsample)
        self.calibration_set = task.calibration_set if decision.uses_calibration_set else None
        self.quantiles, self.gene_scalers = decision.source_platform.quantiles, list[GeneScaler]()
        if decision.has_domain_shift:
            self.training = normalise_training_samples(self.training)
            samples = subsample_columns(self.training.landmarks, MAX_MOMENT_SAMPLE_COUNT)
            self.quantiles = compute_mean_quantiles(samples)
            moments = samples.mean(axis=1, keepdims=True), samples.std(axis=1, keepdims=True)
            self.gene_scalers = fit_gene_scalers(decision.gene_alignment_samples, self.quantiles, *moments)

        holdout_indices, training_indices = self._split_samples()
        training = self.training.select_samples(training_indices) if len(holdout_indices) else self.training
        self.statistics = TrainingStatistics(training, decision.has_domain_shift)
        self.statistics.n_final_samples = sample_count
        self.landmark_model = LandmarkModel.fit(self.statistics.standardised)
        self.reference: MatchedReference | None = None
        self.families = self._select_families(self._bind_reference(families, holdout_indices))
        precompute_statistics(self.statistics, self.families, settings.params)
        self.validation = self._create_validation_set(holdout_indices)

    @property
    def describes_test(self) -> bool:
        """Whether the validation samples are from the platform of the samples to predict."""
        is_shifted = self.decision.target_platform or self.decision.shift_type is ShiftType.GENE_OFFSETS
        return bool(self.calibration_set) or not is_shifted

    @property
    def uses_fixed_blend(self) -> bool:
        return not self.describes_test and self.settings.stack == "auto"

    def make_preprocessor(self, target_means: np.ndarray, restores_units: bool) -> Preprocessor:
        decision, model = self.decision, self.landmark_model
        platform, scale = decision.source_platform, self.scale
        if not decision.has_domain_shift and self.settings.align != "none":
            return make_adaptive_preprocessor(
                scale, platform, model, target_means, decision.batch_quantiles, restores_units
            )
        alignment: list[Transform] = [QuantileNormaliser(self.quantiles), *self.gene_scalers]
        normalisers = alignment if decision.has_domain_shift else []
        return Preprocessor(scale, platform, decision.target_platform, TransformPipeline(model, normalisers))

    def fit_candidate(self, family: Family, params: Params) -> CandidateFit:
        """Return the fitted family, its prediction of the validation samples, and the seconds that the fit took."""
        if self.best_fits and family.name in self.best_fits and self.best_fits[family.name][1] == params:
            return self.best_fits.pop(family.name)[2]
        try:
            fitted, seconds = fit_family(family, self.statistics, params, self.settings.seed)
            prediction = fitted.predict(self.validation.landmarks)
        except InputError, OSError:
            raise
        except Exception as error:  # a family may be a user's code
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"The family {family.name} failed at {frame.filename}, line {frame.lineno}: {error!r}. "
                "Fix it, or omit it from `families=`."
            ) from error
        shape = self.validation.targets.shape
        if prediction.shape != shape or not np.isfinite(prediction).all():
            raise InputError(
                f"The family {family.name} must predict finite values of shape {shape} (targets x samples). "
                f"It returned shape {prediction.shape}, with {np.count_nonzero(~np.isfinite(prediction))} not finite."
            )
        return fitted, prediction, seconds

    def fit_ridge(self, **params: float) -> FittedFamily:
        return fit_family(Ridge(), self.statistics, params, 0)[0]

    def predict_baseline(self) -> np.ndarray:
        """Return the contest's OLS prediction of the validation samples, from unaligned calibration landmarks.

        A large training set is not read again for it, so after a domain shift it is fitted on normalised samples.
        """
        if not self.calibration_set:
            return self.fit_candidate(Ols(), {})[1]
        landmarks = self.calibration_set.landmarks
        if self.decision.has_domain_shift and self.training.n_samples <= MAX_REFIT_SAMPLE_COUNT:
            return predict_with_ols(self.unaligned_training, landmarks)
        return fit_family(Ols(), self.statistics, {}, 0)[0].predict(self.landmark_model.impute_missing(landmarks))

    def get_final_training(self) -> TrainingData | None:
        """Return the samples to refit the selected families on, or None if the validated fits are final."""
        if self.validation.mode is ValidationMode.PAIRED or self.training.n_samples > MAX_REFIT_SAMPLE_COUNT:
            return None
        if self.validation.mode is ValidationMode.JOINED:
            return self.training.append_samples(self.validation.landmarks, self.validation.targets)
        return self.training

    def _split_samples(self) -> list[np.ndarray]:
        """Return the indices of the held-out training samples, and of the others."""
        count = self.training.n_samples
        holdout_count = np.clip(HOLDOUT_FRACTION * count, min(count // 3, MIN_HOLDOUT_COUNT), MAX_HOLDOUT_COUNT)
        order = np.random.default_rng(self.settings.seed).permutation(count)
        return [np.sort(indices) for indices in np.split(order, [0 if self.calibration_set else int(holdout_count)])]

    def _bind_reference(self, families: Sequence[Family], holdout_indices: np.ndarray) -> list[Family]:
        """Return `families` with the reference matched to the task's genes, or without it if it cannot compete."""
        name, task = ReferenceFamily.name, self.task
        others = [family for family in families if family.name != name]
        if len(others) == len(families):
            return others
        if self.scale is Scale.LOG:
            self.reference = match_reference(self.settings.params.get(name, {}), task.landmark_genes, task.target_genes)
        if self.reference:
            landmarks = self.unaligned_training.landmarks[:, holdout_indices]
            is_seen = self.reference.find_training_samples(
                self.calibration_set.landmarks if self.calibration_set else landmarks
            )
            if self.uses_fixed_blend or is_seen.mean() <= MAX_SEEN_FRACTION or not others:
                return [*others, ReferenceFamily(self.reference)]
            log.info(f"The reference is not a candidate: it was fitted on {is_seen.sum():,} of the validation samples.")
        elif not others:
            raise InputError("`families=` is 'reference', which needs log-scale expression with human gene names.")
        return others

    def _select_families(self, families: Sequence[Family]) -> list[Family]:
        if self.settings.families is not None:
            return list(families)
        defaults = select_default_families(families, self.statistics)
        selected = [family for family in families if family in defaults or family.name in self.settings.params]
        if omitted := ", ".join(family.name for family in families if family not in selected):
            log.info(f'Left out the families that do not win at this size ({omitted}). `families="all"` fits them.')
        return selected

    def _create_validation_set(self, holdout_indices: np.ndarray) -> ValidationSet:
        model, seed = self.landmark_model, self.settings.seed
        if not self.calibration_set:
            targets = self.training.reduce_targets(
                lambda rows: rows.take(holdout_indices, axis=1), len(holdout_indices)
            )
            return ValidationSet.from_held_out(
                self.training.landmarks.take(holdout_indices, axis=1), targets, model, seed
            )
        ridge, pipeline = self.fit_ridge(), TransformPipeline(model)
        if self.decision.has_domain_shift or self.decision.batch_quantiles is not None:
            pipeline = self.make_preprocessor(self.statistics.moments.mean, restores_units=False).pipeline
        validation = ValidationSet.from_calibration_set(self.calibration_set, pipeline, ridge, self.decision, seed)
        if validation.mode is ValidationMode.JOINED:
            self.statistics.n_final_samples += len(validation.folds)
        return validation


def validate_and_decide(task: Task, platform: TrainingPlatform, settings: FitSettings) -> PlatformDecision:
    """Return the platform decision for `task`. Raise InputError if its landmarks are not expression."""
    calibration_landmarks = task.calibration_set.landmarks if task.calibration_set else None
    if not settings.any_platform and (task.calibration_set or task.test):
        validator = ExpressionValidator.fit(platform)
        if task.test:
            validator.validate(task.test.subsample, task.test.path)
        if calibration_landmarks is not None:
            validator.validate(calibration_landmarks, "The offline set's landmarks")
    decision = decide_platform(
        platform, calibration_landmarks, task.test.subsample if task.test else None, settings.align
    )
    log.info(decision.description)
    return decision


def predict_with_ols(training: TrainingData, landmarks: np.ndarray) -> np.ndarray:
    """Return the least-squares prediction for `landmarks`, of shape (n_targets, n_samples)."""
    statistics = TrainingStatistics(training)
    imputed = LandmarkModel.fit(statistics.standardised).impute_missing(landmarks)
    return fit_family(Ols(), statistics, {}, 0)[0].predict(imputed)
