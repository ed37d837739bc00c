"""The interface of a model family, the registry of families, and a fitted family."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from zoo.errors import InputError
from zoo.models.rank_transform import invert_normal_scores
from zoo.models.statistics import Statistic, TrainingStatistics
from zoo.registry import Registry

if TYPE_CHECKING:
    from optuna import Trial

type Params = dict[str, Any]
type State = dict[str, Any]  # Arrays and JSON values. The optional key "samples" is the number of samples fitted.

MAX_SMALL_TASK_VALUE_COUNT = 5_000_000  # With this many training targets, all families together take a few seconds.

FAMILIES = Registry(
    "model family",
    "genezoo.families",
    [
        ("ols", "zoo.models.ols:Ols"),
        ("ridge", "zoo.models.ridge:Ridge"),
        ("sparse", "zoo.models.sparse:Sparse"),
        ("knn", "zoo.models.knn:Knn"),
        ("kernel", "zoo.models.kernel:Kernel"),
        ("mlp", "zoo.models.mlp:Mlp"),
        ("xgboost", "zoo.models.boosting:Boosting"),
        ("reference", "zoo.models.reference_family:ReferenceFamily"),
    ],
)


class Family(ABC):
    """A method that predicts targets from standardised landmarks. Matrices are float32, (n_genes, n_samples).

    Every family has the parameter `ranks`. If it is true, `fit` receives per-gene normal scores as targets, and the
    output of `predict` is mapped back to expression units.

    Attributes:
        name: A unique identifier.
        defaults: The default value of each parameter.
        domain_shift_defaults: Overrides of `defaults` for samples from another platform.
        domain_shift_weight: The family's weight in the fixed blend for another platform without an offline set.
        param_minimums: The minimum of each numeric parameter. A parameter with an `int` minimum must be an integer.
        per_target_keys: The keys of all state arrays with one row per target, for `select_targets`.
    """

    name: ClassVar[str]
    defaults: ClassVar[Params] = {}
    domain_shift_defaults: ClassVar[Params] = {}
    domain_shift_weight: ClassVar[float] = 0
    param_minimums: ClassVar[Params] = {}
    per_target_keys: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def fit(self, shared: TrainingStatistics, params: Params, seed: int) -> State:
        """Return the fitted state."""

    @abstractmethod
    def predict(self, state: State, landmarks: np.ndarray) -> np.ndarray:
        """Return the targets, with shape (n_targets, n_samples). Each column must depend on its own sample only."""

    def space(self, trial: Trial) -> Params:
        """Return the parameters to tune, each suggested by `trial` under its own name."""
        return {}

    def get_larger_params(self, shared: TrainingStatistics, params: Params) -> Params | None:
        """Return the parameters of a model that takes about twice as long to fit, or None at the maximum size."""
        return None

    def is_enabled_by_default(self, shared: TrainingStatistics) -> bool:
        """Return whether the default parameters can improve the ensemble on a task of this size."""
        return True

    def get_required_statistics(self, shared: TrainingStatistics, params: Params) -> set[Statistic]:
        """Return the statistics that `fit` uses, so that one pass over the targets can compute every family's."""
        return set()

    def select_targets(self, state: State, indices: np.ndarray) -> State | None:
        """Return a state that predicts only the targets at `indices`, or None if the family does not support that."""
        if not self.per_target_keys:
            return None
        return state | {key: state[key][indices] for key in self.per_target_keys if key in state}


