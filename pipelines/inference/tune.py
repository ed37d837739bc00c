"""The `tune` job: search each family's hyperparameters, stack the best trials, and register the ensemble."""

import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pipelines import cluster, tracking
from pipelines.inference.results import save_tuned_model
from pipelines.inference.trials import TrialStore
from pipelines.inference.tuning_runs import compute_lookup_tags, publish_tuning_run
from zoo.ensemble.fit_context import FitContext
from zoo.ensemble.search import Proposal, Trial, evaluate_trial, fit_best_trials, make_history_table, run_search
from zoo.ensemble.settings import FitSettings
from zoo.persistence.storage import validate_destination
from zoo.validation.task import Task, TaskInputs, read_task

log = logging.getLogger("genezoo")
_CONTEXT_LOCK = threading.Lock()


def tune_ensemble(
    inputs: TaskInputs,
    settings: FitSettings,
    n_trials: int,
    minutes: float,
    *,
    model_directory: Path | None,
    scheduler: str | None,
    demo: bool,
) -> None:
    deadline = time.monotonic() + 60 * minutes
    settings = replace(settings, families=settings.families or "all")
    families, files = settings.resolve_families(), inputs.files
    if model_directory:
        validate_destination(model_directory, files.values())
    params = {"trials": n_trials, "minutes": minutes, "stack": settings.stack, "align": settings.align}
    with (
        tracking.start_run("tune", {**files, **params, "seed": settings.seed}, inputs=files, demo=demo) as run,
        cluster.open_parallel_map(scheduler) as parallel_map,
    ):
        run.log(tags={"mlflow.runName": _format_run_name(run, files, settings)})
        task = read_task(inputs)
        lookup_tags, evaluator = compute_lookup_tags(task, settings, families), TrialEvaluator(task, settings)
        context = evaluator.get_context()
        run.log({"families": [family.name for family in context.families]})
        store = TrialStore(run, lookup_tags, context.families, task.target_genes)
        if store.trials:
            log.info(f"Resuming from {len(store.trials)} finished trials on the same folds.")
        new_trials = run_search(context, store.trials, n_trials, deadline, partial(parallel_map, evaluator))
        remaining_count = max(n_trials * len(context.families) - len(store.trials), 0)
        for trial in tqdm(new_trials, "Tuning", remaining_count, disable=None, leave=False):
            store.add(trial)
            if trial.error:
                log.warning(f"{trial.error} The other trials continue.")

        ensemble = fit_best_trials(context, store.trials)
        ensemble.metadata.run = run.id
        save_tuned_model(run, ensemble, make_history_table(store.trials), files, model_directory)
        publish_tuning_run(run, lookup_tags, task.calibration_set)


def _format_run_name(run: tracking.Run, files: Mapping[str, Path], settings: FitSettings) -> str:
    """The prefix of the id comes first because the UI truncates long names."""
    data = " + ".join(files[role].name for role in ("training", "truth") if role in files)
    return f"tune {run.id[:6]} {'demo (simulated)' if run.is_demo else data}: {settings.families}"


class TrialEvaluator:
    """The objective function. Only the task is pickled, and each process builds the FitContext once."""

    def __init__(self, task: Task, settings: FitSettings) -> None:
        self._task, self._settings = task, settings
        self._context: FitContext | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_context": None}

    def get_context(self) -> FitContext:
        with _CONTEXT_LOCK:
            self._context = self._context or FitContext(self._task, self._settings, self._settings.resolve_families())
        return self._context

    def __call__(self, proposal: Proposal) -> Trial:
        return evaluate_trial(self.get_context(), proposal)
