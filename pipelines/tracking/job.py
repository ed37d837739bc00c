"""The lifecycle of a job's MLflow run."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mlflow.entities import Experiment, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.mlflow_tags import MLFLOW_RUN_NAME, MLFLOW_RUN_NOTE, MLFLOW_SOURCE_NAME

import zoo
from pipelines import warning_log
from pipelines.tracking import store
from pipelines.tracking.runs import PROCESS_TAG, Run, escape_markdown, get_process_tag
from pipelines.tracking.store import get_client
from zoo.errors import InputError, format_for_command_line

DEMO_EXPERIMENT = "Demo (simulated)"
RUNS_PAGE_QUERY = "?workflowType=machine_learning"  # without it, the UI opens its GenAI view, which lists no runs

log = logging.getLogger("genezoo")


@contextmanager
def start_run(
    job: str,
    params: Mapping[str, object],
    subject: str = "",
    inputs: Mapping[str, Path | None] | None = None,
    demo: bool = False,
) -> Iterator[Run]:
    """Yield the run that `mlflow run` created for this process, or a new one, with the name "JOB SUBJECT".

    `inputs` maps roles to input files. Raises InputError on entry if the store is not writable. On exit, the run gets
    its status and its description, which includes the job's warnings and the cause of a failure.
    """
    with store.translate_store_errors():
        run = _create_or_resume_run(job, f"{job} {'demo (simulated)' if demo else subject}".strip(), demo)
    with run.terminate_on_exit(), warning_log.collect_warnings():
        with store.translate_store_errors(), store.stage_artifacts(run.info) as directory:
            (directory / "version.txt").write_text(f"genezoo {zoo.__version__}\nPython {sys.version.split()[0]}\n")
        run.log(params)
        run.log_inputs({} if demo else inputs or {})
        try:
            yield run
        except Exception as error:
            cause = format_for_command_line(str(error)) if isinstance(error, InputError | OSError) else repr(error)
            run.paragraphs.insert(0, f"**Failed:** {escape_markdown(cause)}")
            raise
        finally:
            _log_description(run, warning_log.get_warnings())
    if not run.has_logging_failed:
        page = f"#/experiments/{run.info.experiment_id}/runs{RUNS_PAGE_QUERY}"
        log.info(f"Logged the MLflow run {run.id}. {store.format_ui_instructions(page)}")


def _create_or_resume_run(job: str, name: str, is_demo: bool) -> Run:
    tags = {MLFLOW_RUN_NAME: name, "genezoo.job": job, PROCESS_TAG: get_process_tag()}
    tags |= {"genezoo.demo": "True"} if is_demo else {}
    # As in mlflow.start_run, the variable is consumed so that only one job takes over the run.
    if run_id := os.environ.pop("MLFLOW_RUN_ID", None):
        get_client().log_batch(run_id, tags=[RunTag(*item) for item in tags.items()])
        run = get_client().get_run(run_id)
    else:
        tags[MLFLOW_SOURCE_NAME] = Path(sys.argv[0]).name
        run = get_client().create_run(_get_experiment_id(is_demo), tags=tags)
    return Run(run.info, is_demo, logged_params=set(run.data.params))


def _log_description(run: Run, warnings: list[str]) -> None:
    links = " | ".join(f"[{escape_markdown(label)}]({page}{RUNS_PAGE_QUERY})" for label, page in run.links.items())
    warning_paragraphs = [f"**Warning:** {escape_markdown(warning)}" for warning in warnings]
    if warnings:
        run.log_artifacts({"warnings.txt": "".join(f"{warning}\n" for warning in warnings).encode(errors="replace")})
    # The UI collapses all but the first lines, and a collapsed link cannot be clicked.
    description = "\n\n".join(filter(None, [links, *run.paragraphs[:1], *warning_paragraphs, *run.paragraphs[1:]]))
    run.log(tags={MLFLOW_RUN_NOTE: description, "genezoo.warnings": len(warnings) or None})


def _get_experiment_id(is_demo: bool) -> str:
    """Return the experiment that `mlflow run` would use, except that a demo has its own by default."""
    if name := os.environ.get("MLFLOW_EXPERIMENT_NAME"):
        return _get_or_create_experiment(name).experiment_id
    if not is_demo or "MLFLOW_EXPERIMENT_ID" in os.environ:
        return os.environ.get("MLFLOW_EXPERIMENT_ID", "0")
    experiment = _get_or_create_experiment(DEMO_EXPERIMENT)
    if experiment.lifecycle_stage == "deleted":  # the name of a deleted experiment cannot be reused
        get_client().restore_experiment(experiment.experiment_id)
    return experiment.experiment_id


def _get_or_create_experiment(name: str) -> Experiment:
    try:
        get_client().create_experiment(name)
    except MlflowException:
        if get_client().get_experiment_by_name(name) is None:
            raise
    return get_client().get_experiment_by_name(name)
