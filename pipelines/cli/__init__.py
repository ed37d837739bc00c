"""The `genezoo` command. Each subcommand imports its job on invocation, to keep startup fast."""

import atexit
import gc
import logging
import os
import sys
from typing import Any

import click

import zoo
from pipelines import warning_log
from pipelines.cli.classification import classify, tournament
from pipelines.cli.files import convert
from pipelines.cli.inference import predict, run, score, tune
from pipelines.cli.perturbation import expand, reference, signatures
from pipelines.cli.query import query
from zoo.errors import InputError, format_for_command_line
from zoo.io.atomic import exit_on_termination

FULL_COLLECTION_THRESHOLD = 1000  # younger-generation collections for each full one; the default is 10


class _CommandLineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return format_for_command_line(super().format(record))


class _MainGroup(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # The libraries allocate a million objects that live until exit. Full garbage collections, during the imports
        # and at exit, would traverse them all and cost over a second.
        gc.set_threshold(*gc.get_threshold()[:2], FULL_COLLECTION_THRESHOLD)
        atexit.register(gc.freeze)
        # By default, idle OpenBLAS threads busy-wait for 2^26 cycles and block other threads. It is read on import.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        log, handler = logging.getLogger("genezoo"), logging.StreamHandler(sys.stderr)
        handler.setFormatter(_CommandLineFormatter())
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            with exit_on_termination(), warning_log.collect_warnings():
                return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(format_for_command_line(str(error))) from error
        finally:
            log.removeHandler(handler)


@click.group(
    "genezoo",
    cls=_MainGroup,
    commands=[signatures, expand, query, run, tune, predict, score, reference, classify, tournament, convert],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110},
)
@click.version_option(zoo.__version__)
def main() -> None:
    """Infer every gene's expression or change from L1000 landmarks, and classify expression studies."""
