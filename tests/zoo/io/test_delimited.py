import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.errors import InputError
from zoo.io import numeric_text
from zoo.io.reading import load_matrix

VALUES = np.array([[7.5, 8.25, 6], [1.5, 0, 2.75], [-0.5, 11.5, 3.25], [4, 5.5, 6.5], [9.5, 9.25, 9]], np.float32)
GENES, SAMPLES = ["AARS", "ABL1", "ACLY", "ADH5", "AGL"], ["s1", "s2", "liver a"]
HEADERLESS = [[f"{value:g}" for value in row] for row in VALUES]
NAMED = [["gene", *SAMPLES], *([gene, *row] for gene, row in zip(GENES, HEADERLESS, strict=True))]


def format_rows(rows, separator=",", format_value=str, end="\n"):
    return "".join(separator.join(map(format_value, row)) + end for row in rows)


DIALECTS = {
    "tabs": lambda rows: format_rows(rows, "\t"),
    "semicolons and decimal commas": lambda rows: format_rows(rows, ";").replace(".", ","),
    "tabs and decimal commas": lambda rows: format_rows(rows, "\t").replace(".", ","),
    "quoted decimal commas": lambda rows: format_rows(
        rows, format_value=lambda format_value: f'"{format_value.replace(".", ",")}"'
    ),
    "byte order mark": lambda rows: "\ufeff" + format_rows(rows),
    "windows line ends": lambda rows: format_rows(rows, end="\r\n"),
    "mac line ends": lambda rows: format_rows(rows, end="\r"),
    "no last line end": lambda rows: format_rows(rows)[:-1],
    "quotes": lambda rows: format_rows(rows, format_value='"{}"'.format),
    "spaces around cells": lambda rows: format_rows(rows, " , "),
    "trailing separator": lambda rows: format_rows(rows, end=",\n"),
    "empty first column": lambda rows: format_rows(["", *row] for row in rows),
    "empty rows": lambda rows: "\n" + format_rows(rows[:2]) + ",,,\n \n" + format_rows(rows[2:]) + "\n\n",
    "title": lambda rows: "Expression, batch 2\n\n" + format_rows(rows),
    "padded title": lambda rows: format_rows([["Expression", *[""] * (len(rows[0]) - 1)], *rows]),
    "comments": lambda rows: "# made by a pipeline\n" * 100 + format_rows(rows),
    "separator hint": lambda rows: "sep=;\n" + format_rows(rows, ";"),
    "exponents": lambda rows: format_rows(rows).replace("11.5", "1.15E+01"),
}


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, known=None):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_matrix(tmp_path / "table.csv", known_genes=known)

    return read_content


def get_ids(table):
    return None if table is None else list(table.index)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(("rows", "genes", "samples"), [(HEADERLESS, None, None), (NAMED, GENES, SAMPLES)])
def test_result_is_independent_of_text_dialect(read_content, dialect, rows, genes, samples):
    matrix = read_content(DIALECTS[dialect](rows))
    assert (get_ids(matrix.genes), get_ids(matrix.samples)) == (genes, samples)
    np.testing.assert_array_equal(matrix.read(), VALUES, strict=True)


def format_labelled_table(first_column, header):
    return format_rows([header, *([name, *row] for name, row in zip(first_column, HEADERLESS, strict=True))])


ENTREZ = ["16", "25", "47", "128", "178"]


