"""Profile prediction with the built-in reference, on samples simulated from it and on real plates."""

import numpy as np
import pandas as pd
import pytest

from tests.commands import get_child_runs, get_latest_run
from zoo import GeneImputer, InputError, score_raw
from zoo.data.annotations import make_annotation_frame
from zoo.io.reading import load_matrix
from zoo.io.writing import write_matrix
from zoo.models.reference.model import ReferenceModel

pytestmark = pytest.mark.usefixtures("session_store", "placeholder_figures")
LANDMARKS, TARGETS = slice(0, 150), slice(978, 1178)


@pytest.fixture(scope="module")
def profiles():
    """Simulated profiles (samples x gene symbols) on a platform with different units and a bias for each gene."""
    reference, rng = ReferenceModel.load_builtin(), np.random.default_rng(0)
    model, genes = reference.expression, np.r_[LANDMARKS, TARGETS]
    factors = model.factors.values[:, genes]
    standardised = rng.normal(size=(110, len(factors))) @ factors + rng.normal(0, 0.3, (110, len(genes)))
    values = 0.8 * (model.mean[genes] + model.std[genes] * standardised) + rng.normal(3, 0.5, len(genes))
    return pd.DataFrame(values, [f"s{i}" for i in range(110)], reference.genes["symbol"].iloc[genes].to_numpy())


def test_builtin_predicts_all_other_genes_and_calibration_reduces_error(genezoo, profiles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test, calibration = profiles[:60], profiles[60:]
    for name, table in (
        ("test", test.iloc[:, :150]),
        ("landmarks", calibration.iloc[:, :150]),
        ("truth", calibration.iloc[:, 150:]),
    ):
        table.T.to_csv(f"{name}.csv")
    genezoo("predict", "builtin", "test.csv", "per_sample.gctx")
    genezoo("run", "builtin", "test.csv", "batch.gctx", "--model", "model")
    genezoo("run", "builtin", "test.csv", "paired.gctx", "--landmarks", "landmarks.csv", "--truth", "truth.csv")
    genezoo("predict", "model", "test.csv", "again.gctx")
    np.testing.assert_allclose(load_matrix("again.gctx").read(), load_matrix("batch.gctx").read(), atol=1e-4)
    truth, errors = test.iloc[:, 150:].T, {}
    for name in ("per_sample", "batch", "paired"):
        output = load_matrix(f"{name}.gctx")
        assert output.shape == (200 if name == "paired" else 12_328 - 150, 60)
        assert output.samples["self_check"].astype(float).median() > 0.3
        prediction = pd.DataFrame(output.read(), output.genes["symbol"], output.samples.index).loc[truth.index]
        assert score_raw(prediction, truth).mean() > 0.7
        errors[name] = (prediction - truth).abs().to_numpy().mean()
    assert errors["paired"] < 0.8 * errors["batch"] < 0.8
    from_python = GeneImputer.load("builtin").predict(test.iloc[:, :150])
    np.testing.assert_allclose(from_python.T, load_matrix("per_sample.gctx").read(), atol=1e-4)
    paired = GeneImputer(reference="builtin").fit(
        calibration.iloc[:, :150], calibration.iloc[:, 150:], unlabelled=test.iloc[:, :150]
    )
    np.testing.assert_allclose(paired.predict(test.iloc[:, :150]).T, load_matrix("paired.gctx").read(), atol=1e-3)


def test_reference_is_tuned_as_a_family_with_its_own_run(genezoo, profiles, tmp_path):
    profiles.T.to_csv(tmp_path / "training.csv")
    argv = ("--n-landmarks", 150, "--families", "ridge,reference", "--trials", 1, "--model", tmp_path / "model")
    genezoo("tune", "--training", tmp_path / "training.csv", *argv)
    scores = {
        run.info.run_name: run.data.metrics["validation_score_raw"] for run in get_child_runs(get_latest_run("tune"))
    }
    leaderboard = pd.read_csv(tmp_path / "model/leaderboard.csv", index_col=0)["score_raw"]
    assert scores == pytest.approx({f"{name} 1": leaderboard[name] for name in ("ridge", "reference")})


@pytest.mark.parametrize("command", ["run", "predict"])
def test_missing_row_is_detected_despite_row_names(genezoo, profiles, tmp_path, command):
    (tmp_path / "names.txt").write_text("\n".join(profiles.columns))
    np.savetxt(tmp_path / "test.csv", np.delete(profiles.to_numpy().T[:150], 110, axis=0), delimiter=",")
    argv = command, "builtin", tmp_path / "test.csv", tmp_path / "out.gctx", "--row-names", tmp_path / "names.txt"
    assert "lacks a row near row 1" in genezoo(*argv, fails=True).output


@pytest.mark.parametrize("name", ["test_l1000.gct", "cpc006_a375.gct"])
def test_held_out_landmarks_of_real_plate_have_correct_mean_and_slope(genezoo, real_data, tmp_path, name):
    plate, rng = load_matrix(real_data / "formats" / name), np.random.default_rng(0)
    order = np.argsort(plate.genes["pr_gene_id"].astype(int))
    hidden, visible = order[::6], np.delete(order, slice(None, None, 6))
    values, truth = plate.read(visible), plate.read(hidden)[:, 2:]
    values[:, 0], values[:, 1] = rng.permutation(values[:, 0]), rng.normal(8, 2, len(values))
    write_matrix(tmp_path / "plate.gctx", [values], values.shape, plate.genes.iloc[visible], plate.samples)
    genezoo("run", "builtin", tmp_path / "plate.gctx", tmp_path / "out.gctx", "--novelty", tmp_path / "wells.csv")
    output, outliers = load_matrix(tmp_path / "out.gctx"), pd.read_csv(tmp_path / "wells.csv")["outlier"]
    inferred = output.read(output.genes.index.get_indexer(plate.genes["pr_gene_id"].iloc[hidden]))[:, 2:]
    assert outliers[:2].all()
    assert outliers.mean() < 0.05
    assert abs(np.median(inferred) - np.median(truth)) < 0.5
    inferred, truth = (matrix - np.median(matrix, axis=1, keepdims=True) for matrix in (inferred, truth))
    assert 0.8 < (inferred * truth).sum() / (inferred**2).sum() < 1.25


def test_published_weights_reject_invalid_expression(tmp_path):
    reference = ReferenceModel.load_builtin()
    genes, plate = reference.genes.index[:978][::-1], reference.expression.mean[None, :978][:, ::-1]
    weights = np.hstack([np.ones((2, 1)), np.full((2, 978), 1 / 978)])
    write_matrix(
        tmp_path / "ols.gctx",
        [weights],
        weights.shape,
        make_annotation_frame(["a", "b"]),
        make_annotation_frame(["OFFSET", *genes]),
    )
    model = GeneImputer.load(tmp_path / "ols.gctx")
    np.testing.assert_allclose(model.predict(pd.DataFrame(plate, columns=genes)), 1 + plate.mean(), rtol=1e-5)
    with pytest.raises(InputError, match="Ct values"):
        model.predict(pd.DataFrame(30 - plate, columns=genes))
