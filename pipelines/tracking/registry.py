"""Registration of saved-model directories as MLflow models, and resolution of model URIs."""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
import numpy as np
from mlflow.entities import RunInfo
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.store.artifact.runs_artifact_repo import RunsArtifactRepository
from mlflow.store.artifact.utils.models import get_model_name_and_version
from mlflow.types import ColSpec, Schema, TensorSpec

from pipelines.tracking import store
from zoo.errors import InputError

# genezoo is on no package index, so listing it here would install an unrelated package of that name.
PIP_REQUIREMENTS = ["mlflow"]
SAVED_MODEL_PATH = "data/saved"  # relative to the MLflow model
NEWEST_ALIAS = "newest"
MODEL_DESCRIPTION = (
    "Fitted by genezoo. Each version describes its training data, and `models:/{name}@newest` is the latest. "
    "The input is samples x genes: a DataFrame with gene names or ids as columns, or an array in the fitted order."
)

log = logging.getLogger("genezoo")


def register_model(
    run: RunInfo, save: Callable[[Path], object], name: str, outputs: Mapping[str, type] | int, description: str
) -> str:
    """Log the directory that `save` writes as the run's model, register it as `newest`, and return its version."""
    with store.stage_artifacts(run) as artifacts, tempfile.TemporaryDirectory() as directory:
        # MLflow copies `data_path`, so it gets an empty placeholder and `save` then writes in place.
        (placeholder := Path(directory, "saved")).mkdir()
        with warnings.catch_warnings(action="ignore"):  # MLflow asks for an input example, which would be user data
            mlflow.pyfunc.save_model(
                artifacts / "model",
                loader_module="pipelines.served",
                data_path=placeholder,
                # With an input schema, MLflow rejects float32 arrays and drops integer ids. The model validates inputs.
                signature=ModelSignature(outputs=_build_schema(outputs)),
                pip_requirements=PIP_REQUIREMENTS,
                mlflow_model=Model(run_id=run.run_id, artifact_path="model"),
            )
        save(artifacts / "model" / SAVED_MODEL_PATH)
    client, source = store.get_client(), f"{store.get_artifact_uri(run)}/model"
    try:
        client.create_registered_model(name, description=MODEL_DESCRIPTION.format(name=name))
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    version = client.create_model_version(name, source, run.run_id, description=description).version
    client.set_registered_model_alias(name, NEWEST_ALIAS, version)
    return version


def _build_schema(columns: Mapping[str, type] | int) -> Schema:
    if isinstance(columns, int):
        return Schema([TensorSpec(np.dtype(np.float64), (-1, columns))])
    return Schema([ColSpec("string" if dtype is str else "double", name) for name, dtype in columns.items()])


@contextmanager
def open_model_directory(uri: str) -> Iterator[Path]:
    """Yield the saved-model directory inside the MLflow model at a `models:/` or `runs:/` URI."""
    try:
        location = f"{_resolve_model_uri(uri)}/{SAVED_MODEL_PATH}"
    except MlflowException as error:
        cause = store.format_root_cause(error)
        raise InputError(f"Cannot find the model {uri} in {store.get_display_uri()}: {cause}.") from error
    with store.download_artifact(location) as directory:
        if not directory:
            raise InputError(
                f"The files of the model {uri} do not exist at {location}. "
                "If its run was deleted, specify another version or fit the model again."
            )
        yield directory


def _resolve_model_uri(uri: str) -> str:
    """Return the artifact location of the MLflow model at `uri`."""
    client = store.get_client()
    if RunsArtifactRepository.is_runs_uri(uri):
        run_id, artifact_path = RunsArtifactRepository.parse_runs_uri(uri)
        return f"{store.get_artifact_uri(client.get_run(run_id).info)}/{artifact_path}"
    if not uri.startswith("models:/"):
        return uri
    if uri.endswith(f"@{NEWEST_ALIAS}"):
        uri = _restore_newest_alias(uri.removeprefix("models:/").removesuffix(f"@{NEWEST_ALIAS}")) or uri
    name, *version = get_model_name_and_version(client, uri)
    if not version:
        return client.get_logged_model(name).artifact_location
    return _resolve_model_uri(client.get_model_version_download_uri(name, *version))


def _restore_newest_alias(name: str) -> str | None:
    """Move the alias `newest` to the latest remaining version if its version or that version's run was deleted.

    Return the URI of the version that the alias moved to, or None if it did not move.
    """
    client = store.get_client()
    aliased_version = client.get_registered_model(name).aliases.get(NEWEST_ALIAS)
    if aliased_version and _has_active_run(client.get_model_version(name, aliased_version)):
        return None
    versions = client.search_model_versions(f"name = {name!r}", order_by=["version_number DESC"])
    latest = next(filter(_has_active_run, versions), None)
    if latest is None:
        return None
    log.warning(f"The newest version of {name}, or its run, was deleted. Using version {latest.version}.")
    with suppress(MlflowException):  # the store may be read-only
        client.set_registered_model_alias(name, NEWEST_ALIAS, latest.version)
    return f"models:/{name}/{latest.version}"


def _has_active_run(version: ModelVersion) -> bool:
    return not version.run_id or store.get_active_run(version.run_id) is not None
