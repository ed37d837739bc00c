import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.miniature import HOLDOUT_COUNT, PAIRED_COUNT, SHARED_LANDMARK_COUNT, TARGET_COUNT, write_gse92743
from zoo.errors import InputError
from zoo.genes.matching import make_gene_frame
from zoo.io import cache
from zoo.io.reading import load_matrix
from zoo.io.writing import write_matrix
from zoo.validation.landmark_reader import FeatureSchema
from zoo.validation.read_options import ReadOptions
from zoo.validation.scale import Scale, estimate_depth
from zoo.validation.task import TaskInputs, read_task

GENES = [f"G{i}x" for i in range(30)]
K = 20  # the first K genes are landmarks


def simulate_table(prefix, sample_count, seed):
    values = np.random.default_rng(seed).normal(8, 2, (len(GENES), sample_count)).astype(np.float32)
    return pd.DataFrame(values, GENES, [f"{prefix}{i}" for i in range(sample_count)])


TRAINING, TEST, CALIBRATION = simulate_table("t", 400, 0), simulate_table("u", 4, 1), simulate_table("o", 6, 2)
TABLES = {"training": TRAINING, "test": TEST[:K], "landmarks": CALIBRATION[:K], "truth": CALIBRATION[K:]}


@pytest.fixture
def make_task(write_csv):
    def read_tables(named=True, headerless=(), read_options=None, n_landmarks=None, **overrides):
        tables = {role: table for role, table in (TABLES | overrides).items() if table is not None}
        paths = {role: write_csv(role, table, named and role not in headerless) for role, table in tables.items()}
        return read_task(TaskInputs(**paths, read_options=read_options or ReadOptions(), n_landmarks=n_landmarks))

    return read_tables


def open_landmarks(path, genes, count, read_options):
    return FeatureSchema("the model", genes, count, Scale.LOG).create_reader(
        read_options.open(path, "landmarks", genes), read_options
    )


def read_targets(task):
    return np.vstack([block for _, block in task.training.iter_target_blocks()])


def assert_expected_task(task):
    np.testing.assert_allclose(task.training.landmarks, TRAINING[:K], atol=1e-5)
    np.testing.assert_allclose(read_targets(task), TRAINING[K:], atol=1e-5)
    np.testing.assert_allclose(task.test.read(slice(1, 3)), TEST.iloc[:K, 1:3], atol=1e-5)
    np.testing.assert_allclose(task.calibration_set.landmarks, CALIBRATION[:K], atol=1e-5)
    np.testing.assert_allclose(task.calibration_set.targets, CALIBRATION[K:], atol=1e-5)


def set_values(table, row, column, value=np.nan):
    table = table.copy()
    table.iloc[row, column] = value
    return table


def test_headerless_files_are_matched_by_position(make_task):
    task = make_task(named=False, groups="a\na\nb\nb\nc\nc\n", ref_scores="0.5\n" * 10)
    assert_expected_task(task)
    assert (task.landmark_genes, task.target_genes, task.test.samples) == (None, None, None)
    assert ("".join(task.calibration_set.groups), task.calibration_set.baseline_scores.tolist()) == (
        "aabbcc",
        [0.5] * 10,
    )


def test_named_files_are_matched_in_any_order_case_and_orientation(make_task):
    scores = "gene,score_raw\n" + "".join(f"{gene},0.{i}\n" for i, gene in reversed(list(enumerate(GENES[K:]))))
    task = make_task(
        test=TEST[:K][::-1].rename(index=str.lower),
        landmarks=CALIBRATION[::-1].T,
        truth=CALIBRATION.iloc[::-1, ::-1].rename(columns=str.upper),
        ref_scores=scores,
    )
    assert_expected_task(task)
    assert (list(task.landmark_genes.index), list(task.target_genes.index)) == (GENES[:K], GENES[K:])
    np.testing.assert_allclose(task.calibration_set.baseline_scores, np.arange(10) / 10)
    assert task.digest == make_task().digest
    assert_expected_task(make_task(training=TRAINING.T))


def add_flags(table, column_name="pr_is_lmark", count=K):
    return pd.concat(
        [pd.Series((np.arange(len(table)) < count).astype(int), table.index, name=column_name), table], axis=1
    )


