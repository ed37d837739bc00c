"""The MLflow store: its URI, its client, queries for runs, and artifact transfer."""

import os
import re
import shlex
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, chdir, contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import urlparse

import mlflow
import mlflow.store.db.utils
from filelock import FileLock
from mlflow.entities import Run, RunInfo
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from sqlalchemy.exc import SQLAlchemyError

from pipelines.tracking.migrations import migrate_store
from zoo.errors import InputError
from zoo.io.atomic import write_atomically

CHECKOUT = Path(__file__).resolve().parents[2]
SQLITE_PREFIX = "sqlite:///"
LOCAL_UI_URL = "http://127.0.0.1:5000"
MAX_CAUSE_LENGTH = 200  # characters; MLflow's messages continue with SQL statements and stack traces

mlflow.store.db.utils.MAX_RETRY_COUNT = 1  # by default, MLflow retries an unreachable database for 100 s


def get_tracking_uri() -> str:
    """Return MLFLOW_TRACKING_URI, or else the URI of mlflow.db in the checkout or, if none, the working directory."""
    directory = CHECKOUT if (CHECKOUT / "MLproject").exists() else Path.cwd()
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{SQLITE_PREFIX}{directory / 'mlflow.db'}"
    return f"{SQLITE_PREFIX}{path.resolve()}" if (path := _get_sqlite_path(uri)) else uri


def get_client() -> mlflow.MlflowClient:
    """Return the client of the current tracking URI. A SQLite store is created or migrated on first use."""
    return _create_client(get_tracking_uri())


@cache
def _create_client(uri: str) -> mlflow.MlflowClient:
    with translate_store_errors():
        if not (database := _get_sqlite_path(uri)):
            return mlflow.MlflowClient(uri)
        database.parent.mkdir(parents=True, exist_ok=True)
        with chdir(database.parent):  # MLflow's default artifact root is ./mlruns
            if not database.exists():
                _create_database(database)
            client = mlflow.MlflowClient(uri)
        if os.access(database, os.W_OK) and os.access(database.parent, os.W_OK):
            migrate_store(database)
        return client


def _create_database(database: Path) -> None:
    """Create the schema atomically. MLflow's own creation is safe against neither concurrency nor interruption."""
    with FileLock(f"{database}.lock"):
        if not database.exists():
            with write_atomically(database) as staged_path:
                mlflow.MlflowClient(f"{SQLITE_PREFIX}{staged_path}")


def _get_sqlite_path(uri: str) -> Path | None:
    return Path(uri.removeprefix(SQLITE_PREFIX)) if uri.startswith(SQLITE_PREFIX) and "?" not in uri else None


@contextmanager
def translate_store_errors() -> Iterator[None]:
    """Raise a failure of the store as InputError. Use it around requests without which the job cannot continue."""
    try:
        yield
    except (MlflowException, OSError, ImportError, sqlite3.Error, SQLAlchemyError) as error:
        raise InputError(
            f"Cannot use the MLflow store {get_display_uri()}: {format_root_cause(error)}. "
            "Start or repair it, or set MLFLOW_TRACKING_URI to another store, such as sqlite:///mlflow.db."
        ) from error


def format_root_cause(error: BaseException) -> str:
    """Return the first line of the innermost exception's message, such as `Connection refused`."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return _redact_credentials(str(error).partition("\n")[0])[:MAX_CAUSE_LENGTH].rstrip(".") or type(error).__name__


def get_display_uri() -> str:
    return _redact_credentials(get_tracking_uri())


def _redact_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def format_ui_instructions(page: str) -> str:
    """Return instructions for opening `page`, a URL fragment of the MLflow UI."""
    uri = get_display_uri()
    if uri.startswith(("http://", "https://")):
        return f"Open {uri.rstrip('/')}/{page}"
    option = "" if _get_sqlite_path(uri) == Path.cwd() / "mlflow.db" else f" --backend-store-uri {shlex.quote(uri)}"
    return f"Run `mlflow ui{option}` and open {LOCAL_UI_URL}/{page}"


def get_active_run(run_id: str) -> Run | None:
    """Return the run, or None if it was deleted or never existed."""
    with translate_store_errors():
        try:
            run = get_client().get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
    return run if run.info.lifecycle_stage == "active" else None


def find_finished_runs(**tags: str) -> list[Run]:
    """Return the finished runs that have these `genezoo.` tags, newest first. The values must not contain quotes."""
    conditions = [f"tags.`genezoo.{name}` = '{value}'" for name, value in tags.items()]
    query = " and ".join(["attributes.status = 'FINISHED'", *conditions])
    with translate_store_errors():
        experiment_ids = [experiment.experiment_id for experiment in get_client().search_experiments()]
        return get_client().search_runs(experiment_ids, query, order_by=["attributes.end_time DESC"])


def get_artifact_uri(run: RunInfo) -> str:
    """Return the location of a run's artifacts.

    A SQLite store that `mlflow ui` created refers to that server's artifact proxy, which MLflow cannot resolve without
    the server. The directory that the proxy serves is returned in its place.
    """
    database = _get_sqlite_path(get_tracking_uri())
    if database and run.artifact_uri.startswith("mlflow-artifacts:"):
        return str(database.parent / "mlartifacts" / urlparse(run.artifact_uri).path.lstrip("/"))
    return run.artifact_uri


@contextmanager
def stage_artifacts(run: RunInfo) -> Iterator[Path]:
    """Yield a temporary directory. If the block succeeds, its content is logged as artifacts of `run`."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)
        get_artifact_repository(get_artifact_uri(run), get_tracking_uri()).log_artifacts(directory)


@contextmanager
def download_artifact(uri: str) -> Iterator[Path | None]:
    """Yield a local path of the artifact at `uri`, or None if it does not exist. Local artifacts are not copied."""
    parent, _, name = uri.rpartition("/")
    with tempfile.TemporaryDirectory() as directory:
        with translate_store_errors():
            repository = get_artifact_repository(parent, get_tracking_uri())
            exists = any(Path(entry.path).name == name for entry in repository.list_artifacts(""))
            path = (
                repository.download_artifacts(name, None if Path(uri).is_absolute() else directory) if exists else None
            )
        yield path and Path(path)


def open_artifact(run_id: str, name: str) -> AbstractContextManager[Path | None]:
    """Return a context that yields a local path of the run's artifact `name`, or None."""
    with translate_store_errors():
        return download_artifact(f"{get_artifact_uri(get_client().get_run(run_id).info)}/{name}")