@pytest.mark.parametrize(
    ("content", "genes", "samples"),
    [
        (format_labelled_table(GENES, SAMPLES), GENES, SAMPLES),  # R's header is one cell short
        (format_labelled_table(ENTREZ, SAMPLES), ENTREZ, SAMPLES),
        (format_labelled_table(GENES, ["", *SAMPLES]), GENES, SAMPLES),
        (format_labelled_table(ENTREZ, ["code", *SAMPLES]), ENTREZ, SAMPLES),
        (format_labelled_table(ENTREZ, ["id", "101", "102", "103"]), ENTREZ, ["101", "102", "103"]),
        (format_labelled_table(GENES, ["marker", "101", "102", "103"]), GENES, ["101", "102", "103"]),
        (format_labelled_table(GENES, ["gene", "start", "mid", "end"]), GENES, ["start", "mid", "end"]),
        (format_labelled_table(GENES, ["#gene", *SAMPLES]), GENES, SAMPLES),
        (
            format_labelled_table(GENES, ["gene", '"two\nlines"', '"a, b"', '"5"" disc"']),
            GENES,
            ["two\nlines", "a, b", '5" disc'],
        ),
        (format_labelled_table(GENES, []), GENES, None),
        (format_labelled_table(ENTREZ, []), ENTREZ, None),
        (format_labelled_table("01234", ["", "0", "1", "2"]), None, None),  # pandas' defaults
        (format_rows([["0", "1", "2"], *HEADERLESS]), None, None),
        (format_labelled_table("12345", ['""', "V1", "V2", "V3"]), None, ["V1", "V2", "V3"]),  # R's defaults
        (format_rows([["V1", "V2", "V3"], *HEADERLESS]), None, ["V1", "V2", "V3"]),
        (
            format_labelled_table([f"{i},{gene}" for i, gene in enumerate(GENES)], ["", "gene", *SAMPLES]),
            GENES,
            SAMPLES,
        ),
        (
            format_labelled_table([f'{gene},"a; b, c",7' for gene in GENES], ["gene", "note", "Length", *SAMPLES]),
            GENES,
            SAMPLES,
        ),
        (format_rows(NAMED, "  ", '"{}"'.format), GENES, SAMPLES),
        (format_rows(HEADERLESS, " "), None, None),
        (format_rows(NAMED) + "Total,22,34.5,27.5\n", GENES, SAMPLES),
        (gzip.compress(format_rows(NAMED).encode()), GENES, SAMPLES),
    ],
)
def test_header_and_ids_are_detected(read_content, content, genes, samples):
    matrix = read_content(content)
    assert (get_ids(matrix.genes), get_ids(matrix.samples)) == (genes, samples)
    np.testing.assert_array_equal(matrix.read(), VALUES)


@pytest.mark.parametrize("content", ["7.5\n1.5\n", "gene,s1\nA,7.5\nB,1.5\n", "s1\nA\t7.5\nB\t1.5\n", "s1\n7.5\n1.5"])
def test_one_sample(read_content, content):
    assert read_content(content).read().tolist() == [[7.5], [1.5]]


