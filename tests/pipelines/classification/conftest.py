import numpy as np
import pandas as pd
import pytest

from tests.studies import write_study


@pytest.fixture(scope="session")
def write_intensities():
    """A function that writes a simulated study as STEM.csv and STEM_labels.csv, and returns its values and labels.

    The values are unlogged, genes x samples. Genes g0 to g2 are upregulated in the first class, g3 to g5 in the second,
    and so on.
    """

    def write(stem, classes=("normal", "tumour"), class_size=12, effect=2.5, seed=0):
        codes = np.arange(class_size * len(classes)) % len(classes)
        logs = 8 + np.random.default_rng(seed).normal(size=(40, len(codes)))
        logs += effect * (np.arange(40)[:, None] // 3 == codes)
        values = pd.DataFrame(2**logs).round(2).add_prefix("g", axis=0).add_prefix("s", axis=1).rename_axis("id")
        labels = pd.Series(np.array(classes)[codes], values.columns, name="label").rename_axis("sample")
        write_study(stem, values.T, labels)
        return values, labels

    return write


@pytest.fixture(autouse=True)
def temp_working_directory(session_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scheduler():
    """The address of a local Dask cluster. Its worker is a daemon process, like one that `dask worker` starts."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster:
        yield cluster.scheduler_address
