"""Input validation must behave the same on the command line and in Python."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from tests.tasks import simulate_task
from zoo import GeneImputer, InputError, score_raw

RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Tables:
    """The inputs of a task, each of shape (n_genes, n_samples)."""

    training: pd.DataFrame
    test: pd.DataFrame
    landmarks: pd.DataFrame | None
    truth: pd.DataFrame | None
    test_targets: pd.DataFrame
    has_names: bool = True
    groups: np.ndarray | None = None

    @classmethod
    def simulate(cls, n_landmarks):
        task = simulate_task(n_landmarks=n_landmarks, n_targets=40, n_training=150, n_calibration=60, n_test=40)
        landmark_ids, target_ids = [f"L{i}" for i in range(n_landmarks)], [f"T{i}" for i in range(40)]
        parts = [
            (np.vstack([task.landmarks, task.targets]), landmark_ids + target_ids, "t"),
            (task.test, landmark_ids, "u"),
            (task.calibration_set.landmarks, landmark_ids, "o"),
            (task.calibration_set.targets, target_ids, "o"),
            (task.test_targets, target_ids, "u"),
        ]
        return cls(*(pd.DataFrame(values, genes).add_prefix(prefix) for values, genes, prefix in parts))


@pytest.fixture(params=["command line", "Python"])
def fit_predict(request, session_store, placeholder_figures, tmp_path, caplog):
    """A function of Tables that returns the prediction and its validation score, or raises InputError."""
    caplog.set_level(logging.WARNING, "genezoo")

    def run_in_python(tables):
        def to_input(table):
            return None if table is None else table.T if tables.has_names else table.T.to_numpy()

        X, y = (to_input(tables.training[rows]) for rows in (slice(-40), slice(-40, None)))
        model = GeneImputer("ridge,knn").fit(
            X, y, to_input(tables.landmarks), to_input(tables.truth), tables.groups, to_input(tables.test)
        )
        return np.asarray(model.predict(to_input(tables.test))).T, model.leaderboard_["score_raw"]["stack"]

    def run_on_command_line(tables):
        from click.testing import CliRunner

        from pipelines.cli import main

        def write_table(role):
            getattr(tables, role).to_csv(tmp_path / f"{role}.csv", header=tables.has_names, index=tables.has_names)
            return tmp_path / f"{role}.csv"

        argv = [
            "run",
            write_table("training"),
            write_table("test"),
            tmp_path / "out.csv",
            "--fresh",
            "--families",
            "ridge,knn",
        ]
        argv += (
            [] if tables.truth is None else ["--landmarks", write_table("landmarks"), "--truth", write_table("truth")]
        )
        if tables.groups is not None:
            np.savetxt(tmp_path / "groups.txt", tables.groups, "group%d")
            argv += ["--groups", tmp_path / "groups.txt"]
        result = CliRunner().invoke(main, map(str, [*argv, "--model", tmp_path / "model"]), catch_exceptions=False)
        if result.exit_code:
            assert not (tmp_path / "out.csv").exists()
            raise InputError(result.output)
        values = pd.read_csv(tmp_path / "out.csv", **{"index_col": 0} if tables.has_names else {"header": None})
        return values.to_numpy(), pd.read_csv(tmp_path / "model/leaderboard.csv", index_col=0)["score_raw"]["stack"]

    return run_in_python if request.param == "Python" else run_on_command_line


def shuffle_values(table, axis):
    """Return the table with its values permuted along `axis` and its labels unchanged."""
    return pd.DataFrame(RNG.permutation(table.to_numpy(), axis=axis), table.index, table.columns)


def add_tissue_effects(tables):
    """Make the calibration samples three tissues of twenty, which differ as three training samples do."""
    tissues = tables.training.iloc[:, :3].sub(tables.training.mean(axis=1), axis=0).to_numpy().repeat(20, axis=1)
    return replace(tables, landmarks=tables.landmarks + tissues[:-40], truth=tables.truth + tissues[-40:])


def shuffle_within_tissues(table):
    return pd.concat([shuffle_values(table.iloc[:, start : start + 20], 1) for start in (0, 20, 40)], axis=1)


def roll_samples(table):
    return pd.DataFrame(np.roll(table, 1, axis=1), table.index, table.columns)


def replace_value(table, row, column, value):
    table = table.copy()
    table.iloc[row, column] = value
    return table


def drop_calibration(tables, **changes):
    return replace(tables, landmarks=None, truth=None, **changes)


WIDE, SMALL = Tables.simulate(100), Tables.simulate(20)
TISSUES = add_tissue_effects(WIDE)
UNLOGGED = 2 ** pd.concat([WIDE.test, WIDE.test_targets])
CENTRED = WIDE.test.sub(WIDE.test.mean(axis=1), axis=0)
INVALID_INPUTS = {
    "truth's samples shuffled": (
        replace(WIDE, truth=shuffle_values(WIDE.truth, 1)),
        "its samples are in another order",
    ),
    "truth's genes shuffled": (replace(WIDE, truth=shuffle_values(WIDE.truth, 0)), "its genes are in another order"),
    "the same, in a small panel": (
        replace(SMALL, truth=shuffle_values(SMALL.truth, 1), has_names=False),
        "is not paired",
    ),
    "truth mixed up within tissues": (
        replace(TISSUES, truth=shuffle_within_tissues(TISSUES.truth)),
        "consecutive samples",
    ),
    "truth off by a column": (
        replace(TISSUES, truth=roll_samples(TISSUES.truth), has_names=False),
        "consecutive samples",
    ),
    "two groups": (replace(WIDE, groups=np.arange(60) % 2), "has 2 group"),
    "training as the offline set": (replace(WIDE, landmarks=WIDE.training[:100], truth=WIDE.training[100:]), "150 of"),
    "no sample pairs": (replace(WIDE, truth=WIDE.truth.add_prefix("rna-")), "No sample .* pairs with"),
    "a target of 9999": (
        drop_calibration(WIDE, training=replace_value(WIDE.training, 105, 7, 9999)),
        "gene T5, sample t7: 9999",
    ),
    "a landmark of 1e6": (
        drop_calibration(SMALL, training=replace_value(SMALL.training, 2, 7, 1e6)),
        r"gene L2, sample t7: 1e\+06",
    ),
    "many targets of 9999": (
        drop_calibration(WIDE, training=replace_value(WIDE.training, 105, slice(None), 9999)),
        "gene T5.*9999",
    ),
    "many of -666": (
        drop_calibration(SMALL, training=replace_value(SMALL.training, slice(2, 5), slice(99), -666)),
        "gene L2.*-666",
    ),
    "some samples unlogged": (drop_calibration(WIDE, training=WIDE.training.join(UNLOGGED)), "sample u0: .* unlogged"),
    "a truth of -666": (replace(WIDE, truth=replace_value(WIDE.truth, 3, 4, -666)), "gene T3, sample o4: -666"),
    "9999 to predict": (drop_calibration(WIDE, test=replace_value(WIDE.test, 3, 4, 9999)), "gene L3, sample u4: 9999"),
    "unlogged, in a small panel": (drop_calibration(SMALL, test=2**SMALL.test), "unlogged intensities"),
    "too many missing values": (
        drop_calibration(SMALL, test=replace_value(SMALL.test, slice(5), 2, np.nan)),
        "sample u2: 5 of the 20",
    ),
    "rows in another order": (
        drop_calibration(WIDE, test=shuffle_values(WIDE.test, 0), has_names=False),
        "genes are in another order",
    ),
    "ids of the wrong genes": (drop_calibration(WIDE, test=shuffle_values(WIDE.test, 0)), "ids match the wrong genes"),
    "offline rows in another order": (replace(WIDE, landmarks=shuffle_values(WIDE.landmarks, 0)), "another order"),
    "Ct values": (drop_calibration(WIDE, test=35 - WIDE.test), "qPCR Ct values"),
    "z-scores": (drop_calibration(WIDE, test=CENTRED), "genezoo expand"),
    "strong z-scores": (drop_calibration(WIDE, test=8 * CENTRED), "genezoo expand"),
    "z-scores past any log": (drop_calibration(WIDE, test=30 * CENTRED.clip(upper=1)), "genezoo expand"),
    "transposed": (drop_calibration(WIDE, test=WIDE.test.T, has_names=False), "transposed"),
    "a missing row": (
        drop_calibration(WIDE, test=WIDE.test.drop("L80"), has_names=False),
        r"lacks a row near row 8\d|has 99 rows",
    ),
}


@pytest.mark.parametrize(("tables", "cause"), INVALID_INPUTS.values(), ids=INVALID_INPUTS)
def test_invalid_input_is_rejected_with_its_cause(fit_predict, tables, cause):
    with pytest.raises(InputError, match=cause):
        fit_predict(tables)


def duplicate_training_samples(tables):
    """Return a training set and three copies of it, one rounded. Only a duplicate can predict its target noise."""
    training = tables.training.iloc[:, :70].copy()
    training.iloc[-40:] += RNG.normal(0, 1, (40, 70)).astype(np.float32)
    return training, pd.concat([training, training.round(1).add_suffix("b"), training.add_suffix("c")], axis=1)


@pytest.mark.parametrize("tables", [WIDE, SMALL], ids=["wide", "small"])
def test_duplicate_training_samples_have_no_effect(fit_predict, tables):
    unique_result, duplicated_result = (
        fit_predict(drop_calibration(tables, training=training)) for training in duplicate_training_samples(tables)
    )
    np.testing.assert_allclose(duplicated_result[0], unique_result[0], atol=1e-3)
    assert duplicated_result[1] == pytest.approx(unique_result[1], abs=1e-4)


def test_calibration_samples_are_removed_from_training(fit_predict, caplog):
    training = pd.concat([WIDE.training, pd.concat([WIDE.landmarks, WIDE.truth]).add_prefix("again-")], axis=1)
    assert fit_predict(replace(WIDE, training=training))[1] == pytest.approx(fit_predict(WIDE)[1], abs=1e-4)
    assert "60 training samples are also offline samples" in caplog.text


@pytest.mark.parametrize("role", ["offline", "training"])
def test_truth_of_test_samples_does_not_leak(fit_predict, role):
    test, truth = WIDE.test.iloc[:, :9].round(1), WIDE.test_targets.iloc[:, :9]
    leaky = {
        "offline": replace(WIDE, landmarks=WIDE.landmarks.join(test), truth=WIDE.truth.join(truth)),
        "training": replace(WIDE, training=WIDE.training.join(pd.concat([test, truth]))),
    }
    np.testing.assert_allclose(fit_predict(leaky[role])[0], fit_predict(WIDE)[0], atol=1e-3)


def test_samples_are_paired_by_name_despite_one_mismatch(fit_predict):
    truth = WIDE.truth.iloc[:, ::-1].rename(columns={"o3": "typo"})
    prediction, reported = fit_predict(replace(WIDE, truth=truth))
    assert min(reported, score_raw(prediction, WIDE.test_targets.to_numpy()).mean()) > 0.8
