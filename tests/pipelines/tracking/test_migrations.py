"""MLflow stores that earlier releases wrote.

tests/saved/store-v1 has two tuning runs of format 1: one headerless, one with Entrez ids. tests/saved/store-v2 has a
tuning run of format 2 with a calibration set from another platform, and a prediction run.
"""

import json
import shutil
import sqlite3
from contextlib import closing

import mlflow
import numpy as np
import pandas as pd
import pytest

from pipelines import tracking
from tests.commands import CHECKOUT, get_latest_run

STORE_V1 = CHECKOUT / "tests/saved/store-v1"
STORE_V2 = CHECKOUT / "tests/saved/store-v2"
TEST, EXPECTED = (pd.read_csv(STORE_V1 / f"{name}.csv", index_col=0).T for name in ("testData", "expected"))
pytestmark = pytest.mark.usefixtures("placeholder_figures")
HEADERLESS_URI, NAMED_URI = "models:/genezoo-ensemble/1", "models:/genezoo-ensemble@newest"


def restore_store(store_directory, original_directory, saved_store=STORE_V1):
    """Insert the saved rows into a database of the installed MLflow, as after `mlflow db upgrade`."""
    rows = json.loads((saved_store / "tables.json").read_text().replace("CHECKOUT", str(original_directory)))
    with closing(sqlite3.connect(store_directory / "mlflow.db")) as connection, connection:
        for table, records in rows.items():
            columns, placeholders = ", ".join(records[0]), ", ".join(f":{column}" for column in records[0])
            connection.executemany(f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({placeholders})", records)
    for model in (saved_store / "runs").iterdir():
        shutil.copytree(
            model,
            store_directory / "mlruns/0" / model.name / ("artifacts/model" if saved_store == STORE_V1 else "artifacts"),
        )


@pytest.mark.parametrize("saved_store", [STORE_V1, STORE_V2], ids=["v1", "v2"])
@pytest.mark.parametrize("original_directory", ["store", "before the move"])
def test_stored_tuning_run_is_selected_and_predicts_the_same(genezoo, store_directory, original_directory, saved_store):
    restore_store(store_directory, store_directory.with_name(original_directory), saved_store)
    test, expected = (pd.read_csv(saved_store / f"{name}.csv", index_col=0).T for name in ("testData", "expected"))
    genezoo(
        "run",
        saved_store / "training.csv",
        saved_store / "testData.csv",
        store_directory / "run.csv",
        "--families",
        "ridge",
    )
    assert get_latest_run("run").data.tags["genezoo.tune"] == get_latest_run("tune").info.run_id
    genezoo("predict", NAMED_URI, saved_store / "testData.csv", store_directory / "predict.csv")
    for name in ("run.csv", "predict.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(store_directory / name, index_col=0).T, expected, atol=1e-3)
    np.testing.assert_allclose(mlflow.pyfunc.load_model(NAMED_URI).predict(test), expected, atol=1e-3)
    assert not store_directory.with_name("before the move").exists()


def test_format_2_calibration_set_is_reused_for_other_families(genezoo, store_directory):
    restore_store(store_directory, store_directory, STORE_V2)
    genezoo(
        "run",
        STORE_V2 / "training.csv",
        STORE_V2 / "testData.csv",
        store_directory / "run.csv",
        "--families",
        "ridge,knn",
    )
    assert get_latest_run("run").data.tags["genezoo.tune"] == get_latest_run("tune").info.run_id
    predicted, expected = (
        pd.read_csv(path, index_col=0) for path in (store_directory / "run.csv", STORE_V2 / "expected.csv")
    )
    np.testing.assert_allclose(predicted.mean(axis=1), expected.mean(axis=1), atol=0.3)


def test_format_1_models_load_as_pyfunc_without_migration(store_directory):
    restore_store(store_directory, store_directory)
    named, headerless = (mlflow.pyfunc.load_model(uri) for uri in (NAMED_URI, HEADERLESS_URI))
    np.testing.assert_allclose(named.predict(TEST.rename(columns=str)), EXPECTED, atol=1e-3)
    np.testing.assert_allclose(headerless.predict(TEST.to_numpy()), EXPECTED, atol=1e-3)


def test_migrated_format_1_models_accept_float32_and_integer_ids(store_directory):
    restore_store(store_directory, store_directory)
    tracking.get_client()
    for uri, samples in [
        (NAMED_URI, TEST.iloc[:, ::-1]),
        (HEADERLESS_URI, TEST.to_numpy(np.float32)),
        (HEADERLESS_URI, TEST),
    ]:
        np.testing.assert_allclose(mlflow.pyfunc.load_model(uri).predict(samples), EXPECTED, atol=1e-3)


def test_new_version_is_added_to_format_1_registry(genezoo, store_directory):
    restore_store(store_directory, store_directory)
    genezoo("tune", "--training", STORE_V1 / "training.csv", "--n-landmarks", 24, "--families", "ridge", "--trials", 1)
    model = mlflow.pyfunc.load_model("models:/genezoo-ensemble/3")
    expected = model.predict(TEST.rename(columns=str))
    for samples in [
        TEST.iloc[:, ::-1].assign(note="text"),
        TEST.astype(np.float32),
        TEST.to_numpy(np.float32),
        TEST.to_dict("list"),
        TEST.to_dict("records"),
    ]:
        np.testing.assert_allclose(model.predict(samples), expected, atol=1e-4)
