"""The commands `classify train`, `classify predict` and `tournament`."""

from pathlib import Path
from typing import Any

import click

from pipelines.cli import options
from pipelines.cli.options import EXPRESSION_PATH


def _parse_list(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    return [name.strip() for name in (text or "").split(",") if name.strip()] or None


_classes_option = click.option(
    "--classes", metavar="A,B", callback=_parse_list, help="Use only the samples of these classes."
)
# With fewer than six resamples, the signed-rank test cannot be significant.
_resamples_option = click.option(
    "--resamples", type=click.IntRange(6, 1000), default=20, help="Number of splits, each testing a quarter."
)
_prevalence_option = click.option(
    "--prevalence",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="P",
    help="Prevalence of the positive class, for PPV and NPV.  [default: that in the samples]",
)


@click.group()
def classify() -> None:
    """Train a sparse classifier on a labelled study, or apply one."""


@classify.command()
@click.argument("expression", type=EXPRESSION_PATH, required=False)
@click.argument("labels", required=False)
@click.option(
    "--model", type=options.OUTPUT_PATH, required=True, metavar="DIR", help="Directory for the model and its report."
)
@click.option(
    "--study",
    "study_specs",
    metavar="EXPRESSION,LABELS[,GROUPS]",
    multiple=True,
    help="Train on this study too. It may differ in platform, ids and scale. Repeat it for more.",
)
@click.option("--studies", metavar="FILE|field:NAME", help="Each sample's study, where EXPRESSION holds several.")
@_classes_option
@click.option("--groups", metavar="FILE|field:NAME", help="Each sample's patient. A patient's samples stay together.")
@click.option("--genes", type=options.INPUT_FILE, help="Gene table that gives the panel's symbols and translates ids.")
@click.option(
    "--limit-to",
    type=options.INPUT_FILE,
    help="Choose only genes that this expression file, gene table or list has: those of another platform.",
)
@_prevalence_option
@_resamples_option
@options.seed
@options.scheduler
def train(
    expression: Path | None,
    labels: str | None,
    groups: str | None,
    studies: str | None,
    study_specs: tuple[str, ...],
    **arguments: Any,
) -> None:
    """Choose a gene panel, estimate its AUROC without selection bias, and save the classifier.

    EXPRESSION is genes x samples: counts, intensities or logs. LABELS is a CLS file, a table of sample and label, or
    field:NAME for a metadata field of EXPRESSION. With several studies, each is held out in turn.
    """
    if not labels and (expression or groups or studies or not study_specs):
        raise click.UsageError("Give EXPRESSION and LABELS, or only studies: --study EXPRESSION,LABELS[,GROUPS].")
    from pipelines.classification.sources import StudySource
    from pipelines.classification.train import train_classifier

    sources = [StudySource(expression, labels, groups, studies)] if expression and labels else []
    sources += map(StudySource.from_spec, study_specs)
    click.echo(train_classifier(list(dict.fromkeys(sources)), **arguments))


@classify.command()
@click.argument("model")
@click.argument("expression", type=EXPRESSION_PATH)
@click.argument("output", type=options.OUTPUT_PATH)
@click.option("--genes", type=options.INPUT_FILE, help="Gene table that translates EXPRESSION's ids to the model's.")
@click.option(
    "--align",
    type=click.Choice(["cohort", "controls"]),
    help="Align samples from another laboratory: as a cohort that contains every class, or by known controls.",
)
@click.option("--controls", metavar="FIELD=VALUE", help="The known controls, for --align controls.")
@click.option(
    "--control-class", metavar="NAME", help="Their class.  [default: VALUE, or the class named like a control]"
)
@click.option("--sample-info", type=options.INPUT_FILE, help="Table of sample metadata, for --controls or field:NAME.")
@click.option("--labels", metavar="FILE|field:NAME", help="The samples' true classes, to validate the model on them.")
@_prevalence_option
@click.option(
    "--report",
    type=options.OUTPUT_PATH,
    metavar="DIR",
    help="Directory for the validation.  [default: OUTPUT_validation]",
)
def predict(model: str, expression: Path, output: Path, **arguments: Any) -> None:
    """Label new samples. Writes a CSV of sample, label and each class's probability.

    MODEL is a directory or an MLflow model URI. EXPRESSION needs only the panel's genes, in any order. A sample that
    lies outside the training distribution, or whose missing genes could change its class, gets no call.
    """
    from pipelines.classification.predict import predict_classes

    if summary := predict_classes(model, expression, output, **arguments):
        click.echo(summary)


@click.command()
@click.argument("studies", metavar="STUDY...", nargs=-1, required=True)
@click.option("--out", type=options.OUTPUT_PATH, default="tournament", metavar="DIR", help="Directory for the results.")
@click.option("--families", metavar="A,B", callback=_parse_list, help="The zoo's entrants.  [default: all]")
@click.option("--entrant", "entrants", metavar="MODULE:CLASS", multiple=True, help="Also enter this classifier.")
@click.option("--command", "commands", metavar="NAME=COMMAND", multiple=True, help="Also enter this program.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=300,
    metavar="SECONDS",
    help="An entrant that exceeds this on one resample fails the study.",
)
@click.option("--across", is_flag=True, help="Train on each study in turn, and test on all the others.")
@click.option("--genes", type=options.INPUT_FILE, help="Gene table that translates between the studies' ids.")
@_classes_option
@_resamples_option
@options.seed
@options.scheduler
def tournament(studies: tuple[str, ...], **arguments: Any) -> None:
    """Rank classifiers by the rule of the ICMLA 2008 challenge: AUROC first, then sparsity.

    Each STUDY is EXPRESSION,LABELS or EXPRESSION,LABELS,GROUPS, with parts as in `genezoo classify train`.
    """
    from pipelines.classification.tournament import run_tournament

    click.echo(run_tournament(studies, **arguments).to_string(index=False, float_format="{:.3f}".format, na_rep="-"))
