"""Model URIs."""

import re
import shlex

import pytest

from pipelines import tracking
from tests.commands import CHECKOUT, run_command
from zoo import InputError

NAME = "example"


@pytest.fixture
def run_ids(store_directory):
    """Register versions 1 to 3, each with a file that holds its version, and return the ids of their runs."""
    run_ids = []
    for version in "123":
        with tracking.start_run("test", {}) as run:
            run.register_model(lambda directory, text=version: (directory / "version").write_text(text), NAME, 1)
        run_ids.append(run.id)
    return run_ids


def read_version(uri):
    with tracking.open_model_directory(uri) as directory:
        return int((directory / "version").read_text())


def test_every_kind_of_uri_resolves(run_ids):
    client = tracking.get_client()
    client.copy_model_version(f"models:/{NAME}/1", "copy")
    with pytest.warns(FutureWarning, match="stages"):
        client.transition_model_version_stage(NAME, "2", "Production")
    client.create_model_version(NAME, f"runs:/{run_ids[0]}/model", run_ids[0])
    expected = {
        f"models:/{NAME}/2": 2,
        f"models:/{NAME}@newest": 3,
        f"models:/{NAME}/Production": 2,
        f"models:/{NAME}/latest": 1,
        "models:/copy/1": 1,
        f"runs:/{run_ids[1]}/model": 2,
    }
    assert {uri: read_version(uri) for uri in expected} == expected
    for uri in (f"models:/{NAME}/9", f"models:/{NAME}@other", "models:/other@newest", "models:/", "runs:/0/model"):
        with pytest.raises(InputError, match="Cannot find the model"):
            read_version(uri)


def test_newest_and_latest_survive_the_deletion_of_a_version(run_ids):
    tracking.get_client().delete_model_version(NAME, "3")
    assert read_version(f"models:/{NAME}/latest") == read_version(f"models:/{NAME}@newest") == 2
    assert int(tracking.get_client().get_model_version_by_alias(NAME, "newest").version) == 2


def test_documented_gc_command_deletes_a_model_and_newest_survives(run_ids, store_directory, monkeypatch):
    tracking.get_client().delete_run(run_ids[2])
    command = re.search(r"^mlflow gc.*", (CHECKOUT / "docs/mlflow.md").read_text(), re.MULTILINE)[0]
    with monkeypatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI")
        run_command(*shlex.split(command), cwd=store_directory)
    assert read_version(f"models:/{NAME}@newest") == 2
    with pytest.raises(InputError, match="do not exist"):
        read_version(f"models:/{NAME}/3")
