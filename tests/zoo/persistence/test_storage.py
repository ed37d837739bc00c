import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from tests.saved_models import SAVED_DIRECTORY, edit_manifest
from zoo import InputError
from zoo.io.atomic import check_output, check_output_directory
from zoo.persistence.storage import read_document, write_document


@pytest.fixture
def directory(tmp_path):
    write_document(tmp_path / "model", "example", {"values": np.arange(50.0), "name": "a"}, {"report.html": b"old"})
    return tmp_path / "model"


def read_example(directory):
    return read_document(directory, "example")[0]


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("corrupt_array", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\1"), "checksum"),
        (lambda path: np.save(path, np.array([{}]), allow_pickle=True), "corrupt"),
        (lambda path: shutil.rmtree(path.parent), "missing"),
    ],
)
def test_corrupt_array_is_rejected(directory, corrupt_array, cause):
    corrupt_array(next((directory / "arrays").iterdir()))
    with pytest.raises(InputError, match=cause):
        read_example(directory)


@pytest.mark.parametrize("text", ["{", "[]"])
def test_unparsable_manifest_is_rejected(directory, text):
    (directory / "model.json").write_text(text)
    with pytest.raises(InputError, match="cannot be parsed"):
        read_example(directory)


@pytest.mark.parametrize(
    ("modify", "cause"),
    [
        (lambda stored: stored["content"].update(name="b"), "checksum"),
        (lambda stored: stored.update(genezoo_format=99), "newer genezoo"),
        (lambda stored: stored.pop("kind"), "lacks a valid 'kind'"),
        (lambda stored: stored.update(kind="other"), "a saved other, not a saved example"),
        (lambda stored: stored.update(extras=None), "lacks a valid 'extras'"),
        (lambda stored: stored["extras"].append("../a"), "invalid file name"),
        (lambda stored: stored["content"].update(a={"$array": "../../a"}), "invalid file name"),
    ],
)
def test_invalid_manifest_is_rejected(directory, modify, cause):
    with edit_manifest(directory) as stored:
        modify(stored)
    with pytest.raises(InputError, match=cause):
        read_example(directory)


def test_overwrite_removes_only_files_of_previous_model(directory, caplog):
    user_files = {"notes.txt", "arrays/user.npy", "plots/a.png", "genes.csv"}
    (directory / "plots").mkdir()
    for name in user_files:
        (directory / name).write_text("user data")
    with edit_manifest(directory) as stored:
        stored["extras"].append("notes.txt")
    write_document(directory, "example", {"name": "b"}, {"genes.csv": b"new", "panel.csv": b"new"})
    assert read_example(directory) == {"name": "b"}
    assert list_files(directory) == user_files | {"model.json", "panel.csv"}
    assert {(directory / name).read_text() for name in user_files} == {"user data"}
    assert "genes.csv" in caplog.text


def test_overwrite_removes_all_files_of_format_1_model(tmp_path):
    directory = shutil.copytree(SAVED_DIRECTORY / "ensemble-v1", tmp_path / "model")
    (directory / "notes.txt").write_text("user data")
    with edit_manifest(directory) as stored:
        stored["extras"].append("notes.txt")
    write_document(directory, "example", {})
    assert list_files(directory) == {"model.json", "notes.txt"}


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_interrupted_write_leaves_valid_model_and_user_files(directory, monkeypatch, error):
    (directory / "notes.txt").write_text("user data")
    observed_names = set()
    for failing_step in range(10):
        steps = count()

        def move_file(source, destination, failing_step=failing_step, steps=steps, replace=os.replace):
            assert (directory / "notes.txt").read_text() == "user data"
            observed_names.add(read_example(directory)["name"])
            if next(steps) == failing_step:
                raise error
            replace(source, destination)

        with monkeypatch.context() as patch, suppress(KeyboardInterrupt, InputError):
            patch.setattr(os, "rename", move_file)
            patch.setattr(os, "replace", move_file)
            write_document(directory, "example", {"values": np.ones(3), "name": "b"}, {"report.html": b"new"})
            break
    assert observed_names == {"a", "b"}
    assert (directory / "notes.txt").exists()


def test_unserialisable_document_leaves_previous_model(directory):
    expected_files = list_files(directory.parent)
    with pytest.raises(TypeError):
        write_document(directory, "example", {"values": np.ones(3), "code": print})
    assert list_files(directory.parent) == expected_files
    assert read_example(directory)["name"] == "a"


def test_model_can_be_saved_in_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "ab":
        write_document(Path(), "example", {"name": name})
        assert read_example(Path())["name"] == name


def test_directory_with_unrelated_files_is_rejected(tmp_path):
    (tmp_path / "thesis.txt").write_text("user data")
    with pytest.raises(InputError, match="not a genezoo model"):
        write_document(tmp_path, "example", {})


def test_other_outputs_cannot_overwrite_model_files(directory):
    with pytest.raises(InputError, match="is a file of the model"):
        check_output_directory(directory, ["standings.csv", "report.html"], [])
    with pytest.raises(InputError, match="is a file of the model"):
        check_output(next((directory / "arrays").iterdir()))
