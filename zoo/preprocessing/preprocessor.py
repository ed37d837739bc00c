"""A model's input validation and its transform pipeline."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

import numpy as np

from zoo.errors import InputError
from zoo.metrics.distributions import compute_mean_quantiles
from zoo.preprocessing.expression_validator import ExpressionValidator
from zoo.preprocessing.landmark_model import LandmarkModel
from zoo.preprocessing.pipeline import TransformPipeline
from zoo.preprocessing.platforms import (
    CROSS_PLATFORM_NOISE_VARIANCE,
    MIN_LANDMARK_COUNT,
    ShiftType,
    TargetPlatform,
    TrainingPlatform,
)
from zoo.preprocessing.transforms import SampleAdapter, UnitConversion
from zoo.preprocessing.trend import TrendCorrection
from zoo.validation.scale import Scale


class Adaptation(Enum):
    """How a fitted model treats samples that are not from the platform that it was fitted for."""

    NONE = auto()
    PER_SAMPLE = auto()  # its pipeline's last normaliser is a SampleAdapter
    PER_BATCH = auto()  # the same, and a batch from another platform gets a pipeline of its own


@dataclass(frozen=True)
class Preprocessor:
    scale: Scale
    source_platform: TrainingPlatform
    target_platform: TargetPlatform | None  # None if the model was fitted for `source_platform`
    pipeline: TransformPipeline
    adaptation: Adaptation = Adaptation.NONE

    @property
    def landmark_model(self) -> LandmarkModel:
        return self.pipeline.landmark_model

    @cached_property
    def expression_validator(self) -> ExpressionValidator:
        return ExpressionValidator.fit(self.source_platform)

    def get_platform_mismatch(self, landmarks: np.ndarray) -> str | None:
        """Return the evidence that `landmarks` are not from the platform that the model was fitted for, or None."""
        if self.target_platform:
            return self.target_platform.get_mismatch(landmarks, self.source_platform)
        shift_type, evidence = self.source_platform.detect_shift(landmarks)
        return evidence if shift_type is ShiftType.OTHER_PLATFORM else None

    def validate(self, landmarks: np.ndarray, source: Path | str) -> None:
        """Raise InputError if `landmarks` are not expression, or are from a platform that the model cannot adapt to."""
        self.expression_validator.validate(landmarks, source)
        can_adapt = self.adaptation is not Adaptation.NONE and self.pipeline.restores_units
        if not can_adapt and (mismatch := self.get_platform_mismatch(landmarks)):
            raise InputError(
                f"The samples of {source} are not from the platform that this model was fitted for: {mismatch}. "
                "Fit a model for them with `./run.sh TRAINING LANDMARKS OUTPUT`, or in Python with "
                "fit(..., unlabelled=landmarks). To use this model anyway, pass `any_platform=True`."
            )

    def convert_units_of(self, landmarks: np.ndarray) -> Preprocessor:
        """Return the preprocessor with a unit conversion for `landmarks`, if it adapts and they need one."""
        if self.adaptation is Adaptation.NONE:
            return self
        if self.source_platform.detect_shift(landmarks)[0] not in (ShiftType.OTHER_UNITS, ShiftType.GENE_OFFSETS):
            return self
        conversion = UnitConversion(compute_mean_quantiles(landmarks), self.source_platform.quantiles)
        return replace(self, pipeline=replace(self.pipeline, normalisers=[conversion, self.pipeline.normalisers[-1]]))

    def disable_adaptation(self) -> Preprocessor:
        """Return the preprocessor that takes samples as they are, unless the model needs them in other units."""
        if (
            self.adaptation is Adaptation.NONE
            or len(self.pipeline.normalisers) > 1
            or not self.source_platform.has_samples
        ):
            return self
        return replace(self, pipeline=TransformPipeline(self.landmark_model), adaptation=Adaptation.NONE)


def make_adaptive_preprocessor(
    scale: Scale,
    platform: TrainingPlatform,
    landmark_model: LandmarkModel,
    target_means: np.ndarray,
    batch_quantiles: np.ndarray | None = None,
    restores_units: bool = True,
) -> Preprocessor:
    """Return the preprocessor of a model fitted for `platform`, or for a batch with `batch_quantiles` from it."""
    if len(landmark_model.mean) < MIN_LANDMARK_COUNT:
        return Preprocessor(scale, platform, None, TransformPipeline(landmark_model))
    conversions = [] if batch_quantiles is None else [UnitConversion(batch_quantiles, platform.quantiles)]
    pipeline = TransformPipeline(
        landmark_model,
        normalisers=[*conversions, SampleAdapter(platform, landmark_model)],
        trend=TrendCorrection(landmark_model, target_means, CROSS_PLATFORM_NOISE_VARIANCE, denoises=True),
        restores_units=restores_units,
    )
    return Preprocessor(
        scale, platform, None, pipeline, Adaptation.PER_BATCH if restores_units else Adaptation.PER_SAMPLE
    )
