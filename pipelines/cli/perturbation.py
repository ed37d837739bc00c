"""The commands `signatures`, `expand` and `reference`."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipelines.cli import options
from pipelines.cli.files import add_layout_options
from pipelines.cli.options import EXPRESSION_PATH, add_sample_options

if TYPE_CHECKING:
    from pipelines.perturbation.signatures import SignatureJob

_add_analysis_options = options.combine_options(
    click.option(
        "--gene-sets",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        metavar="FILE.gmt",
        help="The gene sets to score, by symbol or Entrez id. [default: MSigDB Hallmark]",
    ),
    click.option(
        "--model", default="builtin", help="A reference, an ensemble (directory or MLflow URI), or OLS weights."
    ),
    click.option("--denoise", is_flag=True, help="Replace each measured value by its mean given all measured genes."),
    options.intervals,
    click.option("--rnk", type=options.OUTPUT_PATH, metavar="DIR", help="Write each signature's ranked genes there."),
    click.option("--families", metavar="MODULE:CLASS", help="The ensemble's families that are not installed."),
    options.track,
    options.genes,
    add_sample_options,
    add_layout_options,
)


def _build_job(
    source: Path, output: Path, intervals: bool, rnk: Path | None, is_plate: bool, **arguments: Any
) -> SignatureJob:
    from pipelines.perturbation.signatures import SignatureJob
    from zoo.analysis.outputs import SignatureFiles

    return SignatureJob(source, SignatureFiles(output, intervals, rnk, has_compounds=is_plate), **arguments)


@click.command()
@click.argument("signatures", type=EXPRESSION_PATH)
@click.argument("output", type=options.OUTPUT_PATH)
@_add_analysis_options
def expand(signatures: Path, **arguments: Any) -> None:
    """Infer every gene's change from the landmarks' changes.

    SIGNATURES holds z-scores or log fold changes of the landmarks, or of any other panel. OUTPUT gets every gene's, in
    the same units. Beside it go NAME.signatures.csv, NAME.pathways.csv and NAME.report.html.
    """
    from pipelines.perturbation.signatures import run_expand_job

    run_expand_job(_build_job(signatures, is_plate=False, **arguments))


@click.command()
@click.argument("plate", type=EXPRESSION_PATH)
@click.argument("output", type=options.OUTPUT_PATH)
@click.option(
    "--controls",
    metavar="FIELD=VALUE",
    help="The control wells, or `plate` for all of a plate's wells. [default: the vehicle wells]",
)
@click.option(
    "--by",
    metavar="FIELDS",
    help="The columns in which replicates agree, or `id` for none. [default: treatment, cell line, dose and time]",
)
@click.option("--plate-field", metavar="FIELDS", help="The columns that identify a plate, which has its own controls.")
@click.option("--ignore-fields", metavar="FIELDS", help="Columns that have no role in the design.")
@click.option("--measure", type=click.Choice(["z", "logfc"]), default="z", help="Robust z-scores or log2 fold changes.")
@_add_analysis_options
def signatures(plate: Path, **arguments: Any) -> None:
    """Find a plate's active treatments, and the pathways and genes that they changed.

    PLATE holds log2 expression (Level 3) or counts, of one plate or many. Controls, plates and replicates are detected
    from its metadata or from --sample-info. OUTPUT gets each treatment's change in every gene. Beside it go
    NAME.signatures.csv, NAME.pathways.csv, NAME.compounds.csv and NAME.report.html.
    """
    from pipelines.perturbation.signatures import run_signatures_job
    from zoo.perturbation.design import DesignOptions

    design = DesignOptions(**{field.name: arguments.pop(field.name) for field in fields(DesignOptions)})
    run_signatures_job(_build_job(plate, is_plate=True, **arguments), design)


@click.command()
@click.argument("expression", nargs=-1, type=EXPRESSION_PATH)
@click.option(
    "--signatures",
    multiple=True,
    type=EXPRESSION_PATH,
    metavar="FILE",
    help="Measured log fold changes or z-scores to fit on too. Repeat it for each file.",
)
@click.option(
    "--model", type=options.OUTPUT_PATH, required=True, metavar="DIR", help="Save the reference in this directory."
)
@click.option(
    "--studies",
    multiple=True,
    metavar="FILE",
    help="Each sample's study, as FILE, FILE:COLUMN or field:NAME. Pass it once, or once for each file.",
)
@options.genes
@add_sample_options
@options.seed
def reference(expression: tuple[Path, ...], **others: Any) -> None:
    """Fit a reference on log2 expression, signatures, or both.

    The files may be of any size, platform and set of genes. The more kinds of study they hold, the better.
    """
    from pipelines.perturbation.reference import run_reference_job

    run_reference_job(expression, **others)
