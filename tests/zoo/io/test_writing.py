import resource
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from zoo.data import stores
from zoo.data.annotations import make_annotation_frame
from zoo.errors import InputError
from zoo.genes.parsing import is_missing_id
from zoo.io.reading import load_matrix
from zoo.io.writing import check_writable, write_matrix

SUFFIXES = ["csv", "tsv", "gct", "gctx", "h5ad", "csv.gz", "gct.gz", "gctx.gz"]
VALUES = np.arange(12, dtype=np.float32).reshape(3, 4) / 7
GENES = make_annotation_frame(["16", "23", "25"], [("symbol", ["AARS", "", "ABL1"])])
SAMPLES = make_annotation_frame("abcd", [("dose", ["1", "", "0.1", "10"])])

matrices = arrays(
    np.float32,
    array_shapes(min_dims=2, max_dims=2, max_side=6),
    elements=st.floats(width=32, allow_infinity=False),
)
names_strategy = st.text("aB1-=+@'\",;#é .", min_size=1, max_size=6).filter(
    lambda name: name == name.strip() and not is_missing_id(name)
)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=20)
@given(values=matrices, is_named=st.booleans(), data=st.data())
def test_matrix_round_trips(tmp_path_factory, suffix, values, is_named, data):
    def draw_annotations(count):
        ids = data.draw(st.lists(names_strategy, min_size=count, max_size=count, unique_by=str.casefold))
        return make_annotation_frame(
            ids, [("note", data.draw(st.lists(names_strategy | st.just(""), min_size=count, max_size=count)))]
        )

    genes, samples = map(draw_annotations, values.shape) if is_named else (None, None)
    path = tmp_path_factory.mktemp("round") / f"out.{suffix}"
    split_index = data.draw(st.integers(0, values.shape[1]))
    write_matrix(path, [values[:, :split_index], values[:, split_index:]], values.shape, genes, samples)
    matrix = load_matrix(path, keep_probes=True)
    np.testing.assert_array_equal(matrix.read(), values, strict=True)
    for actual, expected in ((matrix.genes, genes), (matrix.samples, samples)):
        if expected is None:
            assert actual is None
        else:
            assert actual.to_dict("split") == (expected[[]] if "sv" in suffix else expected).to_dict("split")


@pytest.mark.parametrize(
    ("prefix_lines", "description", "suffix_lines"),
    [
        ("#1.2\n{}\t{}\nName\tDescription", ["na"], ""),
        ('!Series_title\t"A"\n!series_matrix_table_begin\n"ID_REF"', [], "!series_matrix_table_end\n"),
    ],
)
@given(values=matrices)
def test_read_only_formats_preserve_values(tmp_path_factory, prefix_lines, description, suffix_lines, values):
    genes, samples = ([f"{prefix}{i}" for i in range(n)] for prefix, n in zip(("g", "GSM"), values.shape, strict=True))
    rows = [[prefix_lines.format(*values.shape), *samples]]
    rows += [[gene, *description, *map(str, row)] for gene, row in zip(genes, values, strict=True)]
    path = tmp_path_factory.mktemp("read") / "in.txt"
    path.write_text("".join("\t".join(row) + "\n" for row in rows) + suffix_lines)
    matrix = load_matrix(path)
    np.testing.assert_array_equal(matrix.read(), values, strict=True)
    assert (list(matrix.genes.index), list(matrix.samples.index)) == (genes, samples)


def test_other_programs_read_what_is_written(tmp_path):
    for suffix in ("csv", "gct", "gctx", "h5ad"):
        write_matrix(tmp_path / f"out.{suffix}", [VALUES], VALUES.shape, GENES, SAMPLES)
    write_matrix(tmp_path / "plain.csv", [VALUES], VALUES.shape)
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "plain.csv", np.float32, delimiter=","), VALUES)
    table = pd.read_csv(tmp_path / "out.csv", index_col=0)
    assert (list(table.index), list(table)) == ([16, 23, 25], list("abcd"))
    assert (
        (tmp_path / "out.gct").read_text().startswith("#1.3\n3\t4\t1\t1\nid\tsymbol\ta\tb\tc\td\ndose\t-666\t1\t-666")
    )
    with h5py.File(tmp_path / "out.gctx") as file:
        np.testing.assert_array_equal(file["0/DATA/0/matrix"], VALUES.T)
        assert file["0/META/ROW/symbol"][:].tolist() == [b"AARS", b"-666", b"ABL1"]
        assert file["0/META/COL/id"][:].tolist() == [b"a", b"b", b"c", b"d"]
    study = anndata.read_h5ad(tmp_path / "out.h5ad")
    np.testing.assert_array_equal(study.X, VALUES.T)
    assert (study.obs.loc["c", "dose"], study.var.loc["25", "symbol"]) == ("0.1", "ABL1")


