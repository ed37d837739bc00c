"""The demo: a small simulated task, and the scores of a prediction of it."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipelines.inference.score import compute_totals, format_totals
from pipelines.inference.simulation import Simulation
from zoo.data.training import TrainingData
from zoo.ensemble.fit_context import predict_with_ols
from zoo.io.reading import load_matrix
from zoo.metrics.contest import score_raw
from zoo.validation.task import TaskInputs, read_task

log = logging.getLogger("genezoo")


@contextmanager
def create_demo_task() -> Iterator[TaskInputs]:
    """Yield the files of the simulated task, in a temporary directory. The task is deterministic."""
    simulation = Simulation()
    log.info(f"The demo task is simulated: {simulation.n_landmarks} landmarks, {simulation.n_targets} targets.")
    with tempfile.TemporaryDirectory(prefix="genezoo-demo-") as directory:
        simulation.write(Path(directory))
        paths = {name: Path(directory, f"{name}.csv") for name in ("training", "testData", "landmarks", "truth")}
        yield TaskInputs(paths["training"], paths["testData"], paths["landmarks"], paths["truth"])


def format_demo_scores(inputs: TaskInputs, prediction: Path) -> str:
    """Return the scores of `prediction` on the demo's test samples, with OLS as the baseline."""
    task, truth = read_task(inputs), load_matrix(inputs.training.with_name("testTruth.csv")).read()
    assert task.test and isinstance(task.training, TrainingData)
    baseline_scores = score_raw(predict_with_ols(task.training, task.test.read()), truth)
    totals = format_totals(compute_totals(score_raw(load_matrix(prediction).read(), truth), baseline_scores))
    return f"On the simulated test samples, where OLS has a mean ScoreRaw of {baseline_scores.mean():.6f}:\n{totals}"
