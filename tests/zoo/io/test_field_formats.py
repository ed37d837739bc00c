"""GCT, GCTX, series matrix and h5ad: small synthetic files, then the real ones."""

import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.miniature import LANDMARK_COUNT, TARGET_COUNT, write_gse92743
from zoo.errors import InputError
from zoo.genes.matching import make_gene_frame, match_genes
from zoo.io import h5ad
from zoo.io.ols_weights import read_ols_weights
from zoo.io.reading import load_matrix

VALUES = np.array([[1.5, 2, 3], [4, 0, 6]], np.float32)
GCT = "#1.3\n2\t3\t1\t1\nid\tpr_gene_id\ta\tb\tc\ndose\tna\t10\t-666\t0.1\n1_at\t16\t1.5\t2\t3\n2_at\t-666\t4\t0\t6\n"
SERIES = (
    '!Series_title\t"A study"\n!Series_summary\t"First line\n!second line"\n\n'
    '!Sample_title\t"one"\t"two\nlines"\t"a 5" disc"\n!Sample_platform_id\t"GPL1"\t"GPL1"\t"GPL1"\n'
    '!Sample_characteristics_ch1\t"age: 50"\t"sex: F"\t"age: 7"\n!Sample_characteristics_ch1\t"sex: M"\t""\t"sex: F"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n16\t1.5\t2\t3\n"23"\t4\t0\t6\n'
    "!series_matrix_table_end\n"
)


def write_input(directory, content, name="file.gct"):
    (directory / name).write_text(content)
    return directory / name


def write_gctx(path, matrix=VALUES.T, **meta):
    with h5py.File(path, "w") as file:
        file["0/DATA/0/matrix"] = matrix
        for name, dataset_values in ({"ROW__id": [16, 23], "COL__id": [b"a", b"b", b"c"]} | meta).items():
            if dataset_values is not None:
                file["0/META/" + name.replace("__", "/")] = dataset_values
    return path


@pytest.mark.parametrize(
    "content",
    [GCT, "\ufeff" + GCT.replace("\n", "\t\t\r\n"), GCT.replace("\t", ","), GCT.replace("\n2_at", "\n\n2_at") + "\n"],
)
def test_gct_gives_values_and_metadata(tmp_path, content):
    matrix = load_matrix(write_input(tmp_path, content))
    np.testing.assert_array_equal(matrix.read(), VALUES)
    assert matrix.genes["pr_gene_id"].to_dict() == {"1_at": "16", "2_at": ""}
    assert matrix.samples["dose"].to_dict() == {"a": "10", "b": "", "c": "0.1"}


@pytest.mark.parametrize("marker", ["-666.0", "-666.00"])
def test_missing_marker_may_have_decimals(tmp_path, marker):
    matrix = load_matrix(write_input(tmp_path, GCT.replace("-666", marker)))
    assert (matrix.genes.loc["2_at", "pr_gene_id"], matrix.samples.loc["b", "dose"]) == ("", "")


