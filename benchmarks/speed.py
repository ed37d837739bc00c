"""Time and peak memory of each job through each interface, on simulated inputs. Run as `python -m benchmarks.speed`."""

import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import click
import pandas as pd

from benchmarks import inputs
from benchmarks.measure import CHECKOUT, RUN_SCRIPT_PATH, format_markdown, make_store_environment, measure_process

INFERRED_GENE_COUNT = 11_350  # by the built-in reference
PYTHON, RUN_SCRIPT = shlex.quote(sys.executable), shlex.quote(str(RUN_SCRIPT_PATH))
BASELINE_SCRIPT = f"{PYTHON} {shlex.quote(str(CHECKOUT / 'benchmarks/baseline.py'))}"
IMPUTER_CODE = """
training, test = zoo.read("training.gctx.gz"), zoo.read("test.gctx.gz")
landmarks, targets = training.iloc[:, : test.shape[1]], training.iloc[:, test.shape[1] :]
zoo.GeneImputer().fit(landmarks, targets, {offline_set}unlabelled=test).predict(test)
"""


@dataclass(frozen=True)
class Job:
    name: str  # "JOB: INTERFACE"
    command: str
    baseline: str | None = None  # the job that it is compared with
    is_cold: bool = False  # whether it starts with an empty cache of parsed files
    prerequisite: str | None = None  # the job that saves the model which it loads
    is_optional: bool = False  # whether it runs only when --only selects it

    @property
    def file_names(self) -> list[str]:
        return re.findall(r"\w+\.(?:csv|gctx\.gz|gctx|gct|gmt|txt)\b", self.command)


def make_python_command(code: str) -> str:
    return f"{PYTHON} -c {shlex.quote('import zoo' + os.linesep + code)}"


def make_mlflow_command(entry_point: str, **files: str) -> str:
    parameters = (word for name, file in files.items() for word in ("-P", f"{name}={Path(file).resolve()}"))
    return shlex.join(["mlflow", "run", str(CHECKOUT), "-e", entry_point, "--env-manager=local", *parameters])


def iter_inference_jobs(size: inputs.Size) -> Iterator[Job]:
    """Yield the jobs with a training set. Baselines and prerequisites come before the jobs that refer to them."""
    files, baseline = "training.csv test.csv out.csv", "run: baseline"
    yield Job(baseline, f"{BASELINE_SCRIPT} fit_ridge {files}")
    yield Job("run, ridge alone, cold cache: run.sh", f"{RUN_SCRIPT} {files} --fresh --families ridge", baseline, True)
    yield Job("run, cold cache: run.sh", f"{RUN_SCRIPT} {files} --fresh", baseline, True)
    command = make_mlflow_command("main", training="training.csv", test="test.csv", output="out.csv")
    yield Job("run: mlflow run", command, baseline)

    files, offline_set = "training.gctx.gz test.gctx.gz out.gctx", "--landmarks landmarks.gctx.gz --truth truth.gctx.gz"
    uncalibrated, calibrated = (
        "run on gzipped GCTX, cold cache: command line",
        "run with the offline set, cold cache: command line",
    )
    yield Job(uncalibrated, f"genezoo run {files} --fresh --model model", baseline, True)
    yield Job(calibrated, f"genezoo run {files} --fresh {offline_set} --model calibrated", baseline, True)
    code = IMPUTER_CODE.format(offline_set='zoo.read("landmarks.gctx.gz"), zoo.read("truth.gctx.gz"), ')
    yield Job("run with the offline set: Python", make_python_command(code), baseline)
    yield Job(
        "tune: command line", f"genezoo tune --training training.gctx.gz {offline_set}", baseline, is_optional=True
    )
    yield Job("reference: command line", "genezoo reference training.gctx.gz --model reference", is_optional=True)

    baseline, template = "predict: baseline", "genezoo predict {} profiles.gctx out.gctx"
    yield Job(baseline, f"{BASELINE_SCRIPT} multiply_matrix profiles.gctx out.gctx {size.task.n_targets}")
    yield Job("predict: command line", template.format("model"), baseline, prerequisite=uncalibrated)
    code = 'zoo.write(zoo.GeneImputer.load("model").predict(zoo.read("profiles.gctx")), "out.gctx")'
    yield Job("predict: Python", make_python_command(code), baseline, prerequisite=uncalibrated)
    yield Job(
        "predict with the offline set: command line", template.format("calibrated"), baseline, prerequisite=calibrated
    )

    baseline = "score: baseline"
    yield Job(baseline, f"{BASELINE_SCRIPT} score_prediction prediction.csv test_truth.csv")
    yield Job("score: command line", "genezoo score prediction.csv test_truth.csv", baseline, True)
    yield Job(
        "score: mlflow run", make_mlflow_command("score", prediction="prediction.csv", truth="test_truth.csv"), baseline
    )
    yield Job("convert: command line", "genezoo convert test_truth.csv out.gctx", is_cold=True)


