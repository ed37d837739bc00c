import os
import shutil
from zlib import crc32

import pytest
from filelock import FileLock

from pipelines.inference.simulation import Simulation


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """An MLflow database to copy. Creating one takes seconds, so the xdist workers share it."""
    from pipelines import tracking

    base_directory = tmp_path_factory.getbasetemp()
    directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    with FileLock(directory / "empty.lock"), pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{directory}/empty/mlflow.db")
        tracking.get_client()
    return directory / "empty/mlflow.db"


@pytest.fixture
def store_directory(empty_database, tmp_path, monkeypatch):
    """The directory of an MLflow store that no other test shares."""
    (directory := tmp_path / "store").mkdir()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_database, directory)}")
    return directory


@pytest.fixture(scope="session")
def session_store(empty_database, private_stores):
    """Initialise the session's MLflow store by copying, unless a test has already created it."""
    if not (private_stores / "mlflow.db").exists():
        shutil.copy(empty_database, private_stores)


@pytest.fixture
def placeholder_figures(monkeypatch):
    """Skip drawing the figures, which takes most of a small job's time. The reports' tests draw them."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda figure, file, **options: file.write(b"<svg/>"))


@pytest.fixture
def task_directory(request, session_store, placeholder_figures, tmp_path, monkeypatch):
    """A working directory with a simulated task that is unique to the test, and in shifted/ its cross-platform copy."""
    sizes, seed = (60, 50, 200, 60, 40), crc32(request.node.nodeid.encode())
    Simulation(*sizes, seed=seed).write(tmp_path)
    Simulation(*sizes, has_domain_shift=True, seed=seed).write(tmp_path / "shifted")
    monkeypatch.chdir(tmp_path)
    return tmp_path
