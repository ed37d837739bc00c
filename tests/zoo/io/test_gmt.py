import pytest

from zoo import InputError
from zoo.genes.matching import make_gene_frame
from zoo.io.gmt import match_gene_sets, read_gmt

GENE_SETS = {"first": ["TP53", "H2AX", "16"], "second, up": ["MYC"]}


@pytest.mark.parametrize(
    "content",
    [
        "first\thttp://example.org\tTP53\tH2AX\t16\nsecond, up\tna\tMYC\n",
        '\ufefffirst\tna\tTP53\tH2AX\t16\r\n\t\t\t\t\r\n"second, up"\tna\tMYC\t\t\r\n',
        "first\t\tTP53,1.0\tH2AX,0.5\t16,1.0\t\nsecond, up\t\tMYC,1.0\n",
        "first;na;TP53;H2AX;16\nsecond, up;na;MYC;;\n",
    ],
)
def test_read_gmt_dialects(tmp_path, content):
    (tmp_path / "sets.gmt").write_text(content, newline="")
    assert read_gmt(tmp_path / "sets.gmt") == GENE_SETS


def test_read_gmt_keeps_an_empty_set_and_skips_a_title(tmp_path):
    (tmp_path / "sets.gmt").write_text("My gene sets\nfull\tna\tMYC\nempty\tna\n")
    assert read_gmt(tmp_path / "sets.gmt") == {"full": ["MYC"], "empty": []}


@pytest.mark.parametrize("content", ["", "TP53\nMYC\n", "a\tna\tTP53\na\tna\tMYC\n"])
def test_read_gmt_rejects_missing_or_conflicting_sets(tmp_path, content):
    (tmp_path / "sets.gmt").write_text(content)
    with pytest.raises(InputError, match=r"sets\.gmt"):
        read_gmt(tmp_path / "sets.gmt")


@pytest.mark.parametrize("gene_ids", [["7157", "3014", "16", "custom"], ["TP53", "H2AFX", "AARS1", "Custom"]])
def test_members_match_by_any_identifier(gene_ids):
    gene_sets = {
        "symbols": ["h2ax", "H2AFX", "AARS", "unknown"],
        "ids": [7157, "ENSG00000090861", "CUSTOM"],
        "compound_ids": ["ENSG00000141510.12", "H2AX|3014"],
        "absent": ["MYC", ""],
    }
    indices = match_gene_sets(gene_sets, make_gene_frame(gene_ids))
    assert {name: rows.tolist() for name, rows in indices.items()} == {
        "symbols": [1, 2],
        "ids": [0, 2, 3],
        "compound_ids": [0, 1],
        "absent": [],
    }
