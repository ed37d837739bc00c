import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.tasks import simulate_task
from zoo import GeneImputer, InputError, score_raw
from zoo.data.frames import to_matrix
from zoo.io import gene_major
from zoo.models.ridge import Ridge

TASK = simulate_task()


def make_frame(values, prefix):
    genes, samples = ([f"{name}{i}" for i in range(n)] for name, n in zip((prefix, "s"), values.shape, strict=True))
    return pd.DataFrame(values.T, samples, genes)


X, Y, TEST = make_frame(TASK.landmarks, "L"), make_frame(TASK.targets, "T"), make_frame(TASK.test, "L")


@pytest.fixture(scope="module")
def model():
    return GeneImputer("ridge,knn").fit(X, Y)


@parametrize_with_checks([GeneImputer()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_data_frames_are_matched_by_name_and_keep_their_names(model):
    prediction = model.predict(TEST)
    assert (list(prediction.index), list(prediction.columns)) == (list(TEST.index), list(Y.columns))
    assert score_raw(prediction.to_numpy().T, TASK.test_targets).mean() > 0.8
    pd.testing.assert_frame_equal(model.predict(TEST.iloc[:, ::-1].rename(columns=str.lower).assign(x=1)), prediction)
    np.testing.assert_array_equal(model.predict(TEST.to_numpy()), prediction)
    assert list(model.gene_table_.index) == list(Y.columns)
    assert {"stack", "ridge", "knn"} < set(model.leaderboard_.index)


def test_targets_in_another_sample_order_are_paired_by_name(model):
    pd.testing.assert_frame_equal(GeneImputer("ridge,knn").fit(X, Y.iloc[::-1]).predict(TEST), model.predict(TEST))


def test_absent_landmark_is_inferred(model):
    assert 0 < (model.predict(TEST.drop(columns="L3")) - model.predict(TEST)).abs().to_numpy().mean() < 0.05


def test_save_and_load(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = GeneImputer.load(tmp_path / "model")
    for actual, expected in zip(loaded.predict_interval(TEST), model.predict_interval(TEST), strict=True):
        pd.testing.assert_frame_equal(actual, expected)
    pd.testing.assert_frame_equal(loaded.novelty(TEST), model.novelty(TEST))


def test_calibration_set_from_another_platform():
    task, same = simulate_task(n_landmarks=100, has_domain_shift=True), simulate_task(n_landmarks=100).test.T
    calibration = {
        "landmarks": make_frame(task.calibration_set.landmarks, "L"),
        "truth": make_frame(task.calibration_set.targets, "T").iloc[::-1, ::-1],
    }
    model = GeneImputer("ridge").fit(
        make_frame(task.landmarks, "L"), make_frame(task.targets, "T"), **calibration, groups=np.arange(120) // 10
    )
    assert np.abs(model.predict(task.test.T) - task.test_targets.T).mean() < 0.9
    with pytest.raises(InputError, match="not from the platform"):
        model.predict(same)
    assert model.set_params(any_platform=True).predict(same).shape == (150, 80)


def test_invalid_input_raises_input_error(model):
    unnamed = GeneImputer("ridge").fit(X.to_numpy(), Y.to_numpy())
    for call, pattern in [
        (lambda: model.predict(TEST.T), "none of the genes.*transpose it"),
        (lambda: model.predict(2**TEST), "unlogged"),
        (lambda: unnamed.predict(TEST), "names its genes"),
        (lambda: GeneImputer().fit(X, X.join(Y)), "cannot also be a target"),
        (lambda: GeneImputer().fit(X, Y, landmarks=X), "both"),
        (lambda: GeneImputer(stack="best").fit(X, Y), "`stack=` is 'best'"),
        (lambda: GeneImputer(params={"ridge": 3}).fit(X, Y), "a dictionary for each family"),
        (lambda: GeneImputer(trials=-1).fit(X, Y), "`trials=` is -1"),
        (lambda: model.predict(TASK.test[:, 0]), "Reshape your data"),
        (lambda: GeneImputer.load("builtin").save("nowhere"), "Call `fit`"),
    ]:
        with pytest.raises(InputError, match=pattern):
            call()


def test_one_differing_sample_name_does_not_pair_by_position(model):
    fitted = GeneImputer("ridge,knn").fit(X, Y.iloc[::-1].rename(index={"s3": "typo"}))
    assert (fitted.predict(TEST) - model.predict(TEST)).abs().to_numpy().mean() < 0.05


def test_range_index_pairs_by_value(model):
    numbered, targets = X.reset_index(drop=True), Y.reset_index(drop=True)
    fitted = GeneImputer("ridge,knn").fit(numbered, targets.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(fitted.predict(TEST), model.predict(TEST))
    with pytest.raises(InputError, match="numbered differently"):
        GeneImputer("ridge").fit(numbered, targets.set_axis(targets.index + 7))
    with pytest.raises(InputError, match="numbered differently"):
        GeneImputer("ridge").fit(numbered, targets[::-1].rename(index={3: "typo"}))


def test_counts_of_few_targets_are_not_normalised_by_their_own_depth():
    depths = np.resize([1, 10], (len(X), 1))
    counts, target_counts = np.rint(2**X * depths), np.rint(2 ** Y[["T0"]] * depths)
    fitted = GeneImputer("ridge", log="training").fit(counts, target_counts[::-1])
    assert np.corrcoef(fitted.predict(TEST)["T0"], TASK.test_targets[0])[0, 1] > 0.5


def test_sparse_anndata_matches_data_frames(model):
    anndata = pytest.importorskip("anndata")

    def to_anndata(table):
        return anndata.AnnData(csr_array(table.to_numpy()), table[[]], table.T[[]])

    prediction = (
        GeneImputer("ridge,knn").fit(to_anndata(X), to_anndata(Y[::-1])).predict(to_anndata(TEST.iloc[:, ::-1]))
    )
    np.testing.assert_allclose(prediction.loc[TEST.index, Y.columns], model.predict(TEST), atol=1e-5)


def test_gene_table_translates_the_names(model):
    table = pd.DataFrame({"symbol": X.columns, "entrez_id": np.arange(60) + 900_001})
    fitted = GeneImputer("ridge,knn", genes=table).fit(X, Y)
    np.testing.assert_array_equal(fitted.predict(TEST.set_axis(table["entrez_id"], axis=1)), model.predict(TEST))


def test_redefined_family_does_not_change_an_earlier_model():
    def make_family(offset):
        class OffsetRidge(Ridge):
            name = "offset_ridge"

            def predict(self, state, landmarks):
                return super().predict(state, landmarks) + offset

        return OffsetRidge

    first = GeneImputer([make_family(0)]).fit(X, Y)
    before = first.predict(TEST)
    assert (GeneImputer([make_family(3)]).fit(X, Y).predict(TEST) - before).to_numpy().mean() == pytest.approx(
        3, abs=0.01
    )
    pd.testing.assert_frame_equal(first.predict(TEST), before)


def test_parameters_and_tuning_need_no_mlflow():
    fixed = GeneImputer("knn", params={"knn": {"neighbours": 150}}).fit(X, Y)
    assert fixed.ensemble_.metadata.params["knn"]["neighbours"] == 150
    tuned = GeneImputer("knn", trials=5).fit(X, Y)
    assert tuned.leaderboard_["score_raw"]["knn"] == pytest.approx(tuned.trials_["score_raw"].max())
    assert tuned.trials_["score_raw"].max() > fixed.leaderboard_["score_raw"]["knn"]
    for params, pattern in (({"knn": {"k": 3}}, "no parameter 'k'"), ({"mlp": {}}, "not among the families")):
        with pytest.raises(InputError, match=pattern):
            GeneImputer("knn", params=params).fit(X, Y)


def test_frozen_model_transforms_for_a_classifier(model):
    labels = np.where(TASK.test_targets[0] > np.median(TASK.test_targets[0]), "high", "low")
    assert list(model.transform(TEST).columns) == [*X.columns, *Y.columns] == list(model.get_feature_names_out())
    pipeline = make_pipeline(FrozenEstimator(model), LogisticRegression(max_iter=1000)).fit(TEST[:100], labels[:100])
    assert pipeline.score(TEST[100:], labels[100:]) > 0.65
    assert model.ensemble_.n_targets == 80
    with pytest.raises(InputError, match="FrozenEstimator"):
        make_pipeline(model, LogisticRegression()).fit(TEST, labels == "high")


def test_fit_transform_refits_a_fitted_model():
    target = Y["T0"]
    transformed = GeneImputer("ridge").fit(X, Y).fit_transform(X, target)
    pd.testing.assert_frame_equal(transformed, GeneImputer("ridge").fit_transform(X, target))
    assert transformed.shape == (len(X), X.shape[1] + 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prediction_has_the_input_dtype(model, dtype):
    assert (
        set(model.predict(TEST.astype(dtype)).dtypes)
        == {model.predict(TEST.to_numpy(dtype)).dtype}
        == {np.dtype(dtype)}
    )


def test_large_sample_major_arrays_are_fitted_without_a_copy_and_give_the_same_model(monkeypatch):
    landmarks, targets = (np.ascontiguousarray(table) for table in (X, Y))
    expected = GeneImputer("ridge").fit(landmarks, targets).predict(TASK.test.T)
    monkeypatch.setattr(gene_major, "MAX_COPIED_VALUE_COUNT", 0)
    monkeypatch.setattr(gene_major, "BLOCK_ROW_COUNT", 7)
    store = gene_major.to_gene_major(to_matrix(targets, "y")).store
    assert np.shares_memory(store.values, targets)
    np.testing.assert_array_equal(store.read(np.array([79, 3, 20]), slice(0, len(Y))), targets.T[[79, 3, 20]])
    np.testing.assert_array_equal(GeneImputer("ridge").fit(landmarks, targets).predict(TASK.test.T), expected)
