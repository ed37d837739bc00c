"""The only package that imports MLflow. The import takes seconds, so only jobs that are tracked import this package."""

import logging
import os

# MLflow is configured through the environment, and reads some of these variables on import.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
# With the defaults, a request to an unreachable server fails only after several minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")

from pipelines.tracking.job import start_run
from pipelines.tracking.registry import open_model_directory
from pipelines.tracking.runs import Run
from pipelines.tracking.store import find_finished_runs, get_active_run, get_client, open_artifact

logging.getLogger("mlflow").setLevel(logging.ERROR)
logging.getLogger("urllib3").setLevel(logging.ERROR)

__all__ = [
    "Run",
    "find_finished_runs",
    "get_active_run",
    "get_client",
    "open_artifact",
    "open_model_directory",
    "start_run",
]
