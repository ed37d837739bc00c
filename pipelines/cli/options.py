"""Options and argument types that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXPRESSION_PATH = click.Path(exists=True, path_type=Path)  # a file, or a directory with one file for each sample
OUTPUT_PATH = click.Path(path_type=Path)

seed = click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="Random seed.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
genes = click.option("--genes", type=INPUT_FILE, help="Gene table that translates ids and flags the landmarks.")
track = click.option("--track", is_flag=True, help="Log the job as an MLflow run.")
intervals = click.option(
    "--intervals", is_flag=True, help="Also write 90% intervals, as NAME.lower.EXT and NAME.upper.EXT."
)


def combine_options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return one decorator that adds these options, in this order."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def add_sample_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that filter samples. The command receives them as one `SampleFilter` argument, `samples`."""

    @click.option("--samples", type=INPUT_FILE, help="Read only the samples that this file lists, one id per line.")
    @click.option(
        "--where",
        multiple=True,
        metavar="FIELD=VALUE",
        help="Read only the samples with this value, or one of A,B. If repeated, every condition must hold.",
    )
    @click.option("--sample-info", type=INPUT_FILE, help="Table of sample metadata, such as instinfo or siginfo.")
    @functools.wraps(command)
    def wrapper(*, samples: Path | None, where: tuple[str, ...], sample_info: Path | None, **kwargs: Any) -> None:
        from zoo.io.sample_filter import SampleFilter

        command(samples=SampleFilter(samples, where, sample_info), **kwargs)

    return wrapper
