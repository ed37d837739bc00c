"""Ridge regression, with each target's penalty selected by generalised cross-validation."""

from typing import TYPE_CHECKING, ClassVar

from zoo.models.family import Params, State
from zoo.models.ols import LinearFamily
from zoo.models.statistics import DOMAIN_SHIFT_MIN_RIDGE_PENALTY, MIN_RIDGE_PENALTY, TrainingStatistics

if TYPE_CHECKING:
    from optuna import Trial


class Ridge(LinearFamily):
    """`least_penalty` is the minimum penalty per sample."""

    name = "ridge"
    defaults: ClassVar[Params] = {"least_penalty": MIN_RIDGE_PENALTY}
    domain_shift_defaults: ClassVar[Params] = {"least_penalty": DOMAIN_SHIFT_MIN_RIDGE_PENALTY}
    param_minimums: ClassVar[Params] = {"least_penalty": 1e-9}
    domain_shift_weight = 0.45

    def space(self, trial: Trial) -> Params:
        return {"least_penalty": trial.suggest_float("least_penalty", 1e-4, 10, log=True)}

    def is_enabled_by_default(self, shared: TrainingStatistics) -> bool:
        """On a large task the kernel model includes a better ridge, which a fixed blend with this one would dilute."""
        return not shared.has_domain_shift or shared.training.fits_in_memory

    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        return {"mean": shared.moments.mean, "weights": shared.solve_ridge(params["least_penalty"])}
