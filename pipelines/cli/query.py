"""The command that queries a library of signatures."""

from typing import Any

import click

from pipelines.cli import options
from pipelines.cli.files import add_layout_options


@click.command()
@click.argument("query", type=options.EXPRESSION_PATH)
@click.argument("library", type=options.EXPRESSION_PATH)
@click.argument("output", type=options.OUTPUT_PATH)
@click.option("--down", type=options.INPUT_FILE, help="GMT of the down genes, as NAME_DN for each NAME_UP of QUERY.")
@click.option(
    "--metric",
    type=click.Choice(["whitened", "cosine", "wtcs"]),
    default="whitened",
    help="Cosine with the library's common directions scaled down, plain cosine, or the Broad's connectivity score.",
)
@click.option("--top", type=click.IntRange(1), default=50, help="Number of matches, and of reversals, for each query.")
@options.track
@options.genes
@options.add_sample_options
@add_layout_options
def query(**arguments: Any) -> None:
    """Find the signatures of a library that resemble or reverse each query.

    QUERY holds signatures, a differential-expression table, or gene sets (GMT); --layer, --values and --pivot apply to
    it. LIBRARY holds signatures; --samples, --where and --sample-info apply to it. OUTPUT gets the scores,
    library signatures x queries. Beside it go NAME.matches.csv, NAME.compounds.csv and NAME.report.html.
    """
    from pipelines.perturbation.query import run_query_job

    run_query_job(**arguments)
