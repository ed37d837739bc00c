"""Row numbers are never gene ids."""

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.layouts import LANDMARKS
from zoo.genes.matching import get_symbols, make_gene_frame, match_genes
from zoo.io.reading import load_matrix

GENES = LANDMARKS.iloc[:200]
VALUES = pd.DataFrame({"s0": np.arange(200) + 0.5, "s1": 2.5})


@pytest.mark.parametrize("index_name", [None, "Unnamed: 0", "X"])
@pytest.mark.parametrize(("name", "id_type"), [("id", "entrez_id"), ("symbol", "symbol"), ("feature", "ensembl_id")])
def test_index_of_filtered_frame_is_dropped(write_file, index_name, name, id_type):
    table = pd.concat([pd.DataFrame({name: GENES[id_type].to_numpy()}), VALUES], axis=1).iloc[5::2]
    frame = zoo.read(write_file(table.rename_axis(index_name).to_csv()))
    assert frame.loc["s0"].to_dict() == table.set_index(name)["s0"].to_dict()


def test_unnamed_entrez_index_is_kept(write_file):
    for table in (VALUES, VALUES.assign(symbol=GENES["symbol"].to_numpy())):
        matrix = load_matrix(write_file(table.set_axis(GENES.index.rename(None)).to_csv()))
        assert list(matrix.genes.index) == list(GENES.index)
        assert (match_genes(GENES[[]], matrix.genes) == np.arange(200)).all()


def test_lone_filtered_row_numbers_match_no_gene(write_file):
    matrix = load_matrix(write_file(VALUES.iloc[5::2].to_csv()))
    assert (match_genes(GENES[[]], matrix.genes) == -1).all()


def test_numbered_samples_keep_their_names(write_file):
    table = pd.DataFrame(1.5, np.arange(101, 161, 2), GENES["symbol"].iloc[:20].to_numpy())
    assert list(zoo.read(write_file(table.to_csv())).index) == list(map(str, table.index))


@pytest.mark.parametrize(
    ("columns", "is_transposed"),
    [
        ([16, 699, 3716, 6510, 9510, 23150, 54093, 79029, 1543, 100287102, 653635, 645520], True),
        (range(101, 113), False),
    ],
)
def test_dispersed_entrez_ids_in_header_are_genes(write_file, columns, is_transposed):
    table = pd.DataFrame(1.5, [f"ACH-{index}" for index in range(16)], columns)
    assert load_matrix(write_file(table.to_csv())).shape == ((12, 16) if is_transposed else (16, 12))


def test_probe_numbers_after_symbols_are_not_entrez_ids(write_file):
    matrix = load_matrix(write_file(",s1\nAARS_7157,1\nABCF1_16,2\nABCF1_99,4\nABL1_23,5\n"))
    assert get_symbols(matrix.genes) == ["AARS1", "ABCF1", "ABL1"]
    assert matrix.read(match_genes(make_gene_frame([23, 16]), matrix.genes)).tolist() == [[3], [1]]


def test_samples_named_like_design_columns_are_kept(write_file):
    assert list(zoo.read(write_file("gene,control,drug,signature\nTP53,1,2,3\nMYC,4,5,6\n")).index) == [
        "control",
        "drug",
        "signature",
    ]
