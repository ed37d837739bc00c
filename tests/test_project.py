"""Tests that the configuration files at the top of the checkout agree with the code."""

import re
import sys
import tomllib

import click
import pytest
import yaml

from pipelines.mlproject import build_argv, get_command_parameters
from tests.commands import CHECKOUT, run_command

ENTRY_POINTS = yaml.safe_load((CHECKOUT / "MLproject").read_text())["entry_points"]


def test_conda_installs_what_pyproject_needs():
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    python, _, packages = yaml.safe_load((CHECKOUT / "conda.yaml").read_text())["dependencies"]
    assert packages["pip"] == project["dependencies"]
    assert python.startswith("python" + project["requires-python"])


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_entry_points_pass_on_their_parameters(name):
    entry = ENTRY_POINTS[name]
    values = {parameter: f"my_{parameter}" for parameter in entry.get("parameters", {})}
    line = " ".join(build_argv(entry["command"].format(**values).split()[3:]))
    assert sorted(re.findall(r"my_\w+", line)) == sorted(values.values())


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_entry_points_list_their_commands_options(name):
    comment = re.search(rf"^  {name}:\n    # Optional:((.*\n    #)*.*)", (CHECKOUT / "MLproject").read_text(), re.M)[1]
    parameters = get_command_parameters(ENTRY_POINTS[name]["command"].partition(" --")[0].split()[3:])
    visible = {name for name, parameter in parameters.items() if not getattr(parameter, "hidden", False)}
    assert {*re.findall(r"\w+", comment), *ENTRY_POINTS[name].get("parameters", {})} == visible


def test_parameters_become_options():
    values = {
        "training": "a b.csv",
        "test": "-t.csv",
        "output": "o",
        "fresh": "True",
        "log": "truth training",
        "seed": "",
    }
    argv = ["run", *(word for name, value in values.items() for word in (f"--{name}", value))]
    assert build_argv(argv) == ["run", "--fresh", "--log=truth", "--log=training", "--", "a b.csv", "-t.csv", "o"]
    with pytest.raises(click.BadParameter):
        build_argv([*argv, "--intervals", "perhaps"])
    with pytest.raises(click.UsageError, match=r"no parameter sed\. Choose from .*seed"):
        build_argv([*argv, "--sed", "1"])


def test_without_input_files_tune_uses_the_data_directory_or_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    argv = ["tune"]
    assert build_argv(argv) == ["tune", "--demo", "--"]
    (tmp_path / "data").mkdir()
    for name in ("training", "landmarks", "truth", "testData"):
        (tmp_path / "data" / f"{name}.csv").touch()
    assert build_argv(argv)[1:-1] == [f"--{name}=data/{name}.csv" for name in ("training", "landmarks", "truth")]


@pytest.mark.parametrize(
    ("module", "slow"),
    [
        ("cli", "numpy"),
        ("inference.predict", "mlflow"),
        ("inference.predict", "sklearn"),
        ("inference.score", "matplotlib"),
        ("perturbation.query", "mlflow"),
        ("perturbation.signatures", "matplotlib"),
    ],
)
def test_quick_commands_do_not_import_slow_libraries(module, slow):
    loaded = run_command(sys.executable, "-c", f"import sys, pipelines.{module}; print(*sys.modules)").stdout.split()
    assert slow not in loaded
