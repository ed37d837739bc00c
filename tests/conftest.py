import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_stores(tmp_path_factory):
    """Redirect the MLflow store, cache and state, so that tests never modify the user's."""
    directory = tmp_path_factory.mktemp("stores")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{directory}/mlflow.db")
        patch.setenv("XDG_CACHE_HOME", str(directory / "cache"))
        patch.setenv("XDG_STATE_HOME", str(directory / "state"))
        yield directory


@pytest.fixture(scope="session")
def real_data():
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data directory ../shared/data does not exist")
    return directory


@pytest.fixture(scope="session")
def genezoo():
    """Return a function that runs a command in-process and asserts that it succeeds or, with `fails`, exits cleanly."""
    from click.testing import CliRunner

    from pipelines.cli import main

    def invoke(*argv, fails=False):
        result = CliRunner().invoke(main, [str(argument) for argument in argv], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return invoke