@pytest.mark.parametrize("missing_token", ["", "NA", "NaN", "n/a", "null", "#N/A"])
def test_missing_values_are_nan_in_any_position(read_content, missing_token):
    values = read_content(
        f"{missing_token},2.5,{missing_token}\n{missing_token},{missing_token},3.5\n1.5,2.5,3.5\n"
    ).read()
    np.testing.assert_array_equal(values, [[np.nan, 2.5, np.nan], [np.nan, np.nan, 3.5], [1.5, 2.5, 3.5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv is empty"),
        ("\n,,\n", "table.csv is empty"),
        ("gene,s1,s2\n", "no rows of values"),
        ("1.5,2,3\n4,5\n6,7,8\n", "line 2: the row has 2 values where 3 are expected"),
        ("1.5,2,3\n4,5,6,7\n8,9\n", "line 2: the row has 4 values where 3"),
        ("1.5,2,3\n\n4,5,6\n7,8", "line 4: .* truncated"),
        ("1.5,2,3\n4,oops,6\n7,8,9\n", "line 2, column 2: 'oops' is not a number"),
        ("oops,2.5,3\n4.5,5,6\n7.5,8,9\n", "line 1, column 1: 'oops' is not a number"),
        ("#DIV/0!\n4.5\n7.5\n", "line 1, column 1"),
        ("gene,s1,s2\nA,1.5,-Inf\n", "line 2, column 3: '-Inf' is infinite"),
        ("1.5,1e99\n", "infinite"),
        ("1.5,2\ninf,3,4\n5\n6,7\n8,9\n", "line 2"),  # an infinity must not pass for the mark between rows
        ("gene\ts1\ts2\nA\t1,234\t5\n", "line 2: .* may mark decimals or thousands"),
        ("gene;s1;s2\nA;1.234;5\n", "line 2: .* may mark decimals or thousands"),
        ("gene;s1;s2\nA;1,5;2,5\nB;1.5;2\n", "line 3, column 2: .* one decimal mark"),
        ("gene,s1,,s3\nA,1.5,2,3\n", "column 3 has no name"),
        ('gene,s1\n"A,1.5\nB,2.5\n', "line 2: a quotation mark opens"),
        ("gene,s1\n,1.5\n,2.5\n", "gene ids is empty"),
        (format_rows(NAMED).encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04\x14\x00", "workbook"),
        ("<!DOCTYPE html><p>Not found</p>", "web page"),
        (gzip.compress(format_rows(NAMED).encode())[:-12], "truncated or corrupt"),
    ],
)
def test_error_names_its_location(read_content, content, message):
    with pytest.raises(InputError, match=message):
        read_content(content)


def test_error_in_later_block_has_correct_line_number(read_content, monkeypatch):
    monkeypatch.setattr(numeric_text, "BLOCK_BYTES", 100)
    rows = [f"{i}.5,2,3\n" for i in range(300)]
    assert read_content("".join(rows)).read()[:, 0].tolist() == [i + 0.5 for i in range(300)]
    rows[250] = "1,2\n"
    with pytest.raises(InputError, match="line 251"):
        read_content("".join(rows))


@pytest.mark.parametrize(("genes", "known"), [(["TP53", "myc", "EGFR", "X", "Y"], None), (ENTREZ, [47, 16, 25, 9])])
def test_samples_as_rows_are_recognised_from_gene_names(read_content, genes, known):
    matrix = read_content(format_rows([["", *genes], *zip(SAMPLES, *HEADERLESS, strict=True)]), known)
    assert (get_ids(matrix.genes), get_ids(matrix.samples)) == (genes, SAMPLES)
    np.testing.assert_array_equal(matrix.read([4, 0], slice(1, 3)), VALUES[[4, 0], 1:])


def test_numbered_samples_are_not_taken_for_entrez_ids(read_content):
    assert (
        get_ids(read_content(format_labelled_table(ENTREZ, ["id", "1", "2", "3"]), ["1", "2", "3", *ENTREZ]).genes)
        == ENTREZ
    )


def test_repeated_genes_are_averaged_and_counted(read_content, caplog):
    matrix = read_content("gene,s1,s2\nA,1.5,NA\nB,5,6\na,2.5,4\nC,NA,1\nC,NA,2\n")
    assert get_ids(matrix.genes) == ["A", "B", "C"]
    np.testing.assert_array_equal(matrix.read(), [[2, 4], [5, 6], [np.nan, 1.5]])
    assert "merged 2 repeated gene ids" in caplog.text


def test_repeated_samples_are_all_kept(read_content, caplog):
    matrix = read_content("gene,s1,s1\nA,1.5,2.5\n")
    assert (get_ids(matrix.samples), matrix.read().tolist()) == (["s1", "s1"], [[1.5, 2.5]])
    assert "sample names repeat (s1)" in caplog.text


def test_unambiguous_dates_are_restored_to_symbols(read_content, caplog):
    dates = ["2-Sep", "Sep-07", "15-Sep", "2016-03-06", "1-Mar", "1-Mar"]
    matrix = read_content("gene,s1\n" + "".join(f"{date},1.5\n" for date in dates))
    assert get_ids(matrix.genes) == ["SEPT2", "SEPT7", "SEP15", "MARCH6", "1-Mar", "1-Mar.1"]
    assert "2-Sep as SEPT2" in caplog.text
    assert "1-Mar may be a MARCH or a MARC gene" in caplog.text


@given(st.data())
def test_random_corruption_gives_matrix_or_input_error(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("damage") / "table.csv"
    content = bytearray(
        DIALECTS[data.draw(st.sampled_from(list(DIALECTS)))](data.draw(st.sampled_from([HEADERLESS, NAMED]))).encode()
    )
    for _ in range(6):
        index = data.draw(st.integers(0, len(content)))
        content[index : index + data.draw(st.integers(0, 30))] = data.draw(
            st.text(',;\t"\n\r #.-1aé', max_size=3)
        ).encode()
        path.write_bytes(content)
        try:
            matrix = load_matrix(path)
        except InputError as error:
            assert "table.csv" in str(error)
        else:
            assert matrix.read().shape == matrix.shape
            assert matrix.genes is None or len(matrix.genes) == matrix.shape[0]
            assert matrix.samples is None or len(matrix.samples) == matrix.shape[1]