@pytest.mark.parametrize("suffix", ["csv", "gct", "gctx", "h5ad"])
def test_platform_row_numbers_stay_marked(tmp_path, suffix):
    write_matrix(tmp_path / f"out.{suffix}", [VALUES], VALUES.shape, GENES.assign(ID_REF=GENES.index), SAMPLES)
    assert "ID_REF" in load_matrix(tmp_path / f"out.{suffix}").genes


@pytest.mark.parametrize("suffix", ["csv", "gct"])
def test_names_that_look_like_formulas_stay_text(tmp_path, suffix):
    write_matrix(
        tmp_path / f"out.{suffix}",
        [VALUES[:1, :1]],
        (1, 1),
        make_annotation_frame(["=1+1"]),
        make_annotation_frame(["@cmd"]),
    )
    assert "'=1+1" in (tmp_path / f"out.{suffix}").read_text()
    assert "'@cmd" in (tmp_path / f"out.{suffix}").read_text()


@pytest.mark.parametrize("suffix", ["csv", "gctx"])
@pytest.mark.parametrize(("last", "error"), [(np.full((3, 2), np.inf), InputError), (VALUES[:, :1], ValueError)])
def test_failed_write_leaves_only_previous_output(tmp_path, suffix, last, error):
    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(error):
        write_matrix(path, [VALUES[:, :2], last], VALUES.shape)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_unknown_suffix_is_rejected():
    with pytest.raises(InputError, match=r"\.xlsx is not a known format"):
        check_writable("out.xlsx")


@pytest.mark.parametrize("suffix", ["csv", "gctx"])
def test_memory_does_not_grow_with_samples(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(stores, "BATCH_VALUE_COUNT", 20_000)
    batch = np.ones((500, 100), np.float32)
    peaks = []
    for n_batches in (2, 2, 20):  # the first is for imports
        tracemalloc.start()
        write_matrix(tmp_path / f"out.{suffix}", [batch] * n_batches, (500, 100 * n_batches))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * batch.nbytes


def test_gct_1_2_has_gsea_layout(tmp_path):
    write_matrix(tmp_path / "out.gct", [VALUES[:, :1]], (3, 1), GENES, SAMPLES[:1], gct_version="1.2")
    lines = (tmp_path / "out.gct").read_text().splitlines()
    assert lines[:4] == ["#1.2", "3\t1", "Name\tDescription\ta", "16\tAARS1\t0.0"]


@pytest.mark.parametrize("ids", [["café", "b", "c", "d"], ["café", "cafe", "肝", "d"]])
def test_gctx_metadata_is_ascii_and_round_trips(tmp_path, ids):
    samples = make_annotation_frame(ids, [("dose", ["10 µM", "", "1 µM", "TNF-β"])])
    write_matrix(tmp_path / "out.gctx", [VALUES], VALUES.shape, GENES, samples)
    with h5py.File(tmp_path / "out.gctx") as file:
        assert len(set(file["0/META/COL/id"][:].astype(str))) == 4
        assert file["0/META/COL/dose"][:].astype(str)[0] == "10 uM"
    assert load_matrix(tmp_path / "out.gctx").samples.equals(samples)


@pytest.mark.parametrize(("suffix", "names"), [("csv", ["-/-", "+/-"]), ("gct", ["-/-", "+Dox"])])
def test_genotypes_and_conditions_are_not_escaped(tmp_path, suffix, names):
    write_matrix(
        tmp_path / f"out.{suffix}", [VALUES[:1, :3]], (1, 3), GENES[:1], make_annotation_frame([*names, "+SUM(A1)"])
    )
    assert (tmp_path / f"out.{suffix}").read_text().count("'") == 1


@pytest.mark.parametrize("suffix", ["csv", "gctx"])
def test_sample_metadata_may_depend_on_values(tmp_path, suffix):
    sample_numbers = []
    batches = (sample_numbers.append(str(i)) or VALUES[:, i : i + 1] for i in range(4))
    write_matrix(
        tmp_path / f"out.{suffix}",
        batches,
        VALUES.shape,
        GENES,
        lambda: make_annotation_frame(f"s{i}" for i in sample_numbers),
    )
    assert list(load_matrix(tmp_path / f"out.{suffix}").samples.index) == ["s0", "s1", "s2", "s3"]


@pytest.mark.parametrize("suffix", ["gctx", "h5ad", "gctx.gz", "csv"])
@pytest.mark.parametrize("max_bytes", [100, 20_000, 43_000])
def test_full_disk_raises_input_error_and_keeps_previous_output(tmp_path, suffix, max_bytes):
    (path := tmp_path / f"out.{suffix}").write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(InputError, match=r"Cannot write .* Free some space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            write_matrix(path, [np.full((100, 100), 1 / 3)], (100, 100))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_h5ad_keeps_numeric_and_boolean_metadata(tmp_path):
    samples = SAMPLES.assign(check=[0.5, np.nan, 0.1, 0.9], noise=[False, False, True, False])
    write_matrix(tmp_path / "out.h5ad", [VALUES], VALUES.shape, GENES, samples)
    assert list(anndata.read_h5ad(tmp_path / "out.h5ad").obs.query("check > 0.3 and not noise").index) == ["a", "d"]
