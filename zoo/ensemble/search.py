"""Hyperparameter search with one Optuna study per family. The caller stores the trials, to resume from them."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import optuna
import pandas as pd

from zoo.ensemble.fit_context import FitContext
from zoo.ensemble.fitting import fit_in_context
from zoo.ensemble.model import Ensemble
from zoo.errors import InputError
from zoo.metrics.approximate import make_validation_scorer
from zoo.metrics.contest import GeneScores
from zoo.models.family import Family, Params, get_default_params, select_default_families

optuna.logging.set_verbosity(optuna.logging.ERROR)
log = logging.getLogger("genezoo")

STARTUP_TRIAL_COUNT = 4  # The sampler draws at random until a study has this many trials.
MAX_DUPLICATE_DRAWS = 12  # A search space counts as exhausted after this many consecutive duplicates.
SEED_STRIDE = 7919  # A large prime, so that studies with adjacent seeds have different draws.
SEARCH_FRACTION = 2 / 3  # Of the trials and of the time. The remainder enlarges the best model.
CONTENTION_MARGIN = 0.001  # A family within this ScoreRaw of the best one always gets all its trials.

type Proposal = tuple[Family, Params]


@dataclass(frozen=True)
class Trial:
    family: str
    params: Params
    seconds: float
    score: float = math.nan  # The mean ScoreRaw.
    gene_scores: GeneScores | None = None
    error: str | None = None


def evaluate_trial(context: FitContext, proposal: Proposal) -> Trial:
    """Fit `proposal`, and return the validation scores of its best candidate, or the error if the family fails."""
    (family, params), start_time = proposal, time.perf_counter()
    try:
        fit = context.fit_candidate(family, params)
    except InputError as error:
        return Trial(family.name, params, time.perf_counter() - start_time, error=str(error))
    deviations, _ = context.validation.make_candidates({family.name: fit[1]}).predict(slice(None))
    scorer = make_validation_scorer(context.validation.targets, max_exact_cost=0)
    gene_scores = max(map(scorer, deviations), key=lambda scores: scores.raw.mean())
    score = float(gene_scores.raw.mean())
    if context.best_fits is not None and score >= context.best_fits.get(family.name, [-math.inf])[0]:
        context.best_fits[family.name] = score, params, fit
    return Trial(family.name, params, time.perf_counter() - start_time, score, gene_scores)


class Study:
    """Proposes a family's defaults first, and never the same parameters twice. `fixed_params` are not searched."""

    def __init__(self, family: Family, has_domain_shift: bool, seed: int, fixed_params: Params) -> None:
        self.family, self.seed, self.fixed_params = family, seed, fixed_params
        self.defaults = get_default_params(family, has_domain_shift) | fixed_params
        self.proposed: list[Params] = []
        self._study = optuna.create_study(direction="maximize")

    def ask(self) -> Params | None:
        """Return new parameters, or None if the search space is exhausted."""
        # The seed depends on the trial count, so that a resumed study draws what an uninterrupted one would.
        seed = (self.seed + SEED_STRIDE * len(self.proposed)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=STARTUP_TRIAL_COUNT)
        for _ in range(MAX_DUPLICATE_DRAWS):
            params = self._draw_params() if self.defaults in self.proposed else self.defaults
            if self.record_proposal(params):
                return params
        return None

    def record_proposal(self, params: Params) -> bool:
        """Add `params` to the proposals, and return whether they are new."""
        if is_new := params not in self.proposed:
            self.proposed.append(params)
        return is_new

    def tell(self, trial: Trial) -> None:
        self.record_proposal(trial.params)
        if not trial.error:
            self._study.enqueue_trial(trial.params)
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # A default may be outside the space.
                self._draw_params(trial.score)

    def _draw_params(self, score: float | None = None) -> Params:
        """Run one Optuna trial through the search space. Without a `score` it fails, so the sampler ignores it."""
        trial = self._study.ask()
        try:
            params = self.defaults | {"ranks": trial.suggest_categorical("ranks", [True, False])}
            params |= self.family.space(trial) | self.fixed_params
        except Exception as error:
            raise InputError(f"The search space of the family {self.family.name} failed: {error!r}.") from error
        self._study.tell(trial, score, optuna.trial.TrialState.FAIL if score is None else None)
        return params


