"""Tests how compile.sh selects an interpreter and when it rebuilds .venv, with stub programs that install nothing."""

import os
import shutil
import subprocess

import pytest

from tests.commands import CHECKOUT

REQUIRED_VERSION = (CHECKOUT / ".python-version").read_text().strip()
SYSTEM_TOOLS = ("bash", "cat", "cksum", "cp", "dirname", "env", "mkdir", "realpath", "rm", "tee")
PYTHON_STUB = """#!/usr/bin/env bash
case "$*" in
    *version_info*) [[ "$3" == {version} ]] ;;
    *_base_executable*) echo "$0" ;;
    "-m venv .venv") mkdir -p .venv/bin .venv/lib/python{version}/site-packages; cp "$0" .venv/bin/python ;;
    "-m pip install"*) cp "$0" .venv/bin/genezoo; echo installed ;;
esac
"""
MANAGER_STUBS = {
    "uv": '[[ "$2" == install ]] || echo {python}',
    "micromamba": 'mkdir -p "$5/bin"; cp {python} "$5/bin/python"',
    "conda": 'mkdir -p "$5/bin"; cp {python} "$5/bin/python"',
}


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.fixture
def checkout(tmp_path):
    """A copy of the installation files. Beside it, bin/ is the whole PATH, and its python3 is of another version."""
    (tmp_path / "bin").mkdir()
    for name in SYSTEM_TOOLS:
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    write_program(tmp_path / "bin/python3", PYTHON_STUB.format(version="3.99"))
    (tmp_path / "checkout").mkdir()
    for name in ("compile.sh", ".python-version", "pyproject.toml"):
        shutil.copy(CHECKOUT / name, tmp_path / "checkout")
    return tmp_path / "checkout"


def run_compile(checkout):
    environment = {"PATH": os.fspath(checkout.parent / "bin")}
    return subprocess.run([checkout / "compile.sh", "--if-needed"], env=environment, capture_output=True, text=True)


def assert_installs(checkout):
    result = run_compile(checkout)
    assert (result.returncode, "installed" in result.stderr.splitlines()) == (0, True), result.stderr
    assert f"== {REQUIRED_VERSION} ]]" in (checkout / ".venv/bin/python").read_text()
    assert run_compile(checkout).stderr == ""


def test_without_the_required_python_one_sentence_says_what_to_install(checkout):
    result = run_compile(checkout)
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert f"Python {REQUIRED_VERSION}" in result.stderr
    assert not (checkout / ".venv").exists()


@pytest.mark.parametrize("manager", MANAGER_STUBS)
def test_a_package_manager_provides_the_required_python(checkout, manager):
    python = write_program(checkout.parent / "downloaded", PYTHON_STUB.format(version=REQUIRED_VERSION))
    write_program(
        checkout.parent / "bin" / manager, "#!/usr/bin/env bash\n" + MANAGER_STUBS[manager].format(python=python)
    )
    assert_installs(checkout)


@pytest.mark.parametrize("defect", ["other version", "no interpreter", "moved"])
def test_an_invalid_venv_is_rebuilt(checkout, defect):
    write_program(checkout.parent / f"bin/python{REQUIRED_VERSION}", PYTHON_STUB.format(version=REQUIRED_VERSION))
    assert_installs(checkout)
    (checkout / ".venv/stale").touch()
    match defect:
        case "other version":
            write_program(checkout / ".venv/bin/python", PYTHON_STUB.format(version="3.99"))
        case "no interpreter":
            (checkout / ".venv/bin/python").unlink()
        case "moved":
            checkout = checkout.rename(checkout.with_name("moved checkout"))
    assert_installs(checkout)
    assert not (checkout / ".venv/stale").exists()
