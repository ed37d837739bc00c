"""Migrations of a SQLite store that was moved, or that an earlier release wrote. MLflow has no API for either."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from mlflow.models import Model, ModelSignature

from zoo.io.atomic import write_atomically

LOCK_TIMEOUT_SECONDS = 20  # equal to MLflow's timeout for a concurrent write


def migrate_store(database: Path) -> None:
    with closing(sqlite3.connect(database, timeout=LOCK_TIMEOUT_SECONDS)) as connection, connection:
        experiments = connection.execute("SELECT experiment_id, artifact_location FROM experiments").fetchall()
        for experiment_id, location in experiments:
            old_root, new_root = Path(location), database.parent / "mlruns" / str(experiment_id)
            if _has_moved(old_root, new_root, database.name):
                _relocate_artifacts(connection, experiment_id, old_root, new_root)
        _remove_input_signatures(connection)


def _has_moved(old_root: Path, new_root: Path, database_name: str) -> bool:
    """Return whether the store was moved or copied, as opposed to configured with an artifact root elsewhere."""
    if not old_root.is_absolute() or old_root.parts[-2:] != new_root.parts[-2:]:
        return False
    old_directory = old_root.parents[1]
    is_abandoned = new_root.exists() or not old_directory.exists() or (old_directory / database_name).exists()
    return is_abandoned and old_root.resolve() != new_root.resolve()


def _relocate_artifacts(connection: sqlite3.Connection, experiment_id: int, old_root: Path, new_root: Path) -> None:
    """Rewrite the absolute paths of the experiment, and of each run whose artifacts moved with the store."""
    connection.execute(
        "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?", (str(new_root), experiment_id)
    )
    runs = connection.execute("SELECT run_uuid, status FROM runs WHERE experiment_id = ?", (experiment_id,)).fetchall()
    for run_id, status in runs:
        is_new = status == "RUNNING" and not (old_root / run_id).exists()  # `mlflow run` creates it before this runs
        if is_new or (new_root / run_id).exists():
            values = {"run": run_id, "old": str(old_root / run_id), "new": str(new_root / run_id)}
            connection.execute(
                "UPDATE runs SET artifact_uri = replace(artifact_uri, :old, :new) WHERE run_uuid = :run", values
            )
            connection.execute(
                "UPDATE model_versions SET source = replace(source, :old, :new), "
                "storage_location = replace(storage_location, :old, :new) WHERE run_id = :run",
                values,
            )


def _remove_input_signatures(connection: sqlite3.Connection) -> None:
    """Remove the input schemas of release 0.1, by which MLflow rejects float32 arrays and drops integer gene ids.

    That release wrote no description, so a description marks a version as migrated.
    """
    versions = connection.execute(
        "SELECT name, version, source FROM model_versions "
        "WHERE name IN ('genezoo-ensemble', 'genezoo-classifier') AND description IS NULL"
    ).fetchall()
    for name, version, source in versions:
        if os.access(path := Path(source) / "MLmodel", os.W_OK):
            model = Model.load(path)
            model.signature = ModelSignature(outputs=model.get_output_schema())
            with write_atomically(path) as staged_path:
                model.save(staged_path)
            connection.execute(
                "UPDATE model_versions SET description = 'Registered by genezoo 0.1.' WHERE name = ? AND version = ?",
                (name, version),
            )
