"""Repeated genes are pivoted if a column distinguishes them, and averaged only if they are probes."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.layouts import LANDMARKS, add_annotation_columns
from zoo import InputError

SYMBOLS = LANDMARKS["symbol"].iloc[:30].tolist()
WIDE = pd.DataFrame(np.random.default_rng(0).normal(8, 2, (30, 6)).round(2), SYMBOLS, list("uvwxyz")).rename_axis(
    "gene"
)
LONG = WIDE.reset_index().melt("gene", var_name="sample")


def assert_equals_wide(frame, sample_names=WIDE.columns):
    assert (list(frame.index), list(frame.columns)) == (list(sample_names), SYMBOLS)
    np.testing.assert_allclose(frame.T, WIDE, rtol=1e-6)


def make_marker_table(key_name, overlap_count):
    """Return three groups of ten markers, in which each group repeats `overlap_count` genes of the previous one."""
    step = 10 - overlap_count
    genes = [SYMBOLS[step * group + index] for group in range(3) for index in range(10)]
    return pd.DataFrame({"gene": genes, "logFC": np.arange(30) / 4, "FDR": 0.5, key_name: np.repeat([0, 1, 2], 10)})


@pytest.mark.parametrize(
    ("keys", "sample_names"),
    [
        ({"week": [1, 2, 3, 4, 5, 6]}, "123456"),
        ({"dose": [0.1, 0.5, 1, 5, 10, 50]}, ["0.1", "0.5", "1.0", "5.0", "10.0", "50.0"]),
        ({"perturbagen": list("abcdef")}, "abcdef"),
        ({"agent": list("aabbcc"), "line": list("pqpqpq")}, ["a_p", "a_q", "b_p", "b_q", "c_p", "c_q"]),
    ],
)
def test_dense_table_is_pivoted_on_any_columns(write_file, keys, sample_names):
    table = pd.DataFrame(
        {"gene": LONG["gene"], **{k: np.repeat(v, 30) for k, v in keys.items()}, "level": LONG["value"]}
    )
    assert_equals_wide(zoo.read(write_file(table.to_csv(index=False))), sample_names)


def test_row_ids_and_unknown_genes_do_not_hide_long_table(write_file):
    assert_equals_wide(zoo.read(write_file(LONG.rename(index="r{}".format).rename_axis("id").to_csv())))
    table = LONG.assign(gene="feature " + LONG["gene"].str[::-1]).rename(columns={"gene": "analyte"})
    assert zoo.read(write_file(table[["sample", "analyte", "value"]].to_csv(index=False))).shape == (6, 30)


def test_unicode_forms_of_sample_name_are_one_sample(write_file):
    content = "gene,sample,value\nTP53,caf\u00e9,1\nMYC,cafe\u0301,2\nTP53,b,3\nMYC,b,4\n"
    assert zoo.read(write_file(content)).to_numpy().tolist() == [[1, 2], [3, 4]]


def test_sparse_table_is_pivoted_on_known_column(write_file):
    frame = zoo.read(write_file(make_marker_table("cluster", 1).to_csv(index=False)))
    assert frame.shape == (3, 28)
    np.testing.assert_array_equal(frame[SYMBOLS[9]], [2.25, 2.5, np.nan])


@pytest.mark.parametrize(("key_name", "overlap_count"), [("population", 3), ("cluster", 0)])
def test_ambiguous_column_is_named_and_settled_by_pivot(write_file, key_name, overlap_count):
    path = write_file(make_marker_table(key_name, overlap_count).to_csv(index=False))
    with pytest.raises(InputError, match=f'`pivot="{key_name}"`'):
        zoo.read(path)
    assert list(zoo.read(path, pivot=key_name).index) == ["0", "1", "2"]
    assert zoo.read(path, pivot="none").shape == (1, 30 - 2 * overlap_count)


def test_interleaved_groups_with_few_repeats_are_ambiguous(write_file):
    table = make_marker_table("cluster", 1).sample(frac=1, random_state=0)
    with pytest.raises(InputError, match='`pivot="cluster"`'):
        zoo.read(write_file(table.to_csv(index=False)))


def test_row_without_group_is_dropped(write_file):
    assert_equals_wide(zoo.read(write_file(LONG.to_csv(index=False) + "Total,,1440\n")))


def test_probes_and_directions_are_not_groups(write_file):
    probes = pd.DataFrame({"symbol": np.repeat(SYMBOLS, 2), "logFC": [1, -3] * 30, "FDR": 0.5})
    for table in (
        probes,
        probes.assign(group=["Up in tumour", "Down in tumour"] * 30),
        probes.assign(probe_id=[f"{index}_at" for index in range(60)], array=["A", "B"] * 30),
    ):
        assert zoo.read(write_file(table.to_csv(index=False))).to_numpy().tolist() == [[-1] * 30]


def test_stacked_results_without_label_are_rejected(write_file):
    path = write_file(pd.DataFrame({"symbol": SYMBOLS * 2, "logFC": np.repeat([1, -3], 30)}).to_csv(index=False))
    with pytest.raises(InputError, match="`pivot="):
        zoo.read(path)
    assert zoo.read(path, pivot="none").to_numpy().tolist() == [[-1] * 30]


def test_rounded_values_of_probes_are_not_groups(write_file):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.poisson(20, (3000, 3)), rng.choice(LANDMARKS["symbol"], 3000), ["a", "b", "c"])
    frame = zoo.read(write_file(table.to_csv()))
    np.testing.assert_allclose(frame.T, table.groupby(level=0, sort=False).mean(), rtol=1e-6)


def test_several_value_columns_are_settled_by_values(write_file):
    path = write_file(LONG.rename(columns={"value": "raw"}).assign(scaled=np.arange(180) / 7).to_csv(index=False))
    with pytest.raises(InputError, match="`values=`"):
        zoo.read(path)
    assert_equals_wide(zoo.read(path, values="raw"))


@given(st.booleans(), st.data())
def test_random_annotations_give_same_matrix_or_rejection(tmp_path_factory, is_long, data):
    # In a wide table, a column of decimals is indistinguishable from a sample.
    table = data.draw(add_annotation_columns(LONG if is_long else WIDE.reset_index(), include_decimals=is_long))
    table.to_csv(path := tmp_path_factory.mktemp("annotated") / "study.csv", index=False)
    try:
        frame = zoo.read(path)
    except InputError as error:
        assert "`values=" in str(error) or "`pivot=" in str(error)
    else:
        assert_equals_wide(frame)