def test_flags_select_landmarks_and_exclude_inferred_rows(make_task, write_csv):
    table = write_csv("genes", add_flags(TRAINING[[]], "is_landmark").rename_axis("symbol"))
    assert_expected_task(make_task(test=TEST, read_options=ReadOptions(genes=table)))
    assert_expected_task(make_task(test=add_flags(TEST)))
    assert_expected_task(make_task(test=TEST, training=add_flags(TRAINING)))
    inferred = open_landmarks(
        write_csv("plate", add_flags(TEST, count=K - 1)), make_gene_frame(GENES[:K]), K, ReadOptions()
    )
    assert np.isnan(inferred.read()).all(axis=1).tolist() == [False] * (K - 1) + [True]


def test_landmarks_default_to_calibration_set_or_leading_rows(make_task):
    assert make_task(test=None).digest == make_task().digest
    training_only = {"test": None, "landmarks": None, "truth": None}
    assert (
        make_task(**training_only, n_landmarks=K).digest
        == make_task().digest
        != make_task(**training_only, n_landmarks=K - 1).digest
    )
    assert make_task(training=set_values(TRAINING, 25, 3, 1.0)).digest != make_task().digest
    with pytest.raises(InputError, match="n_landmarks="):
        make_task(**training_only)


def test_row_names_match_headerless_files_to_named_files(make_task, write_csv):
    read_options = ReadOptions(row_names=write_csv("names", "gene\n" + "\n".join(GENES)))
    assert_expected_task(
        make_task(headerless=["training", "landmarks", "truth"], test=TEST[:K][::-1], read_options=read_options)
    )
    with pytest.raises(InputError, match=r"names 30 genes, but .*truth\.csv has 9 rows"):
        make_task(named=False, truth=CALIBRATION[K:-1], read_options=read_options)


def test_title_line_in_row_names_does_not_shift_genes(write_csv):
    plate, landmarks = write_csv("plate", TEST[:K], named=False), make_gene_frame(GENES[:K])
    numbered = ReadOptions(row_names=write_csv("numbered", pd.DataFrame({"x": GENES})))
    np.testing.assert_array_equal(open_landmarks(plate, landmarks, K, numbered).read(), TEST[:K])
    with pytest.raises(InputError, match="begins with 'My genes'"):
        open_landmarks(plate, landmarks, K, ReadOptions(row_names=write_csv("titled", "\n".join(["My genes", *GENES]))))


def test_shallow_counts_are_rejected_unless_log_transformed(make_task):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(0.8, (K, 10)), GENES[:K]).add_prefix("cell")
    with pytest.raises(InputError, match="raw counts"):
        make_task(test=counts)
    logged = make_task(test=counts, landmarks=None, truth=None, read_options=ReadOptions(log=("landmarks",)))
    depths = estimate_depth(2 ** logged.test.read() - 1)
    np.testing.assert_allclose(depths, np.median(estimate_depth(2 ** TRAINING[:K].to_numpy() - 1)), rtol=0.05)
    np.testing.assert_allclose(
        (2 ** logged.test.read() - 1) / depths, counts / estimate_depth(counts.to_numpy()), rtol=1e-3
    )


def test_unpaired_samples_are_dropped_and_counted(make_task, write_csv, caplog):
    truth = CALIBRATION[K:].add_prefix("rna-")
    pairs = write_csv("pairs", "rna,l1000\nrna-o4,o4\nrna-o1,o1\nrna-o9,o2\n")
    calibration_set = make_task(
        truth=truth, read_options=ReadOptions(pairs=pairs), groups="o1,a\no4,b\n"
    ).calibration_set
    np.testing.assert_array_equal(
        np.vstack([calibration_set.landmarks, calibration_set.targets]), CALIBRATION[["o1", "o4"]]
    )
    assert calibration_set.groups.tolist() == ["a", "b"]
    assert "Paired 2 samples. Dropped 4" in caplog.text


def test_pairs_table_is_ignored_if_files_share_sample_ids(make_task, write_csv):
    pairs = write_csv("pairs", "tissue,rna,l1000\n" + "".join(f"lung,o{i},well{i}\n" for i in range(6)))
    assert_expected_task(make_task(truth=CALIBRATION.iloc[K:, ::-1], read_options=ReadOptions(pairs=pairs)))