def test_gct_1_2_has_one_column_of_descriptions(tmp_path):
    matrix = load_matrix(write_input(tmp_path, '#1.2\n1\t2\nName\tDescription\ta\tb\nX\tthe 5" end\t1\t2\n'))
    assert (matrix.read().tolist(), matrix.genes.loc["X", "Description"]) == ([[1, 2]], 'the 5" end')


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GCT.replace("2\t3\t1\t1", "2\t3\t1\t2"), "line 2 declares 2 lines .* but 3 lines follow .* read `2 3 1 1`"),
        (GCT.replace("2\t3\t1\t1", "1\t3\t1\t1"), "3 lines follow .* read `2 3 1 1`"),
        (GCT.replace("2\t3\t1\t1", "2\t4\t1\t1"), "declares 4 samples"),
        (GCT.replace("2\t3\t1\t1", "two\t3"), "line 2: expected the numbers"),
        (GCT.replace("2\t3\t1\t1", "999999999999\t3\t1\t1"), "The limits are"),
        (GCT.replace("2\t3\t1\t1", f"2\t3\t1\t{10**25}"), "3 lines follow"),
        (GCT.replace("#1.3", "#1.4"), "this is GCT 1.4"),
        (GCT[:12], "truncated"),
        (GCT[:-4], "line 6: .* truncated"),
        (GCT.replace("\t0.1", ""), "line 4: the sample metadata"),
        (SERIES[: SERIES.index('"23"')], "truncated"),
        (SERIES[: SERIES.index("!Sample_platform")], "truncated"),
        (SERIES[: SERIES.index("16\t")] + "!series_matrix_table_end\n", "empty.* supplementary files"),
    ],
)
def test_header_that_contradicts_body_is_rejected(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_matrix(write_input(tmp_path, content))


def test_series_matrix_gives_characteristics_by_key(tmp_path):
    matrix = load_matrix(write_input(tmp_path, SERIES, "GSE1_series_matrix.txt"))
    np.testing.assert_array_equal(matrix.read(), VALUES)
    assert matrix.samples.loc["GSM2", "title"] == "two\nlines"
    assert matrix.samples[["age", "sex"]].to_numpy().tolist() == [["50", "M"], ["", "F"], ["7", "F"]]


def test_id_ref_is_never_entrez_id_nor_another_platforms_row(tmp_path):
    genes = load_matrix(write_input(tmp_path, SERIES, "a.txt")).genes
    other = load_matrix(write_input(tmp_path, SERIES.replace("GPL1", "GPL2"), "b.txt")).genes
    assert match_genes(make_gene_frame([16, 23]), genes).tolist() == [-1, -1]
    assert match_genes(other, genes).tolist() == [-1, -1]
    assert match_genes(genes[::-1], genes).tolist() == [1, 0]


def test_gctx_ids_may_be_integers_floats_or_padded_bytes(tmp_path):
    path = write_gctx(tmp_path / "a.gctx", ROW__pr_gene_id=[5720.0, -666], COL__id=np.array([b"a  ", b"b", b"c"]))
    matrix = load_matrix(path)
    assert matrix.genes["pr_gene_id"].to_dict() == {"16": "5720", "23": ""}
    assert list(matrix.samples.index) == ["a", "b", "c"]
    np.testing.assert_array_equal(matrix.read([1, 0], [2, 0]), VALUES[::-1, ::-2], strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"COL__id": None}, r"no column \(sample\) ids"),
        ({"matrix": VALUES}, "has 2 row .* the matrix has 3"),
        ({"matrix": VALUES[0]}, "not a matrix of numbers"),
        ({"matrix": np.where(VALUES.T == 6, -np.inf, VALUES.T)}, "gene 2, sample 3: the value is infinite"),
    ],
)
def test_invalid_gctx_is_rejected(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load_matrix(write_gctx(tmp_path / "a.gctx", **changes)).read()


def test_oversized_gctx_is_rejected_before_reading(tmp_path):
    with h5py.File(tmp_path / "a.gctx", "w") as file:
        file.create_dataset("0/DATA/0/matrix", (10**9, 10**6), np.float32, chunks=(10, 10))
    with pytest.raises(InputError, match="The limits are"):
        load_matrix(tmp_path / "a.gctx")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_truncated_download_is_rejected(tmp_path, compress):
    content = compress(write_gctx(tmp_path / "a.gctx").read_bytes())
    (tmp_path / "a.gctx").write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(InputError, match=r"a\.gctx.* truncated"):
        load_matrix(tmp_path / "a.gctx")


def test_content_overrides_suffix(tmp_path, caplog):
    for path in (write_gctx(tmp_path / "a.csv.gz"), write_input(tmp_path, GCT, "b.gctx")):
        np.testing.assert_array_equal(load_matrix(path).read(), VALUES)
        assert f"{path}: its name does not fit" in caplog.text


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_h5ad_dense_or_sparse(tmp_path, layout):
    obs = pd.DataFrame({"tissue": pd.Categorical(["lung", None, "lung"])}, index=["a", "b", "c"])
    var = pd.DataFrame({"is_landmark": [True, False]}, index=["AARS", "ABL1"])
    anndata.AnnData(layout(VALUES.T), obs, var).write_h5ad(tmp_path / "a.h5ad")
    matrix = load_matrix(tmp_path / "a.h5ad")
    np.testing.assert_array_equal(matrix.read([1], slice(1, 3)), VALUES[1:, 1:])
    assert matrix.samples["tissue"].tolist() == ["lung", "", "lung"]
    assert matrix.genes["is_landmark"].to_dict() == {"AARS": "True", "ABL1": "False"}


def test_h5ad_with_default_gene_numbers_names_no_genes(tmp_path):
    anndata.AnnData(VALUES.T).write_h5ad(tmp_path / "a.h5ad")
    assert load_matrix(tmp_path / "a.h5ad").genes is None


def test_h5ad_needs_x_and_extra(tmp_path, monkeypatch):
    anndata.AnnData(layers={"counts": VALUES.T}, shape=(3, 2)).write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(InputError, match=r"has no X.*\(counts\)"):
        load_matrix(tmp_path / "a.h5ad")
    monkeypatch.setattr(h5ad, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="sh h5ad"):
        load_matrix(tmp_path / "a.h5ad")


def test_ols_weights_predict_simulated_training_targets(tmp_path):
    files = write_gse92743(tmp_path)
    intercept, weights, targets, landmarks = read_ols_weights(files.ols_weights)
    assert weights.shape == (TARGET_COUNT, LANDMARK_COUNT)
    assert "OFFSET" not in landmarks.index
    training = load_matrix(files.training)
    rows = match_genes(landmarks, training.genes)
    inputs = np.where(rows[:, None] >= 0, training.read(rows), 8)
    truth = training.read(match_genes(targets, training.genes))
    assert np.abs(intercept[:, None] + weights @ inputs - truth).mean() < 0.5 * truth.std(axis=1).mean()
    with pytest.raises(InputError, match="not a model"):
        read_ols_weights(files.holdout)


@pytest.mark.parametrize("name", ["mini_gctoo_for_testing", "mini_gctoo_for_testing_nometa", "test_n5x10"])
def test_real_gct_and_gctx_pairs_agree(real_data, name):
    text, binary = (load_matrix(real_data / "formats" / f"{name}.{suffix}") for suffix in ("gct", "gctx"))
    np.testing.assert_allclose(text.read(), binary.read(), atol=1e-4)
    assert text.genes.index.equals(binary.genes.index)
    assert text.samples.index.equals(binary.samples.index)


@pytest.mark.parametrize(
    ("name", "shape", "top_right_value"),
    [
        ("test_l1000.gct", (978, 377), 11.3934),
        ("modzs_n25x50.gctx", (50, 25), -2.2513),
        ("all_aml_test.gct", (7129, 35), -176),
        ("GSE51280_series_matrix.txt.gz", (123, 24), -4.037243),
        ("test_parse_gct_int_ids.gct", (3, 2), 7),
        ("test_parse_gctx_rid_entrez_id.gctx", (5, 5), 1075),
    ],
)
def test_real_files_have_expected_shape_and_values(real_data, name, shape, top_right_value):
    values = load_matrix(real_data / "formats" / name).read()
    assert values.shape == shape
    assert values[0, -1] == pytest.approx(top_right_value)


@pytest.mark.filterwarnings("ignore:.*:Warning")  # anndata warns about the old encoding
def test_real_h5ad_matches_anndata(real_data):
    path = real_data / "formats" / "anndata_v0.7.8.h5ad"
    np.testing.assert_array_equal(load_matrix(path).read(), anndata.read_h5ad(path).X.toarray().T)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("modzs_n25x50.gct", "declares 15 lines"),
        ("iris.gct", "declares 5 genes, but 4 lines"),
        ("GSE99709_series_matrix.txt.gz", "is empty"),
        ("anndata_v0.11.4.h5ad", "has no X"),
    ],
)
def test_real_invalid_files_are_rejected(real_data, name, message):
    with pytest.raises(InputError, match=message):
        load_matrix(real_data / "formats" / name)


