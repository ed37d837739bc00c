"""How an ensemble was fitted, and its validation scores."""

from dataclasses import dataclass
from enum import StrEnum

from zoo.models.family import Params


class OutputUnits(StrEnum):
    """The units of a prediction. Each value completes the phrase "in ... units"."""

    INPUT = "the samples' own"
    CALIBRATION = "the offline truth's"
    TRAINING = "the training set's"


class ValidationMode(StrEnum):
    """The source of the validation samples, and their use in the final model."""

    HELD_OUT = "held out"  # training samples, which return to the training set
    JOINED = "joined"  # a calibration set from the training platform, which joins the training set
    PAIRED = "paired"  # a calibration set from another platform or in other units, which fits a residual model
    REFERENCE = "reference"  # none: a reference without a calibration set has only the self-check


@dataclass(frozen=True)
class ValidationScores:
    """Means over the targets. The last three are None without a training set to fit the OLS baseline on."""

    score_raw: float
    mae: float
    standard_error: float | None
    score_raw_ols: float | None = None
    score_total: float | None = None
    score_final: float | None = None


@dataclass
class EnsembleMetadata:
    genezoo: str  # the version
    platform: str  # a description of the platform decision
    units: OutputUnits
    mode: ValidationMode
    validation: str  # a description of the validation samples
    describes_test: bool  # False if the validation samples are not from the platform of the samples to predict
    seed: int
    stack: str
    align: str
    blend: dict[str, float] | None
    params: dict[str, Params]
    tuned: bool
    scores: ValidationScores | None
    training: str = ""  # the task's digest
    run: str | None = None  # the MLflow run id
    has_1d_target: bool = False  # fitted in Python on a one-dimensional y, so its predictions are one-dimensional