def test_training_counts_are_normalised_for_depth(make_task):
    depths = np.resize([10, 10, 10, 40], 400)
    task = make_task(training=np.rint((2**TRAINING - 1) * depths), read_options=ReadOptions(log=("training",)))
    assert abs(read_targets(task)[:, depths == 40].mean() - read_targets(task)[:, depths == 10].mean()) < 0.3


def test_missing_values_stay_nan_in_test_landmarks_and_are_imputed_elsewhere(make_task, caplog):
    task = make_task(
        training=add_flags(set_values(set_values(TRAINING, 25, 0), 29, slice(None))),
        test=set_values(TEST[1:K], 2, 1),
        truth=set_values(CALIBRATION[K:], 0, 0).drop("G22x"),
    )
    assert np.argwhere(np.isnan(task.test.read())).tolist() == [[0, 0], [0, 1], [0, 2], [0, 3], [3, 1]]
    assert set(GENES[K:]) - set(task.target_genes.index) == {"G22x", "G29x"}
    assert read_targets(task)[4, 0] == pytest.approx(TRAINING.iloc[25, 1:].mean())
    assert task.calibration_set.targets[0, 0] == pytest.approx(CALIBRATION.iloc[K, 1:].mean())
    for expected in ("no values (G29x)", "lacks 1 target (G22x)", "imputed 1 missing"):
        assert expected in caplog.text


def test_gene_without_test_values_is_not_a_landmark(make_task):
    task = make_task(test=set_values(TEST[:K], slice(5), slice(None)), landmarks=None, truth=None)
    assert list(task.landmark_genes.index) == GENES[5:K]


def test_log_option_transforms_the_listed_roles(make_task):
    unlogged = {role: 2**table - 1 for role, table in TABLES.items()}
    assert_expected_task(make_task(**unlogged, read_options=ReadOptions(log=("training", "landmarks", "truth"))))


def test_constant_genes_and_one_test_sample_are_read(make_task):
    task = make_task(named=False, training=set_values(TRAINING, 29, slice(None), 0.0), test=TEST.iloc[:K, :1])
    assert (task.test.read().shape, read_targets(task)[-1].any()) == ((K, 1), False)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training": TEST[:K], "test": TRAINING}, "(?i)check the order of the arguments"),
        ({"training": TEST[:K], "test": TRAINING, "named": False}, "(?i)check the order of the arguments"),
        ({"training": TRAINING[["t0"]]}, "has 1 sample"),
        ({"headerless": ["test"]}, r"training\.csv names its genes and .*test\.csv does not.*row_names="),
        ({"headerless": ["truth"]}, "row_names="),
        ({"ref_scores": "0.5\n" * 10}, "row_names="),
        ({"test": TEST[:K].rename(index="probe_{}".format)}, "none of the genes.*genes="),
        ({"landmarks": CALIBRATION[3:K]}, r"lacks 3 of the 20 landmarks \(G0x, G1x, G2x\)"),
        ({"test": set_values(TEST[:K], slice(3), 2)}, "sample u2: 3 of the 20 landmarks are missing"),
        ({"training": set_values(TRAINING, slice(None), slice(100, 200))}, "25% of the values are missing"),
        ({"training": set_values(TRAINING, 25, slice(None)), "named": False}, "row 26: every value is missing"),
        ({"test": np.rint(2 ** TEST[:K])}, "raw counts.*log=.landmarks"),
        ({"test": (TEST[:K] - 8) / 2}, "z-scores"),
        ({"truth": 2 ** CALIBRATION[K:]}, "unlogged intensities.*log=.truth"),
        ({"read_options": ReadOptions(log=("landmarks",))}, "logged already"),
        ({"training": set_values(TRAINING, slice(None), 3, 2 ** TRAINING["t3"])}, "sample t3"),
        ({"training": set_values(2**TRAINING, slice(None), 3, TRAINING["t3"])}, "sample t3: .* log-scale"),
        ({"truth": None}, "both `landmarks=` and `truth=`"),
        ({"truth": CALIBRATION[K:].add_prefix("rna-")}, "No sample .*pairs="),
        ({"truth": CALIBRATION[K:].rename(columns={"o1": "o0"})}, r"sample names repeat \(o0\)"),
        ({"truth": CALIBRATION.iloc[K:, :5], "named": False}, "has 6 samples and .* has 5"),
        ({"truth": CALIBRATION[K:-1], "named": False}, "has 9 rows, but .* 10 targets"),
        ({"landmarks": CALIBRATION[1:K], "named": False}, "has 19 rows, but .* 20 landmarks"),
        ({"ref_scores": "0.5\n" * 9, "named": False}, "ref_scores.csv has 9 rows, but .* 10 genes"),
        ({"ref_scores": "0.5\n" * 9 + "7.5", "named": False}, "row 10: 7.5 is not a ScoreRaw"),
        ({"groups": "o0,a\no1,a\n"}, "no group for sample o2"),
    ],
)
def test_inconsistent_inputs_are_rejected(make_task, overrides, message):
    with pytest.raises(InputError, match=message):
        make_task(**overrides)