@pytest.mark.parametrize(
    "content",
    [
        "#1.2\n2\t2\nName\ta\tb\tc\nTP53\t1.5\t2\t3\nMYC\t4\t0\t6\n",
        "#1.2\n2\t4\nName\tDescription\ta\tb\tc\nTP53\t7157\t1.5\t2\t3\nMYC\t4609\t4\t0\t6\n",
        "#1.2\n3\t3\nName\tDescription\ta\tb\tc\ntissue\t\tx\ty\tz\nTP53\tna\t1.5\t2\t3\nMYC\tna\t4\t0\t6\n",
        "#1.3\n2\t3\t1\t0\nid\ta\tb\tc\nTP53\t1.5\t2\t3\nMYC\t4\t0\t6\n",
        "#1.3\n1\t3\t0\t1\nid\ta\tb\tc\nTP53\t1.5\t2\t3\nMYC\t4\t0\t6\n",
        GCT.replace("2\t3\t1\t1", "2\t3\t1\t2"),
        GCT.replace("2\t3\t1\t1", "2\t3\t1\t0"),
        GCT.replace("2\t3\t1\t1", "2\t3\t0\t1"),
        GCT.replace("2\t3\t1\t1", "3\t2\t1\t1"),
    ],
)
def test_suggested_gct_counts_give_complete_matrix(tmp_path, content):
    lines = content.splitlines()
    for _ in range(3):  # the columns are checked first, and then the lines
        try:
            matrix = load_matrix(write_input(tmp_path, "\n".join(lines)))
        except InputError as error:
            lines[1] = str(error).split("`")[1]
    np.testing.assert_array_equal(matrix.read(), VALUES)
    assert list(matrix.samples.index) == ["a", "b", "c"]


def test_soft_subsets_and_characteristics_become_metadata(tmp_path):
    subset = "^SUBSET = 1\n!subset_description = case\n!subset_sample_id = GSM2\n!subset_type = disease state\n"
    table = "^DATASET = GDS1\n!dataset_table_begin\nID_REF\tGSM1\tGSM2\n1_at\t1.5\tnull\n!dataset_table_end\n"
    assert load_matrix(write_input(tmp_path, subset + table, "a.soft")).samples["disease state"].tolist() == [
        "",
        "case",
    ]
    sample = "^SAMPLE = GSM1\n!Sample_characteristics_ch1 = age: 50\n" + table[16:].replace("GSM1\tGSM2", "VALUE\tX")
    assert load_matrix(write_input(tmp_path, sample, "b.soft")).samples["age"].to_dict() == {"GSM1": "50"}


def test_metadata_may_be_named_after_gene(tmp_path):
    matrix = load_matrix(write_input(tmp_path, GCT.replace("dose\tna\t10\t-666\t0.1", "KRAS\tna\t1\t0\t1")))
    assert (matrix.shape, matrix.samples["KRAS"].tolist()) == ((2, 3), ["1", "0", "1"])
