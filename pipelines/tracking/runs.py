"""Logging to an MLflow run. A failure of the store disables logging with one warning, and never aborts the job."""

import json
import logging
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Concatenate

import numpy as np
import psutil
import xxhash
from mlflow import entities
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunInfo, RunTag
from mlflow.utils.mlflow_tags import MLFLOW_DATASET_CONTEXT, MLFLOW_PARENT_RUN_ID

from pipelines.tracking import registry, store
from pipelines.tracking.store import get_client

PROCESS_TAG = "genezoo.process"
MAX_TEXT_LENGTH = 5000  # the limit for a tag, parameter or description that every MLflow store accepts
MARKDOWN_SYNTAX = re.compile(r"[\\`*\[<&|~]|^[#>]|\b_|_\b|:(?=//)")

log = logging.getLogger("genezoo")


def _skip_after_failure[**Params, Result](
    method: Callable[Concatenate[Run, Params], Result],
) -> Callable[Concatenate[Run, Params], Result | None]:
    """Make a method of Run return None, instead of raising, if the store fails or has already failed."""

    @wraps(method)
    def wrapper(run: Run, /, *args: Params.args, **kwargs: Params.kwargs) -> Result | None:
        try:
            return None if run.has_logging_failed else method(run, *args, **kwargs)
        except Exception as error:  # each database driver and artifact store has its own exception types
            run.failures.append(error)
            log.warning(
                f"The MLflow store {store.get_display_uri()} failed: {store.format_root_cause(error)}. "
                "The job continues and writes its files, but its run is incomplete."
            )
            return None

    return wrapper


@dataclass
class Run:
    info: RunInfo
    is_demo: bool = False
    logged_params: set[str] = field(default_factory=set)
    datasets: list[DatasetInput] = field(default_factory=list)
    failures: list[Exception] = field(default_factory=list)  # shared with its child runs
    paragraphs: list[str] = field(default_factory=list)  # of its description, in Markdown
    links: dict[str, str] = field(default_factory=dict)  # label to URL fragment of the UI

    @property
    def id(self) -> str:
        return self.info.run_id

    @property
    def has_logging_failed(self) -> bool:
        return bool(self.failures)

    @_skip_after_failure
    def log(
        self,
        params: Mapping[str, object] | None = None,
        metrics: Mapping[str, float] | None = None,
        tags: Mapping[str, object] | None = None,
    ) -> None:
        """Log a batch. Empty and non-finite values are omitted, as are parameters that the run already has."""
        new_params = {key: text for key, text in _format_values(params).items() if key not in self.logged_params}
        timestamp = int(time.time() * 1000)
        get_client().log_batch(
            self.id,
            [Metric(key, float(value), timestamp, 0) for key, value in (metrics or {}).items() if np.isfinite(value)],
            [Param(*item) for item in new_params.items()],
            [RunTag(*item) for item in _format_values(tags).items()],
        )
        self.logged_params.update(new_params)

    @_skip_after_failure
    def log_inputs(self, inputs: Mapping[str, Path | None]) -> None:
        """Log input files, by role, as MLflow datasets. Only their paths and sizes are stored."""
        self.datasets += [_describe_dataset(role, path) for role, path in inputs.items() if path and path.exists()]
        if self.datasets:
            get_client().log_inputs(self.id, self.datasets)

    @_skip_after_failure
    def log_artifacts(self, files: Mapping[str, bytes]) -> None:
        """Log files (name to content). The description links to those that are HTML."""
        with store.stage_artifacts(self.info) as directory:
            for name, content in files.items():
                (directory / name).write_bytes(content)
        page = _get_page(self.info)
        self.links = {name: f"{page}/artifacts/{name}" for name in files if name.endswith(".html")} | self.links

    @_skip_after_failure
    def register_model(self, save: Callable[[Path], object], name: str, outputs: Mapping[str, type] | int) -> str:
        """Register the model that `save` writes to a directory, with the description so far, and return its URI.

        `outputs` maps the output columns to their types, or is their count. A demo's model is named NAME-demo.
        """
        name = f"{name}-demo" if self.is_demo else name
        description = "\n\n".join(self.paragraphs)[:MAX_TEXT_LENGTH] or name
        version = registry.register_model(self.info, save, name, outputs, description)
        self.links["Registered model"] = f"#/models/{name}/versions/{version}"
        return f"models:/{name}/{version}"

    def add_description(self, *paragraphs: str) -> None:
        """Append plain text to the description, which is logged when the job's run ends."""
        self.paragraphs += [escape_markdown(paragraph) for paragraph in paragraphs if paragraph]

    @_skip_after_failure
    def add_run_link(self, label: str, run_id: str) -> None:
        """Link the description to another run, if it exists in this store."""
        if run := store.get_active_run(run_id):
            self.links[label] = _get_page(run.info)

    @contextmanager
    def start_child_run(self, name: str, failed: bool = False, elapsed_seconds: float = 0) -> Iterator[Run]:
        """Yield a child run with this run's datasets, for work that started `elapsed_seconds` ago."""
        info = self._create_child_run(name, int(1000 * (time.time() - elapsed_seconds)))
        if info is None:
            yield self  # logging is disabled
            return
        child = Run(info, self.is_demo, datasets=list(self.datasets), failures=self.failures)
        with child.terminate_on_exit("FAILED" if failed else "FINISHED"):
            child.log_inputs({})
            yield child

    @_skip_after_failure
    def _create_child_run(self, name: str, start_time: int) -> RunInfo:
        return get_client().create_run(self.info.experiment_id, start_time, {MLFLOW_PARENT_RUN_ID: self.id}, name).info

    @contextmanager
    def terminate_on_exit(self, success_status: str = "FINISHED") -> Iterator[None]:
        status = "FAILED"
        try:
            yield
            status = success_status
        except KeyboardInterrupt, SystemExit:
            status = "KILLED"
            raise
        finally:
            self._set_status(status)
            if self.has_logging_failed:
                with suppress(Exception):  # the database may work although the artifact store failed
                    get_client().set_terminated(self.id, "FAILED")

    @_skip_after_failure
    def _set_status(self, status: str) -> None:
        get_client().set_terminated(self.id, status)

    @_skip_after_failure
    def adopt_orphans(self, runs: Iterable[entities.Run]) -> list[str]:
        """Become the parent of those `runs` whose parent was deleted or failed. Return the other parents' ids."""
        parent_ids = {run.info.run_id: run.data.tags.get(MLFLOW_PARENT_RUN_ID, "") for run in runs}
        valid_ids = [run_id for run_id in dict.fromkeys(parent_ids.values()) if run_id and _is_run_valid(run_id)]
        for run_id, parent_id in parent_ids.items():
            if parent_id not in valid_ids:
                get_client().set_tag(run_id, MLFLOW_PARENT_RUN_ID, self.id)
        return valid_ids


