"""Scores on each task's test samples. Run as `python -m benchmarks.accuracy DIRECTORY...`."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from benchmarks.measure import RUN_SCRIPT_PATH, format_markdown, make_store_environment, measure_process
from pipelines.tracking import get_client
from zoo import score_raw
from zoo.ensemble.calibrated_candidates import CALIBRATED_SUFFIX
from zoo.io.reading import load_matrix

Row = dict[str, Any]


def read_values(path: Path) -> np.ndarray:
    return load_matrix(path, use_float64=True).read()


def get_latest_estimate() -> float:
    """Return the score that the newest run estimated for its test samples."""
    client = get_client()
    newest = client.search_runs([each.experiment_id for each in client.search_experiments()], max_results=1)[0]
    return newest.data.metrics["estimated_score_raw"]


def iter_results(directory: Path, other_methods: list[str], output_directory: Path) -> Iterator[Row]:
    """Yield the baselines, and then the stack and its best family, without the calibration set and with it."""
    y_true, output, model = (
        read_values(directory / "testTruth.csv"),
        output_directory / "out.csv",
        output_directory / "model",
    )
    files = [directory / "training.csv", directory / "testData.csv", output]
    calibration_options = [
        argument for part in ("landmarks", "truth", "groups") for argument in (f"--{part}", directory / f"{part}.csv")
    ]

    def run_and_score(method: str, *command: object) -> Row:
        seconds, _ = measure_process(command)
        prediction = read_values(output)
        score, mae = score_raw(prediction, y_true).mean(), np.abs(prediction - y_true).mean()
        return {"task": directory.name, "method": method, "ScoreRaw": score, "MAE": mae, "seconds": round(seconds, 1)}

    run = [RUN_SCRIPT_PATH, *files, "--fresh"]
    yield run_and_score("OLS", *run, "--families", "ols", "--align", "none")
    yield run_and_score("ridge", *run, "--families", "ridge")
    for other_method in other_methods:
        name, _, command = other_method.partition("=")
        yield run_and_score(name, *shlex.split(command), *files)
    for suffix, options in (("", []), (", offline set", calibration_options)):
        row = run_and_score(f"stack{suffix}", *run, *options, "--intervals", "--model", model)
        lower, upper = (read_values(output.with_suffix(f".{bound}.csv")) for bound in ("lower", "upper"))
        best = pd.read_csv(model / "leaderboard.csv").dropna(subset="weight").iloc[0]
        yield row | {
            "estimate": get_latest_estimate(),
            "coverage": ((lower <= y_true) & (y_true <= upper)).mean(),
            "validation gain over the best family": -best["minus_stack"],
        }
        family = best["candidate"].removesuffix(CALIBRATED_SUFFIX)
        yield run_and_score(f"{family} alone{suffix}", *run, *options, "--families", family)


@click.command()
@click.argument("directories", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--rival", "other_methods", multiple=True, metavar="NAME=COMMAND", help="Takes TRAINING TEST_LANDMARKS OUTPUT."
)
def main(directories: list[Path], other_methods: list[str]) -> None:
    """Each directory has training.csv, landmarks.csv, truth.csv, groups.csv, testData.csv and testTruth.csv.

    The best single family is the one that validation ranks first. `estimate` is the score that the run expected, and
    `coverage` the fraction of test values inside its 90% intervals.
    """
    rows = []
    for directory in directories:
        with tempfile.TemporaryDirectory() as output_directory:
            os.environ.update(make_store_environment(Path(output_directory)))
            for row in iter_results(directory, other_methods, Path(output_directory)):
                click.echo(f"{directory.name}, {row['method']}: {row['ScoreRaw']:.4f}", err=True)
                rows.append(row)
    click.echo(format_markdown(pd.DataFrame(rows), 4))


if __name__ == "__main__":
    main()