def run_search(
    context: FitContext,
    previous_trials: Sequence[Trial],
    n_trials: int,
    deadline: float,
    evaluate: Callable[[Iterable[Proposal]], Iterable[Trial]],
) -> Iterator[Trial]:
    """Yield new trials, round-robin over the families, until each has `n_trials` or the `deadline` is near.

    A family that is not fitted by default at this size gets half as many trials, unless it scores close to the best
    family. The defaults of every family are evaluated, whatever the `deadline`, which is a `time.monotonic()` value.
    `evaluate` must consume the proposals lazily.
    """
    settings, shared, trials = context.settings, context.statistics, list(previous_trials)
    studies = {
        family.name: Study(family, shared.has_domain_shift, settings.seed, settings.params.get(family.name, {}))
        for family in context.families
    }
    for trial in trials:
        studies[trial.family].tell(trial)
    context.best_fits = {}  # Saves `fit_best_trials` a second fit. The context of a remote worker stores nothing.
    default_families = select_default_families(context.families, shared)
    enlargement_seconds = (1 - SEARCH_FRACTION) * (deadline - time.monotonic())

    def get_remaining_seconds() -> float:
        """Reserve twice the time of each family's best trial, for the stack and the fit on all samples."""
        return deadline - time.monotonic() - 2 * sum(best.seconds for best in get_best_trials(trials).values())

    def get_trial_limit(family: Family) -> int:
        scores = {name: trial.score for name, trial in get_best_trials(trials).items()}
        is_contending = family.name not in scores or scores[family.name] >= max(scores.values()) - CONTENTION_MARGIN
        if is_contending or family in default_families:
            return n_trials
        return min(n_trials, max(STARTUP_TRIAL_COUNT, math.ceil(n_trials / 2)))

    def propose_larger(study: Study) -> Params | None:
        """A larger model takes about twice as long as the best, and is fitted once more if it wins."""
        best = get_best_trials(trials).get(study.family.name)
        if not best or 4 * best.seconds > get_remaining_seconds():
            return None
        params = study.family.get_larger_params(shared, best.params)
        return params if params and study.record_proposal(params := params | study.fixed_params) else None

    def iter_proposals() -> Iterator[Proposal]:
        for round_index in range(n_trials):
            for study in studies.values():
                if round_index and get_remaining_seconds() < 0:
                    log.info("The time limit is near, so no more trials start. Run the command again to resume.")
                    return
                limit = get_trial_limit(study.family)
                if len(study.proposed) <= round_index < limit:
                    is_late = round_index >= SEARCH_FRACTION * limit or get_remaining_seconds() < enlargement_seconds
                    if params := (is_late and propose_larger(study)) or study.ask():
                        yield study.family, params

    for trial in evaluate(iter_proposals()):
        studies[trial.family].tell(trial)
        trials.append(trial)
        yield trial


def get_best_trials(trials: Iterable[Trial]) -> dict[str, Trial]:
    """Return the best trial of each family that has a successful one."""
    successful = (trial for trial in trials if not trial.error)
    return {trial.family: trial for trial in sorted(successful, key=lambda trial: trial.score)}


def fit_best_trials(context: FitContext, trials: Sequence[Trial]) -> Ensemble:
    """Return the ensemble of each family's best trial."""
    if not (best_trials := get_best_trials(trials)):
        raise InputError(f"Every trial failed. The first: {trials[0].error}")
    for family in context.families:
        if family.name not in best_trials:
            log.warning(f"Every trial of {family.name} failed, so it is excluded from the ensemble.")
    families = [family for family in context.families if family.name in best_trials]
    return fit_in_context(context, families, {name: trial.params for name, trial in best_trials.items()})


def make_history_table(trials: Sequence[Trial]) -> pd.DataFrame:
    """Return one row per trial. The column "trial" numbers the trials of each family from 1."""
    rows = [
        (trial.family, trial.score, trial.seconds, _format_params(trial.params), trial.error or "") for trial in trials
    ]
    table = pd.DataFrame(rows, columns=["family", "score_raw", "seconds", "parameters", "error"])
    table.insert(1, "trial", table.groupby("family").cumcount() + 1)
    return table


def _format_params(params: Params) -> str:
    return ", ".join(f"{name}={value:{'.3g' if isinstance(value, float) else ''}}" for name, value in params.items())