def iter_signature_jobs() -> Iterator[Job]:
    baseline = "built-in reference: baseline"
    yield Job(baseline, f"{BASELINE_SCRIPT} multiply_matrix plates.gctx out.gctx {INFERRED_GENE_COUNT}")
    yield Job("predict builtin: command line", "genezoo predict builtin plates.gctx out.gctx", baseline)
    yield Job("run builtin: run.sh", f"{RUN_SCRIPT} builtin plates.gctx out.gctx", baseline)
    code = 'zoo.write(zoo.GeneImputer.load("builtin").predict(zoo.read("plates.gctx")), "out.gctx")'
    yield Job("predict builtin: Python", make_python_command(code), baseline)
    yield Job("expand: command line", "genezoo expand signatures.gctx out.gctx", baseline)
    yield Job("expand: Python", make_python_command('zoo.expand(zoo.read("signatures.gctx"), "out.gctx")'), baseline)
    yield Job("signatures: command line", "genezoo signatures plates.gctx out.gctx", baseline)
    yield Job("signatures: Python", make_python_command('zoo.signatures("plates.gctx", "out.gctx")'), baseline)
    yield Job("a million signatures: command line", "genezoo expand million_signatures.gctx out.gctx", is_optional=True)

    baseline = "query by WTCS: baseline"
    yield Job(baseline, f"{BASELINE_SCRIPT} score_gene_sets library.gctx queries.gmt")
    yield Job("query by WTCS: command line", "genezoo query queries.gmt library.gctx out.gctx --metric wtcs", baseline)
    for name, library, is_optional in (
        ("one query", "library.gctx", False),
        ("LINCS library", "lincs_library.gctx", True),
    ):
        baseline, code = f"{name}: baseline", f'zoo.query_library("one_query.gmt", "{library}")'
        yield Job(baseline, f"{BASELINE_SCRIPT} read_library {library}", is_optional=is_optional)
        command = f"genezoo query one_query.gmt {library} out.gctx"
        yield Job(f"{name}: command line", command, baseline, is_optional=is_optional)
        yield Job(f"{name}: Python", make_python_command(code), baseline, is_optional=is_optional)


def iter_classification_jobs() -> Iterator[Job]:
    yield Job("classify train: command line", "genezoo classify train study.gct labels.txt --model classifier")
    command = make_mlflow_command("classify", expression="study.gct", labels="labels.txt", model="classifier")
    yield Job("classify train: mlflow run", command)
    command = "genezoo tournament study.gct,labels.txt --families auto,l1_logistic,shrunken_centroids"
    yield Job("tournament of three: command line", command, is_optional=True)


def select_jobs(size: inputs.Size, substrings: list[str]) -> list[Job]:
    """Return the jobs whose names contain any of `substrings`, with their baselines and prerequisites."""
    jobs = [*iter_inference_jobs(size), *iter_signature_jobs(), *iter_classification_jobs()]
    names = {
        job.name
        for job in jobs
        if (any(text in job.name for text in substrings) if substrings else not job.is_optional)
    }
    if not names:
        raise click.UsageError("No job matches --only. The jobs are:\n" + "\n".join(job.name for job in jobs))
    dependencies = {name for job in jobs if job.name in names for name in (job.baseline, job.prerequisite)}
    return [job for job in jobs if job.name in names | dependencies]


def time_jobs(jobs: list[Job], store_directory: Path) -> pd.DataFrame:
    """Return a row of measurements for each job, run in the current directory."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = make_store_environment(store_directory) | {"PATH": path}
    create_store = "from pipelines.tracking import get_client; get_client()"  # as compile.sh does
    measure_process([sys.executable, "-c", create_store], environment)
    seconds, rows = {}, []
    for job in jobs:
        if job.is_cold:
            shutil.rmtree(environment["XDG_CACHE_HOME"], ignore_errors=True)
        Path("out.gctx").unlink(missing_ok=True)  # so that no job is charged for deleting the previous output
        start_cpu_seconds = _get_child_cpu_seconds()
        seconds[job.name], peak_bytes = measure_process(shlex.split(job.command), environment)
        cpu_seconds = _get_child_cpu_seconds() - start_cpu_seconds
        click.echo(
            f"{job.name}: {seconds[job.name]:.1f} s, {cpu_seconds:.1f} CPU s, {peak_bytes / 1e9:.2f} GB", err=True
        )
        ratio = seconds[job.name] / seconds[job.baseline] if job.baseline in seconds else None
        rows.append([*job.name.split(": "), seconds[job.name], cpu_seconds, peak_bytes / 1e9, ratio])
    return pd.DataFrame(rows, columns=["Job", "Interface", "Seconds", "CPU seconds", "GB", "x baseline"])


def _get_child_cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


@click.command()
@click.argument("size_names", nargs=-1, type=click.Choice(list(inputs.SIZES)))
@click.option(
    "--only", multiple=True, metavar="TEXT", help="Run only the jobs whose name contains it, and their baselines."
)
@click.option("--directory", type=click.Path(file_okay=False, path_type=Path), help="Keep the inputs here, for reuse.")
@click.option("--inputs-only", is_flag=True, help="Write the inputs to --directory, and time nothing.")
def main(size_names: list[str], only: list[str], directory: Path | None, inputs_only: bool) -> None:
    """Both sizes by default. The large one needs 11 GB of memory and 25 GB of disk, and an optional job 55 GB."""
    for size_name in size_names or inputs.SIZES:
        size = inputs.SIZES[size_name]
        with tempfile.TemporaryDirectory() as store_directory:
            input_directory = (directory or Path(store_directory)) / size_name
            input_directory.mkdir(parents=True, exist_ok=True)
            with chdir(input_directory):
                jobs = select_jobs(size, only)
                for name in dict.fromkeys(name for job in jobs for name in job.file_names):
                    inputs.write_input(name, size)
                if not inputs_only:
                    click.echo(f"{size_name}\n\n{format_markdown(time_jobs(jobs, Path(store_directory)), 2)}\n")


if __name__ == "__main__":
    main()