@dataclass(frozen=True)
class FittedFamily:
    """A `Predictor` that wraps a family's state. Its inputs and outputs are in the units of the training set."""

    family: Family
    params: Params
    state: State
    mean: np.ndarray  # `mean` and `std` standardise the landmarks.
    std: np.ndarray
    quantiles: np.ndarray | None  # The inverse of the normal scores, if `params["ranks"]`.
    extrapolates: bool = False  # Whether the output may exceed the range of `quantiles`. False in format 1.

    def predict(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the targets, with shape (n_targets, n_samples), for `landmarks` without missing values."""
        standardised = (landmarks - self.mean) / self.std
        values = np.asarray(self.family.predict(self.state, standardised), np.float32)
        return values if self.quantiles is None else invert_normal_scores(values, self.quantiles, self.extrapolates)

    def select_targets(self, indices: np.ndarray) -> FittedFamily | None:
        """Return a model of only the targets at `indices`, or None if the family does not support that."""
        state = self.family.select_targets(self.state, indices)
        quantiles = None if self.quantiles is None else self.quantiles[indices]
        return None if state is None else replace(self, state=state, quantiles=quantiles)


def fit_family(family: Family, shared: TrainingStatistics, params: Params, seed: int) -> tuple[FittedFamily, float]:
    """Return the fitted family and the fit time in seconds, which includes any statistics that were not yet cached.

    `params` overrides the defaults. Unknown parameters, which a stored tuning run may contain, have no effect.
    """
    start_time = time.perf_counter()
    params = get_default_params(family, shared.has_domain_shift) | params
    precompute_statistics(shared, [family], {family.name: params})
    state = family.fit(shared.ranked if params["ranks"] else shared, params, seed)
    quantiles = shared.quantiles if params["ranks"] else None
    mean, std = shared.standardised.mean, shared.standardised.std
    fitted = FittedFamily(family, params, state, mean, std, quantiles, extrapolates=True)
    return fitted, time.perf_counter() - start_time


def precompute_statistics(shared: TrainingStatistics, families: Sequence[Family], params: Mapping[str, Params]) -> None:
    """Compute all statistics that `families` require in one pass, if the targets are not in memory.

    `params` maps a family's name to overrides of its defaults.
    """
    if shared.training.fits_in_memory:
        return
    for_values, for_ranks = set[Statistic](), set[Statistic]()
    for family in families:
        family_params = get_default_params(family, shared.has_domain_shift) | params.get(family.name, {})
        required = for_ranks if family_params["ranks"] else for_values
        required |= family.get_required_statistics(shared, family_params)
    shared.compute_statistics(for_values, for_ranks)


def get_default_params(family: Family, has_domain_shift: bool) -> Params:
    return {"ranks": False} | family.defaults | (family.domain_shift_defaults if has_domain_shift else {})


def validate_params(family: Family, params: Params) -> None:
    """Raise `InputError` if `params` contains an unknown name or an invalid value."""
    defaults = get_default_params(family, has_domain_shift=False)
    for name, value in params.items():
        if name not in defaults:
            raise InputError(f"The family {family.name} has no parameter {name!r}. Choose from {', '.join(defaults)}.")
        if expected := _get_validation_error(value, defaults[name], family.param_minimums.get(name)):
            raise InputError(f"The parameter {name!r} of the family {family.name} is {value!r}. Expected {expected}.")


def _get_validation_error(value: Any, default: Any, minimum: float | None) -> str | None:
    """Return a description of the valid values, or None if `value` is valid."""
    if isinstance(default, bool):
        return None if isinstance(value, bool | np.bool_) else "True or False"
    if minimum is None or (value is None and default is None):
        return None
    number_type, description = (Integral, "an integer") if isinstance(minimum, int) else (Real, "a number")
    is_valid = isinstance(value, number_type) and minimum <= float(value) < math.inf
    return None if is_valid else f"{description} of at least {minimum}"


def select_default_families(families: Sequence[Family], shared: TrainingStatistics) -> list[Family]:
    """Return the `families` to fit when the user names none. On a small task that is all of them."""
    is_small_task = shared.n_final_samples * shared.n_targets <= MAX_SMALL_TASK_VALUE_COUNT
    return [family for family in families if is_small_task or family.is_enabled_by_default(shared)]


def resolve_families(specs: Any = None) -> list[Family]:
    """Return families from a list or comma-separated string of names, `module:Class` paths or classes.

    None and the name "all" select every registered family.
    """
    specs = specs.split(",") if isinstance(specs, str) else ["all"] if specs is None else list(specs)
    classes: list[Any] = []
    for spec in (spec.strip() if isinstance(spec, str) else spec for spec in specs):
        if spec == "all":
            classes += map(FAMILIES.get, FAMILIES.list_names())
        elif spec:
            classes.append(FAMILIES.resolve(spec) if isinstance(spec, str) else spec)
    if not classes:
        raise InputError(f"No model family is named. Choose from {', '.join(FAMILIES.list_names())}.")
    for family_class in classes:
        _validate_family_class(family_class)
    families = [family_class() for family_class in dict.fromkeys(classes)]
    names = [family.name for family in families]
    if len(set(names)) < len(names):
        raise InputError(f"Two families have the same name ({', '.join(names)}). Rename one.")
    return families


def _validate_family_class(family_class: Any) -> None:
    name = str(getattr(family_class, "name", ""))
    if not (isinstance(family_class, type) and issubclass(family_class, Family) and name.isidentifier()):
        raise InputError(f"{family_class} is not a model family. Subclass zoo.Family, and set `name` to an identifier.")
    if missing_methods := " and ".join(sorted(family_class.__abstractmethods__)):
        raise InputError(f"The family {name} does not implement {missing_methods}.")
    FAMILIES.check_name(name, family_class)
