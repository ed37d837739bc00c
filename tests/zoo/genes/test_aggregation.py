"""Which column names the genes, and which rows are one gene."""

import numpy as np
import pandas as pd
import pytest

from zoo.errors import InputError
from zoo.genes.matching import get_symbols, make_gene_frame, match_genes
from zoo.genes.table import GeneTable
from zoo.io.gene_table import load_gene_table
from zoo.io.reading import load_matrix

TP53, CD99, OTHER = "ENSG00000141510", "ENSG00000002586", "ENSG00000999999"


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, table=None, **options):
        (tmp_path / "a.csv").write_text(content)
        (tmp_path / "genes.csv").write_text(table or "")
        return load_matrix(tmp_path / "a.csv", table=load_gene_table(table and tmp_path / "genes.csv"), **options)

    return read_content


def get_first_values(matrix, *names):
    rows = match_genes(make_gene_frame(names), matrix.genes)
    return [None if row < 0 else matrix.read([row])[0, 0] for row in rows]


@pytest.mark.parametrize("name", ["5720", "PSME1", "psme1", "ENSG00000092010.14", "200814_at", "X200814_at", "X5720"])
def test_built_in_table_translates_with_no_table_given(name):
    assert (
        match_genes(make_gene_frame(["TP53", "5720", "PSME1", "200814_at"]), make_gene_frame(["MYC", name])).max() == 1
    )
    assert get_symbols(make_gene_frame([name]))[0].upper() == "PSME1"


def test_old_and_new_symbols_are_one_gene():
    assert match_genes(
        make_gene_frame(["SEPP1", "ADGRG1", "HLA-A"]), make_gene_frame(["HLA.A", "GPR56", "SELENOP"])
    ).tolist() == [2, 1, 0]


def test_built_in_table_has_landmarks():
    table = GeneTable.load_builtin()
    assert (
        len(table.genes),
        table.get_landmark_flags(table.genes[[]]).sum(),
        (table.genes["probe_id"] != "").sum(),
    ) == (
        12328,
        978,
        978,
    )


def test_numbers_that_are_part_of_symbol_are_not_entrez_ids():
    genes = make_gene_frame(["NKX2-1", "TP53", "TP53.1", "A2M.2", "AC012345.16"])
    assert match_genes(make_gene_frame([16, 1, 7157, 7080]), genes).tolist() == [-1, -1, 1, 0]


def test_compound_probe_ids_stay_distinct_and_fusion_is_unmatched():
    genes = make_gene_frame(["BCR::ABL1", "1_at|TP53", "2_at|TP53"])
    assert match_genes(make_gene_frame(["2_at|TP53", "7157", "ABL1"]), genes).tolist() == [2, 1, -1]


def test_row_numbers_match_only_their_own_numbering():
    numbered = make_gene_frame(range(1, 101))
    assert match_genes(make_gene_frame([16, 23, 7157]), numbered).tolist() == [-1, -1, -1]
    assert match_genes(make_gene_frame(["AARS"]), numbered).tolist() == [-1]
    assert match_genes(make_gene_frame([23, 16]), numbered).tolist() == [22, 15]


@pytest.mark.parametrize("keep_probes", [False, True])
def test_different_entrez_ids_are_not_merged(read_content, keep_probes):
    rows = "TP53,7157,1.5\nNA,1956,2.5\nNA,4609,3.5\nTTL,150465,4.5\nTTL,646982,5.5\nFOS,,6.5\nNA,,7.5\n"
    matrix = read_content("Hugo_Symbol,Entrez_Gene_Id,s1\n" + rows, keep_probes=keep_probes)
    assert matrix.shape == (6, 1)
    assert get_first_values(matrix, "TP53", "EGFR", 4609, 150465, 646982, 2353) == [1.5, 2.5, 3.5, 4.5, 5.5, 6.5]


