"""The commands `run`, `tune`, `predict` and `score`."""

import json
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from pipelines.cli import options
from pipelines.cli.options import EXPRESSION_PATH, INPUT_FILE, OUTPUT_PATH


class _TrainingPath(click.ParamType):
    """A path, or the word `builtin`. A file of that name must be written as ./builtin."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == "builtin" else EXPRESSION_PATH.convert(value, param, ctx)


def _make_choice(*values: str) -> click.Choice[str]:
    return click.Choice(values, case_sensitive=False)


def _build_dataclass(cls: Any, arguments: dict[str, Any], **overrides: Any) -> Any:
    """Return an instance of `cls` from the `arguments` that have the names of its fields."""
    return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments} | overrides)


def _make_read_options(*log_roles: str) -> Callable[[Any], Any]:
    """Return a decorator that adds the options of ReadOptions. `log_roles` are the inputs that --log may name."""
    return options.combine_options(
        options.genes,
        click.option("--row-names", type=INPUT_FILE, help="Gene list for headerless files, in training order."),
        click.option(
            "--log",
            type=_make_choice(*log_roles),
            multiple=True,
            help="Apply log2(1 + value) to this input, after normalising counts by depth. May be repeated.",
        ),
    )


_pairs = click.option("--pairs", type=INPUT_FILE, help="Table that maps the sample ids to those of the truth.")
_fit_options = options.combine_options(
    click.option("--landmarks", type=EXPRESSION_PATH, help="Offline set: landmarks from the target platform."),
    click.option("--truth", type=EXPRESSION_PATH, help="Offline set: the measured targets of those samples."),
    click.option("--ref-scores", type=INPUT_FILE, help="The baseline's score for each gene.  [default: fit OLS]"),
    click.option("--groups", type=INPUT_FILE, help="Each offline sample's patient, plate or study, for grouped folds."),
    _pairs,
    click.option("--families", metavar="A,B", help="Names, module:Class paths, or all.  [default: by the task's size]"),
    click.option("--stack", type=_make_choice("auto", "pick"), default="auto", help="pick: each gene's best model."),
    click.option(
        "--align",
        type=_make_choice("auto", "none", "samples", "genes"),
        default="auto",
        help="Map the landmarks to the training platform: not at all, per sample, or per sample and per gene.",
    ),
    options.seed,
    click.option("--model", type=OUTPUT_PATH, metavar="DIR", help="Also save the ensemble in this directory."),
    click.option("--demo", is_flag=True, help="Use a small simulated task instead of files."),
)
_predict_options = options.combine_options(
    click.option("--with-landmarks", is_flag=True, help="Write the measured landmarks before the inferred genes."),
    options.intervals,
    click.option("--novelty", type=OUTPUT_PATH, metavar="FILE", help="Write each sample's self-check and novelty."),
    click.option("--any-platform", is_flag=True, help="Accept landmarks that fail the platform and expression checks."),
)


def _open_inputs(arguments: dict[str, Any]) -> AbstractContextManager[Any]:
    """Return a context that yields the TaskInputs of the command line, or of the demo."""
    from pipelines.inference.demo import create_demo_task
    from zoo.validation.read_options import ReadOptions
    from zoo.validation.task import TaskInputs

    inputs = _build_dataclass(TaskInputs, arguments, read_options=_build_dataclass(ReadOptions, arguments))
    if not arguments["demo"]:
        return nullcontext(inputs)
    if inputs.files or inputs.training or arguments["log"] or inputs.n_landmarks:
        raise click.UsageError("--demo generates its own inputs, so it takes no input files or options for them.")
    return create_demo_task()


@click.command()
@click.argument("training", type=_TrainingPath(), required=False, metavar="TRAINING")
@click.argument("test", type=EXPRESSION_PATH, required=False, metavar="TEST_LANDMARKS")
@click.argument("output", type=OUTPUT_PATH, required=False, metavar="OUTPUT")
@_fit_options
@click.option("--fresh", is_flag=True, help="Use no tuning run.")
@click.option("--run", "run_id", metavar="ID", help="Use this tuning run.  [default: the newest that applies]")
@_predict_options
@_make_read_options("training", "landmarks", "truth")
@options.scheduler
@click.pass_context
def run(context: click.Context, /, model: Path | None, scheduler: str | None, **arguments: Any) -> None:
    """Infer the target genes of TEST_LANDMARKS from TRAINING, and write them to OUTPUT.

    Files are genes x samples. A headerless TRAINING has the landmarks first. TRAINING may also be `builtin` or a
    directory from `genezoo reference`. The suffix of OUTPUT selects its format.
    """
    if not (arguments["demo"] or arguments["output"]):
        raise click.UsageError("Specify TRAINING, TEST_LANDMARKS and OUTPUT, or --demo.")
    if arguments["fresh"] and arguments["run_id"]:
        raise click.UsageError("--fresh and --run are mutually exclusive.")
    from pipelines.inference.demo import format_demo_scores
    from pipelines.inference.outputs import Outputs
    from pipelines.inference.run import fit_and_predict
    from pipelines.inference.tuning_runs import TuningLookup
    from zoo.ensemble.settings import FitSettings

    explicit = [name for name in arguments if context.get_parameter_source(name) is ParameterSource.COMMANDLINE]
    lookup = _build_dataclass(TuningLookup, arguments, explicit_options=explicit)
    settings, demo = _build_dataclass(FitSettings, arguments), arguments["demo"]
    with _open_inputs(arguments) as inputs:
        path = arguments["output"] or inputs.training.with_name("prediction.csv")
        outputs = _build_dataclass(Outputs, arguments, path=path)
        fit_and_predict(inputs, outputs, settings, lookup, model_directory=model, scheduler=scheduler, demo=demo)
        if demo:
            click.echo(format_demo_scores(inputs, path))


@click.command()
@click.option("--training", type=EXPRESSION_PATH, help="Landmarks and targets x training samples.")
@_fit_options
@click.option("--trials", type=click.IntRange(1, 1000), default=10, help="Trials per family, including earlier ones.")
@click.option("--minutes", type=click.FloatRange(0, min_open=True), default=20, help="Time budget of the search.")
@click.option("--n-landmarks", type=click.IntRange(1), help="Number of landmark rows, if no other input shows it.")
@_make_read_options("training", "landmarks", "truth")
@options.scheduler
def tune(trials: int, minutes: float, model: Path | None, scheduler: str | None, **arguments: Any) -> None:
    """Tune each family with Optuna, stack the best trials, and log them to MLflow. `run` then uses the ensemble.

    Repeat the command to resume an interrupted search, to add trials, or to add a family.
    """
    if not ((demo := arguments["demo"]) or arguments["training"]):
        raise click.UsageError("Specify --training or --demo.")
    from pipelines.inference.tune import tune_ensemble
    from zoo.ensemble.settings import FitSettings

    with _open_inputs(arguments) as inputs:
        inputs, settings = replace(inputs, test=None), _build_dataclass(FitSettings, arguments)
        tune_ensemble(inputs, settings, trials, minutes, model_directory=model, scheduler=scheduler, demo=demo)


@click.command()
@click.argument("model")
@click.argument("landmarks", type=EXPRESSION_PATH)
@click.argument("output", type=OUTPUT_PATH)
@_predict_options
@click.option("--families", metavar="MODULE:CLASS", help="The model's families that no installed package registers.")
@click.option("--report", type=OUTPUT_PATH, metavar="FILE", help="Write a report on each sample's and gene's quality.")
@options.add_sample_options
@_make_read_options("landmarks")
@options.scheduler
@options.track
def predict(model: str, landmarks: Path, output: Path, **arguments: Any) -> None:
    """Apply a model to LANDMARKS, and write OUTPUT.

    MODEL is `builtin`, a saved ensemble or reference, an MLflow URI such as models:/genezoo-ensemble@newest, or the
    Broad's OLS weights GCTX.
    """
    from pipelines.inference.outputs import Outputs
    from pipelines.inference.predict import predict_file
    from zoo.validation.read_options import ReadOptions

    outputs = _build_dataclass(Outputs, arguments, path=output)
    job_options = {name: arguments[name] for name in ("samples", "families", "any_platform", "scheduler", "track")}
    predict_file(model, landmarks, outputs, _build_dataclass(ReadOptions, arguments), **job_options)


@click.command()
@click.argument("prediction", type=INPUT_FILE, required=False, metavar="PREDICTION")
@click.argument("truth", type=INPUT_FILE, required=False, metavar="TRUTH")
@click.argument("ref_scores", type=INPUT_FILE, required=False)
@click.option("--out", type=OUTPUT_PATH, metavar="DIR", help="Write summary_table.csv and two plots here.")
@click.option("--json", "as_json", is_flag=True, help="Print score_raw, score_total and score_final as JSON.")
@click.option("--inf_ds", type=INPUT_FILE, help="PREDICTION, as in the organisers' R scorer. Implies --out .")
@click.option("--truth_ds", type=INPUT_FILE, help="TRUTH, as in the R scorer.")
@click.option("--reference_scores", type=INPUT_FILE, help="REF_SCORES, as in the R scorer.")
@click.option("--gene_dim", type=_make_choice("row", "column"), default="row", help="The axis of the genes.")
@_pairs
@_make_read_options("truth")
@options.track
def score(out: Path | None, as_json: bool, gene_dim: str, track: bool, **arguments: Any) -> None:
    """Score PREDICTION against TRUTH by the contest's rule.

    ScoreTotal and ScoreFinal require REF_SCORES, the baseline's score for each gene.
    """
    aliases = {"prediction": "inf_ds", "truth": "truth_ds", "ref_scores": "reference_scores"}
    prediction, truth, ref_scores = (arguments[name] or arguments[alias] for name, alias in aliases.items())
    if not (prediction and truth) or any(arguments[name] and arguments[alias] for name, alias in aliases.items()):
        raise click.UsageError("Specify PREDICTION and TRUTH once each: as arguments, or as --inf_ds and --truth_ds.")
    from pipelines.inference.score import format_totals, score_prediction
    from zoo.validation.read_options import ReadOptions

    out, read_options = out or (Path() if arguments["inf_ds"] else None), _build_dataclass(ReadOptions, arguments)
    totals = score_prediction(prediction, truth, ref_scores, out, read_options, gene_dim == "column", track)
    json_values = {name: value if math.isfinite(value) else "Infinity" for name, value in totals.items()}
    click.echo(json.dumps(json_values) if as_json else format_totals(totals))
