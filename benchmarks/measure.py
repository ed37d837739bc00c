"""Measures the time and peak memory of a whole process, and formats results as a Markdown table."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

POLL_INTERVAL_SECONDS = 0.05
CHECKOUT = Path(__file__).resolve().parents[1]
RUN_SCRIPT_PATH = CHECKOUT / "run.sh"


def make_store_environment(directory: Path) -> dict[str, str]:
    """Return environment variables that put the MLflow store, the cache and the state files in `directory`."""
    return {
        "MLFLOW_TRACKING_URI": f"sqlite:///{directory}/mlflow.db",
        "XDG_CACHE_HOME": str(directory / "cache"),
        "XDG_STATE_HOME": str(directory / "state"),
    }


def format_markdown(table: pd.DataFrame, decimals: int) -> str:
    values = table.round(decimals).astype(object).where(table.notna(), "")
    rows = [table.columns, ["---"] * table.shape[1], *values.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def measure_process(command: Sequence[object], environment: Mapping[str, str] | None = None) -> tuple[float, int]:
    """Return the seconds, and the peak resident bytes summed over the process and its descendants."""
    argv, peak_bytes = [str(argument) for argument in command], 0
    with tempfile.TemporaryFile() as output:
        start_time = time.perf_counter()
        process = psutil.Popen(argv, env={**os.environ, **(environment or {})}, stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):  # a process has just exited
                processes = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in processes))
            time.sleep(POLL_INTERVAL_SECONDS)
        seconds = time.perf_counter() - start_time
        if process.returncode:
            output.seek(0)
            raise RuntimeError(f"{' '.join(argv)} failed:\n{output.read().decode(errors='replace')}")
    return seconds, peak_bytes
