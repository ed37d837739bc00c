"""The entry points of MLproject: `python -m pipelines.mlproject COMMAND... --NAME VALUE...`.

MLflow passes every parameter in that form, so positional arguments have names, and flags are `true` or `false`.
"""

import shlex
import sys
from collections.abc import Container
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from pipelines import warning_log
from pipelines.cli import main
from pipelines.optional_run import start_optional_run
from zoo.errors import InputError

DATA_DIRECTORY = Path("data")
CONTEST_FILES = {
    "training": "training.csv",
    "test": "testData.csv",
    "landmarks": "landmarks.csv",
    "truth": "truth.csv",
    "ref_scores": "refScores.csv",
}
INPUT_PARAMETERS = ("query", "expression", "signatures", "landmarks", "model")  # the first one present names the run


def build_argv(project_argv: list[str]) -> list[str]:
    """Return the arguments of `genezoo` that are equivalent to those of an entry point."""
    command_path, values = _parse_argv(project_argv)
    parameters = get_command_parameters(command_path)
    if unknown := [name for name in values if name not in parameters]:
        raise click.UsageError(f"There is no parameter {unknown[0]}. Choose from {', '.join(parameters)}.")
    if command_path in (["run"], ["tune"]):
        values |= _get_default_inputs(values, parameters)
    options, arguments = list[str](), list[str]()
    for name, parameter in parameters.items():
        if not (value := values.get(name)):
            continue
        items = shlex.split(value) if parameter.multiple or parameter.nargs < 0 else [value]
        if isinstance(parameter, click.Argument):
            arguments += items
        elif not parameter.is_flag:
            options += [f"{parameter.opts[0]}={item}" for item in items]
        elif click.BOOL.convert(value, parameter, None):
            options.append(parameter.opts[0])
    return [*command_path, *options, "--", *arguments]


def get_command_parameters(command_path: list[str]) -> dict[str, Any]:
    """Return a command's click options and arguments, by their names in MLproject."""
    command: Any = main
    for name in command_path:
        command = command.commands[name]
    return {_to_parameter_name(parameter.opts[0]): parameter for parameter in command.params}


def _parse_argv(argv: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the names of the command and subcommand, and the values by parameter name."""
    command_path = list(takewhile(lambda argument: not argument.startswith("--"), argv))
    pairs = argv[len(command_path) :]
    return command_path, dict(zip(map(_to_parameter_name, pairs[::2]), pairs[1::2], strict=True))


def _to_parameter_name(option: str) -> str:
    return option.lstrip("-").replace("-", "_")


def _get_default_inputs(values: dict[str, str], parameters: Container[str]) -> dict[str, str]:
    """If `values` names no input file, return the parameters for the contest's files in data/, or else for the demo."""
    if any(values.get(name) for name in CONTEST_FILES) or click.BOOL(values.get("demo") or "false"):
        return {}
    paths = {name: DATA_DIRECTORY / file_name for name, file_name in CONTEST_FILES.items() if name in parameters}
    defaults = {name: str(path) for name, path in paths.items() if path.exists()}
    if "training" not in defaults:
        click.echo(f"No input is specified and {paths['training']} does not exist. Using the demo task.", err=True)
        return {"demo": "true"}
    click.echo(f"No input is specified. Using {', '.join(defaults.values())}.", err=True)
    if "output" in parameters:
        defaults["output"] = values.get("output") or str(DATA_DIRECTORY / "prediction.csv")
    return defaults


def run_entry_point(project_argv: list[str]) -> None:
    """Run the command, and raise InputError if it fails.

    If the command does not take over MLflow's run, because it is untracked or fails first, the run still gets its name,
    inputs, warnings and cause of failure.
    """
    command_path, values = _parse_argv(project_argv)
    inputs = {name: Path(values[name]) for name in INPUT_PARAMETERS if name in values}
    with warning_log.collect_warnings(), ExitStack() as stack:
        try:
            main(build_argv(project_argv), "genezoo", standalone_mode=False)
        except click.ClickException as error:
            raise InputError(error.format_message()) from error
        finally:
            subject = next(iter(inputs.values()), Path()).name
            stack.enter_context(start_optional_run(False, " ".join(command_path), {}, subject, inputs))


if __name__ == "__main__":
    try:
        run_entry_point(sys.argv[1:])
    except InputError as error:
        sys.exit(f"Error: {error}")
    except click.Abort:
        sys.exit("Aborted.")
