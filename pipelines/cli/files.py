"""The `convert` command, and the options that settle the layout of an input."""

import functools
from collections.abc import Callable
from typing import Any

import click

from pipelines.cli import options
from pipelines.cli.options import EXPRESSION_PATH, add_sample_options


def add_layout_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add --layer, --values and --pivot. The command receives them as one `LayoutOptions`, called `layout`."""

    @click.option("--layer", metavar="NAME", help="Read this layer of an h5ad file instead of X.")
    @click.option("--values", metavar="COLUMNS", help="Read only these columns of a table, by name or glob pattern.")
    @click.option("--pivot", metavar="COLUMNS", help="The columns that name the samples of a long table, or `none`.")
    @functools.wraps(command)
    def wrapper(*, layer: str | None, values: str | None, pivot: str | None, **arguments: Any) -> None:
        from zoo.io.layout_options import LayoutOptions

        command(layout=LayoutOptions(layer, values, pivot), **arguments)

    return wrapper


@click.command()
@click.argument("source", metavar="INPUT", type=EXPRESSION_PATH)
@click.argument("output", type=options.OUTPUT_PATH)
@options.genes
@add_sample_options
@add_layout_options
@click.option("--row-names", type=options.INPUT_FILE, help="List of the genes of a headerless INPUT, one per row.")
@click.option("--transpose", is_flag=True, help="INPUT has samples as rows, and its names do not show it.")
@click.option("--log", "apply_log", is_flag=True, help="Take log2(1 + value) of counts or intensities.")
@click.option(
    "--gct-version",
    type=click.Choice(["1.2", "1.3"]),
    default="1.3",
    help="Version of a .gct OUTPUT. GSEA reads only 1.2, which holds no metadata.",
)
def convert(**arguments: Any) -> None:
    """Write an expression file in another format.

    INPUT is a text table, xlsx, Parquet, GCT, GCTX, h5ad, RCC, a GEO series matrix or SOFT file, or a directory of
    one-sample files. The suffix of OUTPUT selects its format: .csv, .tsv, .gct, .gctx or .h5ad, with or without .gz.
    """
    from pipelines.convert import convert_file

    convert_file(**arguments)
