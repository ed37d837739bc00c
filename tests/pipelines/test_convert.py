import numpy as np
import pytest

from zoo.io.reading import load_matrix

PLATE = "#1.3\n2\t2\t1\t1\nid\tpr_gene_id\ta\tb\nwell\tna\tA01\tA02\n1_at\t16\t63\t255\n2_at\t16\t1\t7\n"


@pytest.fixture
def plate(tmp_path):
    (tmp_path / "plate.gct").write_text(PLATE)
    return tmp_path / "plate.gct"


def test_conversion_chain_is_lossless(genezoo, plate):
    source = plate
    for name in ("a.gctx.gz", "b.h5ad", "c.gct"):
        genezoo("convert", source, source := plate.with_name(name))
    first, last = load_matrix(plate, keep_probes=True), load_matrix(source, keep_probes=True)
    np.testing.assert_array_equal(last.read(), first.read())
    assert last.genes.equals(first.genes)
    assert last.samples.equals(first.samples)


def test_csv_output_warns_about_dropped_metadata(genezoo, plate):
    result = genezoo("convert", plate, plate.with_name("out.csv"), "--log")
    assert plate.with_name("out.csv").read_text() == "id,a,b\n1_at,6.0,8.0\n2_at,1.0,3.0\n"
    assert "not the metadata" in result.output


def test_headerless_input_stays_unnamed_without_row_names(genezoo, tmp_path):
    source, names, table, output = (tmp_path / name for name in ("in.csv", "names.txt", "genes.csv", "out.tsv"))
    source.write_text("1,5;2\n3;4\n")
    names.write_text("16\n23\n")
    table.write_text("entrez_id,symbol\n23,ABCF1\n16,AARS\n")
    genezoo("convert", source, output, "--transpose")
    assert output.read_text() == "1.5\t3.0\n2.0\t4.0\n"
    genezoo("convert", source, tmp_path / "out.gct", "--row-names", names, "--genes", table)
    assert load_matrix(tmp_path / "out.gct").genes["symbol"].to_dict() == {"16": "AARS", "23": "ABCF1"}


def test_transposed_table_is_filtered(genezoo, tmp_path):
    (tmp_path / "in.csv").write_text("id,p,q\na,1.5,2\nb,3,4\npvalue,0.5,0.1\n")
    genezoo("convert", tmp_path / "in.csv", tmp_path / "out.csv", "--transpose")
    assert (tmp_path / "out.csv").read_text() == "id,a,b\np,1.5,3.0\nq,2.0,4.0\n"


@pytest.mark.parametrize(
    ("output", "message"),
    [("plate.gct", "both an input and the output"), ("no/out.csv", "does not exist"), ("out.xlsx", "not a known")],
)
def test_invalid_output_is_rejected_before_reading(genezoo, plate, output, message):
    plate.write_text("not a matrix")
    assert message in genezoo("convert", plate, plate.parent / output, fails=True).output
    assert plate.read_text() == "not a matrix"


def test_invalid_input_keeps_previous_output(genezoo, plate):
    plate.write_text(PLATE[:-3])
    plate.with_name("out.csv").write_text("earlier")
    assert "line 6" in genezoo("convert", plate, plate.with_name("out.csv"), fails=True).output
    assert plate.with_name("out.csv").read_text() == "earlier"


def test_samples_are_selected_and_written_for_gsea(genezoo, plate):
    plate.with_name("info.txt").write_text("inst_id\tcell_id\na\tA375\nb\tMCF7\n")
    filter_options = ["--sample-info", plate.with_name("info.txt"), "--where", "cell_id=MCF7"]
    genezoo("convert", plate, plate.with_name("out.gct"), *filter_options, "--gct-version", "1.2")
    assert (
        plate.with_name("out.gct").read_text()
        == "#1.2\n2\t1\nName\tDescription\tb\n1_at\tAARS1\t255.0\n2_at\tAARS1\t7.0\n"
    )


def test_directory_of_samples_becomes_one_file(genezoo, tmp_path):
    (directory := tmp_path / "counts").mkdir()
    (directory / "a.txt").write_text("TP53\t1\nMYC\t2\n__no_feature\t9\n")
    (directory / "b.txt").write_text("MYC\t4\nTP53\t3\n__no_feature\t9\n")
    output = genezoo("convert", directory, tmp_path / "out.csv").output
    assert (tmp_path / "out.csv").read_text() == "id,a,b\nTP53,1.0,3.0\nMYC,2.0,4.0\n"
    assert output.splitlines()[0].endswith("2 genes x 2 samples, by symbol. Left out: the rows __no_feature.")
