"""Tracking for the commands that are faster than the import of MLflow, and are therefore tracked only on request."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipelines.tracking import Run


def start_optional_run(
    track: bool, job: str, params: Mapping[str, object], subject: str, inputs: Mapping[str, Path | None]
) -> AbstractContextManager[Run | None]:
    """Return `tracking.start_run(...)`, or a context that yields None.

    The job is tracked if `track` is set, or if `mlflow run` created a run that no job has taken over yet.
    """
    if not (track or "MLFLOW_RUN_ID" in os.environ):
        return nullcontext()
    from pipelines import tracking

    return tracking.start_run(job, params, subject, inputs)