def escape_markdown(text: str) -> str:
    """Return Markdown that renders as `text`, on one line. The text may contain users' file and gene names."""
    return MARKDOWN_SYNTAX.sub(lambda match: f"&#{ord(match[0])};", " ".join(text.split()))


def get_process_tag() -> str:
    return f"{socket.gethostname()} {os.getpid()}"


def _get_page(run: RunInfo) -> str:
    return f"#/experiments/{run.experiment_id}/runs/{run.run_id}"


def _is_run_valid(run_id: str) -> bool:
    """Return whether a run is finished or running. A run whose process on this host has exited is marked KILLED."""
    run = store.get_active_run(run_id)
    if run is None or run.info.status != "RUNNING":
        return run is not None and run.info.status == "FINISHED"
    host, _, pid = run.data.tags.get(PROCESS_TAG, "").rpartition(" ")
    if has_exited := host == socket.gethostname() and not psutil.pid_exists(int(pid)):
        get_client().set_terminated(run_id, "KILLED")
    return not has_exited


def _describe_dataset(role: str, path: Path) -> DatasetInput:
    """The digest covers the path, size and modification time, because reading the file could take many seconds."""
    location, stat = str(path.resolve()), path.stat()
    digest = xxhash.xxh32_hexdigest(json.dumps([location, stat.st_size, stat.st_mtime_ns]).encode())
    source, profile = json.dumps({"uri": location}), json.dumps({"bytes": stat.st_size})
    dataset = Dataset(path.name, digest, "local", source, profile=profile)
    return DatasetInput(dataset, [InputTag(MLFLOW_DATASET_CONTEXT, role)])


def _format_values(values: Mapping[str, object] | None) -> dict[str, str]:
    """Return the values as text, with sequences joined by commas. None and empty values are dropped."""
    texts = {
        key: ", ".join(map(str, value)) if isinstance(value, Sequence) and not isinstance(value, str) else str(value)
        for key, value in (values or {}).items()
        if value is not None
    }
    return {key: text[:MAX_TEXT_LENGTH] for key, text in texts.items() if text}
