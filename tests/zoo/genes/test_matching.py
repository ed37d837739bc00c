import json

import numpy as np
import pytest

from zoo.data.annotations import make_annotation_frame
from zoo.errors import InputError
from zoo.genes.matching import get_symbols, make_gene_frame, match_genes
from zoo.io.gene_table import read_gene_table
from zoo.io.reading import load_matrix

TABLE = """entrez_id\tsymbol\tis_landmark\tsymbol_2020\tensembl_id
16\tAARS\t1\tAARS1\tENSG00000090861
4735\t2-Sep\t0\tSEPTIN2\tENSG00000168385
7157\tTP53\t1\tTP53\tENSG00000141510
"""
PLATFORM = """^PLATFORM = GPL1
!Platform_title = a made-up array
#ID = probe
#Gene Symbol = symbol, from the maker
!platform_table_begin
ID\tGene Symbol\tENTREZ_GENE_ID
16\tTP53\t7157
17\tAARS /// MIR1\t16 /// 999
18\tTP53\t7157
19\t---\t---
!platform_table_end
"""


def write_gene_table(directory, content=TABLE):
    (directory / "genes.txt").write_text(content)
    return read_gene_table(directory / "genes.txt")


@pytest.mark.parametrize(
    "names",
    [
        [7157, 99, 16, 4735],
        [b"7157", b"99", b"16", b"4735"],
        [7157.0, 99.0, 16.0, 4735.0],
        ["tp53", "OTHER", "Aars", "SEPT2"],
        ["TP53", "OTHER", "AARS1", "SEPTIN2"],
        ["ENSG00000141510.17", "ENSG00000000001", "ensg00000090861", "ENSG00000168385.2"],
    ],
)
def test_table_translates_every_id_type(tmp_path, names):
    requested, table = make_gene_frame(["AARS", "SEPT2", "TP53", "ABSENT"]), write_gene_table(tmp_path)
    assert match_genes(requested, make_gene_frame(names), table).tolist() == [2, 3, 0, -1]
    assert table.get_landmark_flags(make_gene_frame(names)).tolist() == [True, False, True, False]


def test_file_annotations_translate_ids():
    plate = make_annotation_frame(
        ["1_at", "2_at"], [("pr_gene_id", ["16", "7157"]), ("pr_gene_symbol", ["AARS", "TP53"])]
    )
    for names in ([7157, 16], ["TP53", "aars"], ["2_at", "1_AT"]):
        assert match_genes(make_gene_frame(names), plate).tolist() == [1, 0]
    assert get_symbols(plate) == ["AARS1", "TP53"]


def test_symbol_never_joins_two_entrez_ids():
    old, new = (
        make_annotation_frame(["10"], [("symbol", ["MARS"])]),
        make_annotation_frame(["20"], [("symbol", ["MARS"])]),
    )
    assert match_genes(old, new).tolist() == [-1]


def test_row_numbers_beside_entrez_ids_are_not_entrez_ids():
    genes = make_annotation_frame(["16", "17", "18"], [("entrez_id", ["", "7157", "4735"])])
    assert match_genes(make_gene_frame([16, 7157]), genes).tolist() == [-1, 1]


def test_annotated_genes_match_later_without_table(tmp_path):
    genes = write_gene_table(tmp_path).annotate(make_gene_frame([16, 99]))
    assert json.loads(json.dumps(genes.to_dict("list")))["symbol"] == ["AARS", ""]
    assert match_genes(genes, make_gene_frame(["ENSG00000090861"])).tolist() == [0, -1]
    assert get_symbols(genes) == ["AARS1", "99"]


def test_platform_table_maps_and_averages_probes(tmp_path):
    (tmp_path / "a.csv").write_text("ID_REF,s1\n16,1.5\n17,5\n18,2.5\n19,7\n")
    matrix = load_matrix(tmp_path / "a.csv", table=write_gene_table(tmp_path, PLATFORM))
    assert matrix.read(match_genes(make_gene_frame([16, 7157]), matrix.genes)).tolist() == [[5], [2]]
    assert get_symbols(matrix.genes) == ["TP53", "AARS1", "19"]


def test_measured_probe_is_not_averaged_with_inferred_one(tmp_path):
    (tmp_path / "a.csv").write_text("id,pr_gene_id,pr_is_lm,s1\n1_at,16,0,1.5\n2_at,16,1,5.5\n3_at,23,0,7.5\n")
    np.testing.assert_array_equal(load_matrix(tmp_path / "a.csv").read(), [[5.5], [7.5]])


def test_expression_file_is_rejected_as_gene_table(tmp_path):
    with pytest.raises(InputError, match="not a gene table"):
        write_gene_table(tmp_path, "id,s1\nA,1.5\n")


def test_real_table_matches_landmarks_of_real_plate(real_data):
    table, plate = read_gene_table(real_data / "l1000_genes.tsv"), load_matrix(real_data / "formats" / "test_l1000.gct")
    assert table.get_landmark_flags(plate.genes).all()
    assert (match_genes(make_gene_frame(table.genes["ensembl_id"]), plate.genes, table) >= 0).sum() >= 975


@pytest.mark.parametrize("header", [",symbol,is_landmark", "symbol,is_landmark"])
def test_r_row_numbers_are_dropped_from_gene_table(tmp_path, header):
    (tmp_path / "genes.csv").write_text(f"{header}\n1,AARS,1\n2,ABL1,0\n")
    table = read_gene_table(tmp_path / "genes.csv")
    assert table.get_landmark_flags(make_gene_frame(["ABL1", "AARS", "1"])).tolist() == [False, True, False]


def test_invalid_flag_logs_warning(tmp_path, caplog):
    (tmp_path / "genes.csv").write_text("symbol,is_landmark\nAARS,1\nABL1,#REF!\nAGL,\nACLY,0\n")
    assert read_gene_table(tmp_path / "genes.csv").get_landmark_flags(make_gene_frame(["AARS", "ABL1"])).tolist() == [
        True,
        False,
    ]
    assert "is_landmark is neither 1 nor 0 for ABL1 ('#REF!')." in caplog.text