@pytest.mark.parametrize("table", [None, "pr_gene_id,pr_gene_symbol\n7157,TP53\n4267,CD99\n"])
@pytest.mark.parametrize(
    "content",
    [
        f"Name,Description,s1\n{CD99}.1_PAR_Y,CD99,0\n{OTHER},TP53,9\n{TP53}.5,TP53,1.5\n{CD99}.1,CD99,8\n",
        f"symbol,gene_id,s1\nCD99,{CD99}_PAR_Y,0\nTP53,{OTHER},9\nTP53,{TP53},1.5\nCD99,{CD99},8\n",
        f"gene,s1\n{CD99},0\n{TP53},1.5\n{CD99},8\n",
        "gene,s1\nCD99,8\nTP53,1.5\nCD99,0\n",
    ],
)
def test_y_copies_and_shared_symbols_are_not_averaged(read_content, content, table):
    matrix = read_content(content, table)
    assert get_first_values(matrix, "TP53", "CD99") == get_first_values(matrix, 7157, 4267) == [1.5, 8]


def test_gene_table_flags_select_probes(read_content):
    table = "pr_id,pr_gene_id,pr_is_lm\n1_at,16,0\n2_at,16,1\n3_at,23,0\n4_at,23,0\n"
    matrix = read_content("id,s1\n1_at,1.5\n2_at,5.5\n3_at,7\n4_at,8\n", table)
    assert (list(matrix.genes.index), matrix.read().tolist()) == (["2_at", "3_at"], [[5.5], [7.5]])


@pytest.mark.parametrize(
    ("index_name", "ids", "table"),
    [
        ("id", ["1_at", "2_at"], "idt_id,pr_analyte_num,pr_id,pr_gene_id\n-666,11,2_at,1956\n-666,12,1_at,7157\n"),
        (
            "id",
            [6450255, 2570615],
            "ID,Symbol,Array_Address_Id\nILMN_1,EGFR,2570615\nILMN_2,TP53,6450255\nILMN_3,MYC,1000003\n",
        ),
        ("id", [7900001, 7900002], "ID,Gene Symbol\n7900002,EGFR\n7900001,TP53\n1000003,MYC\n"),
        (
            "ID_REF",
            [16, 23],
            "ID,gene_assignment\n16,NM_1 // TP53 // a title // 17p13 // 7157 /// NM_2 // X // b // c // 1\n"
            "23,NM_3 // EGFR // a title // 7p11 // ---\n24,---\n",
        ),
    ],
)
def test_table_is_joined_on_any_id_column(read_content, index_name, ids, table):
    matrix = read_content(f"{index_name},s1\n{ids[0]},1.5\n{ids[1]},2.5\n1000003,3.5\n", table)
    assert get_first_values(matrix, 7157, 1956) == [1.5, 2.5]


def test_table_that_matches_nothing_is_rejected(read_content):
    with pytest.raises(InputError, match=r"genes.csv names none of the genes of .*a.csv.*`genes=`"):
        read_content("id,s1\n1_at,1.5\n", "ID,symbol\nILMN_1,TP53\n")


def test_list_of_landmarks_need_not_name_targets():
    table = load_gene_table(pd.DataFrame({"entrez_id": [7157], "is_landmark": [True]}))
    assert table.get_landmark_flags(
        load_matrix(pd.DataFrame({"TP53": [1.5], "FOS": [2]}), table=table).genes
    ).tolist() == [True, False]
    assert load_matrix(pd.DataFrame({"FOS": [2.5]}), table=table).shape == (1, 1)


@pytest.mark.parametrize(
    ("ids", "is_other_species"),
    [
        (["Actb", "Trp53"], True),
        (["ENSMUSG00000029580", "ENSMUSG00000059552"], True),
        (["ACTB", "C1orf112"], False),
        (["actb", "tp53"], False),
    ],
)
def test_other_species_logs_warning(read_content, caplog, ids, is_other_species):
    read_content(f"gene,s1\n{ids[0]},1.5\n{ids[1]},2.5\n")
    assert ("another species" in caplog.text) == is_other_species


def test_table_in_memory_is_never_transposed():
    matrix = load_matrix(pd.DataFrame(np.ones((3, 2)), ["TP53", "MYC", "FOS"], ["label", "g1"]))
    assert list(matrix.genes.index) == ["label", "g1"]
