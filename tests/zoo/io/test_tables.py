import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.errors import InputError
from zoo.io.tables import match_sample_names, read_rows, read_sample_values
from zoo.io.text import join_row

NAMES = ["s1", "s2", "s3"]


def write_input(directory, content):
    (directory / "groups.csv").write_text(content)
    return directory / "groups.csv"


@pytest.mark.parametrize(
    "content",
    [
        "a\nb\na\n",
        "group\na\nb\na\n",
        "a,b,a\n",
        "s3,a\ns1,a\ns2,b\nother,c\n",
        "\ufeffPatients\r\n\r\nSample;Patient;\r\nS3;a;\r\n;;\r\nS2 ;b;\r\nS1;a;\r\n",
        'patient\tsample\n"a"\t"s1"\nb\ts2\na\ts3\n',
        "sample,age,Group\ns1,1,a\ns2,2,b\ns3,3,a\n",
        "age,group\ns1,1,a\ns2,2,b\ns3,3,a\n",  # R's header is one cell short
        '"sample"\t"group"\n"1"\t"s3"\t"a"\n"2"\t"s2"\t"b"\n"3"\t"s1"\t"a"\n',
        "group\ns1,a\ns2,b\ns3,a\n",
        '"","x"\n"1","a"\n"2","b"\n"3","a"\n',
    ],
)
def test_sample_values_are_independent_of_layout(tmp_path, content):
    assert read_sample_values(write_input(tmp_path, content), NAMES, 3).tolist() == ["a", "b", "a"]


def test_spacing_does_not_split_group(tmp_path):
    assert set(read_sample_values(write_input(tmp_path, "donor 1\ndonor\xa01\ndonor  1\n"), NAMES, 3)) == {"donor 1"}


def test_absent_sample_has_empty_value(tmp_path):
    assert read_sample_values(write_input(tmp_path, "s1,a\ns3,NA\n"), NAMES, 3).tolist() == ["a", "", ""]


@pytest.mark.parametrize(
    ("content", "names", "message"),
    [
        ("", NAMES, "is empty"),
        ("a\nb\n", NAMES, "lists 2 groups for 3 samples"),
        ("a\nb\na\nb\n", NAMES, "lists 4 groups for 3 samples"),
        ("x,a\ny,b\nz,a\n", NAMES, "names none of the samples"),
        ("s1,a\ns2,b\ns3,a\n", None, "names no samples"),
        ("s1,a\ns1,b\ns2,a\ns3,a\n", NAMES, "gives the sample s1 two groups"),
        ("sample,age,sex\ns1,1,F\n", NAMES, "several columns .* age, sex"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, content, names, message):
    with pytest.raises(InputError, match=message):
        read_sample_values(write_input(tmp_path, content), names, 3)


cell_strategy = st.text('ab1 ,;"\n', max_size=5).map(lambda value: f"x{value}x")


@given(st.lists(st.lists(cell_strategy, min_size=3, max_size=3), min_size=1, max_size=5), st.sampled_from(",\t"))
def test_rows_round_trip(tmp_path_factory, rows, separator):
    content = b"\n".join(join_row(row, separator) for row in rows).decode()
    assert read_rows(write_input(tmp_path_factory.mktemp("rows"), content)) == rows


@pytest.mark.parametrize(
    "missing_token", ["[Not Available]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]", "'--", "not reported"]
)
def test_clinical_placeholders_are_missing(tmp_path, missing_token):
    assert read_sample_values(write_input(tmp_path, f"s1,[a]\ns2,{missing_token}\ns3,None\n"), NAMES, 3).tolist() == [
        "[a]",
        "",
        "None",
    ]


@pytest.mark.parametrize(
    ("names", "available", "expected_indices"),
    [
        (["TCGA.ZZ.01A", "X1.a", "b"], ["b", "1 a", "TCGA-ZZ-01A"], [2, 1, 0]),
        (["TCGA-ZZ-01A", "_x"], ["X_x", "TCGA.ZZ.01A"], [1, 0]),
        (["caf\u00e9-1"], ["other", "cafe\u0301.1"], [1]),
        (["CD4."], ["CD4+", "CD4-"], [-1]),
        (["CD4+", "CD4-"], ["CD4."], [-1, -1]),
        (["CD4+"], ["CD4-"], [-1]),
        (["a.1", "a-1"], ["a.1"], [0, -1]),
    ],
)
def test_names_match_after_unambiguous_normalisation(names, available, expected_indices):
    assert match_sample_names(names, available).tolist() == expected_indices


def test_inexact_match_is_logged(tmp_path, caplog):
    caplog.set_level("INFO", "genezoo")
    assert read_sample_values(write_input(tmp_path, "sample,group\nA-2,y\nA-1,x\n"), ["A.1", "A.2"], 2).tolist() == [
        "x",
        "y",
    ]
    assert "A.1 as A-1" in caplog.text


def test_tcga_header_rows_are_not_samples(tmp_path):
    (tmp_path / "sheet.txt").write_text("id,label\nid,er_status\nCDE_ID:1,CDE_ID:2\nb,Positive\na,[Unknown]\n")
    assert read_sample_values(tmp_path / "sheet.txt", ["a", "b"], 2, "label").tolist() == ["", "Positive"]


def test_unicode_forms_are_one_group_and_the_broad_marker_is_missing(tmp_path):
    path = write_input(tmp_path, "s1,caf\u00e9\ns2,cafe\u0301\ns3,-666.0\n")
    assert read_sample_values(path, NAMES, 3).tolist() == ["caf\u00e9", "caf\u00e9", ""]
