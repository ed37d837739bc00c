"""Every layout of a matrix gives the same values, and an invalid one is rejected."""

import pytest
from hypothesis import given, settings

from tests.layouts import LAYOUTS, assert_matches_study, draw_study, format_table
from zoo.errors import InputError
from zoo.io.reading import load_matrix


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(max_examples=5)
@given(draw_study())
def test_every_layout_gives_same_matrix(tmp_path_factory, layout, study):
    path = tmp_path_factory.mktemp("layout") / "study.txt"
    path.write_text(LAYOUTS[layout](*study))
    assert_matches_study(load_matrix(path), *study)


def test_entrez_ids_above_unnamed_samples_are_header(write_file, study):
    genes, _ = study
    matrix = load_matrix(
        write_file(format_table([g.entrez for g in genes], zip(*(g.values for g in genes), strict=True)))
    )
    assert (list(matrix.genes.index), matrix.shape) == ([g.entrez for g in genes], (30, 12))


@pytest.mark.parametrize("placeholder", ["-", ".", "unknown"])
def test_rows_without_symbol_are_not_merged(write_file, placeholder):
    assert load_matrix(write_file(f"gene,a,b\nTP53,1.5,2\n{placeholder},3,4\n{placeholder},5,6\n")).read().tolist() == [
        [1.5, 2]
    ]


def test_typeset_minus_is_parsed(write_file):
    assert load_matrix(write_file("gene,a,b\nTP53,\N{MINUS SIGN}1.5,2\n")).read().tolist() == [[-1.5, 2]]


def test_summary_reports_shape_and_dropped_rows(write_file, study, caplog):
    load_matrix(path := write_file(LAYOUTS["HTSeq"](*study)))
    assert caplog.messages == [
        f"{path}: 30 genes x 12 samples, by symbol. Left out: the rows __no_feature, __ambiguous."
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sample,gene,count\n" + "a,TP53,1\nb,TP53,2\na,MYC,3\nb,MYC,4\n" * 2, "long table.* several rows"),
        ("sample,gene,x,z\na,TP53,1.5,1\nb,TP53,2,1\na,MYC,3,1\nb,MYC,4,1.5\n", r"long table.*\(x, z\). Select"),
        ("Description\tAccession\ta\t\tb\t\n\n3\nx y\t1_at\t1\tP\t2\tA\n", "declares 3 genes but has 1"),
        ("gene,a,b\nTP53,1.5,2\nMYC,low,high\n", "line 3, column 2: 'low' is not a number"),
        ("sample,gene,count\na,TP53,about 1\nb,TP53,2\na,MYC,3\n", "line 2, column 3: 'about 1'"),
        ("1.5,low,2\n3.5,low,4\n", "line 1, column 2"),
        ("gene,Length,pvalue\nTP53,1500.5,0.5\n", "no column holds expression"),
        ("^SERIES = GSE1\n!Series_title = RNA-seq\n", "SOFT file with no table"),
        ("^SAMPLE = GSM1\n!sample_table_begin\nID_REF\tVALUE\n1\t2.5\n", "truncated"),
    ],
)
def test_invalid_layout_is_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load_matrix(write_file(content))