def test_model_without_gene_names_rejects_named_file(write_csv):
    with pytest.raises(InputError, match="names its genes and the model does not"):
        open_landmarks(write_csv("test", TEST[:K]), None, K, ReadOptions())


def test_cached_gctx_is_streamed_and_pickled_without_its_values(tmp_path, write_csv, monkeypatch):
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 0)
    shuffled = TRAINING.sample(frac=1, random_state=0)
    write_matrix(tmp_path / "a.gctx", [shuffled.to_numpy()], shuffled.shape, make_gene_frame(shuffled.index))
    task = read_task(TaskInputs(tmp_path / "a.gctx", write_csv("test", TEST[:K])))
    pickled = pickle.dumps(task.training)
    assert len(pickled) < task.training.landmarks.nbytes / 10
    training, test = pickle.loads(pickled), pickle.loads(pickle.dumps(task.test))
    np.testing.assert_array_equal(training.landmarks, TRAINING.loc[task.landmark_genes.index])
    np.testing.assert_array_equal(training.read_targets(slice(2, 7)), TRAINING.loc[task.target_genes.index[2:7]])
    np.testing.assert_array_equal(test.read(), TEST.loc[task.landmark_genes.index])
    changed = replace(training, landmarks=training.landmarks[:2])
    assert len(pickle.loads(pickle.dumps(changed)).landmarks) == 2


def test_simulated_gse92743_is_read_without_conversion(tmp_path):
    files = write_gse92743(tmp_path)
    read_options = ReadOptions(genes=files.gene_info, pairs=files.inst_info)
    task = read_task(TaskInputs(files.training, files.holdout, files.l1000, files.rnaseq, read_options=read_options))
    assert task.test.read().shape == (SHARED_LANDMARK_COUNT, HOLDOUT_COUNT)
    assert task.calibration_set.targets.shape == (TARGET_COUNT, PAIRED_COUNT)
    weights = np.linalg.lstsq(task.training.landmarks.T, read_targets(task).T)[0].T
    predicted = weights @ task.calibration_set.landmarks
    assert (
        np.mean([np.corrcoef(pair)[0, 1] for pair in zip(predicted, task.calibration_set.targets, strict=True)]) > 0.9
    )


def test_real_plate_matches_real_training_genes_in_any_order(real_data, tmp_path):
    study, plate = np.load(real_data / "tcga_rnaseq.npz"), load_matrix(real_data / "formats" / "test_l1000.gct")
    values, order = study["hundredths"][:, :30] / 100, np.random.default_rng(0).permutation(978)
    write_matrix(tmp_path / "tcga.gctx", [values], values.shape, make_gene_frame(study["entrez"]))
    write_matrix(tmp_path / "shuffled.gct", [plate.read(order)], plate.shape, plate.genes.iloc[order], plate.samples)
    first, shuffled = (
        read_task(TaskInputs(tmp_path / "tcga.gctx", test)) for test in (plate.path, tmp_path / "shuffled.gct")
    )
    assert (first.test.read().shape, first.training.n_targets) == ((977, 377), 11_301)
    np.testing.assert_array_equal(first.test.read(), shuffled.test.read())
    assert first.digest == shuffled.digest
    assert first.test.samples.equals(plate.samples)
