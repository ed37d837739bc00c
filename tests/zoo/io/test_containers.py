import bz2
import datetime
import gzip
import lzma

import numpy as np
import pandas as pd
import pytest

from zoo.errors import InputError
from zoo.io.compression import zstd
from zoo.io.reading import load_matrix
from zoo.io.tables import read_sample_values
from zoo.io.writing import write_matrix

TABLE = pd.DataFrame([[7.5, np.nan], [1.25, 3.0], [0.1, 2.0]], ["TP53", "MYC", "SEPT2"], ["a", "b"], np.float32)
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress]


def assert_holds_table(path):
    matrix = load_matrix(path)
    np.testing.assert_array_equal(matrix.read(), TABLE)
    assert (list(matrix.genes.index), list(matrix.samples.index)) == (list(TABLE.index), list(TABLE.columns))


@pytest.mark.parametrize("compress", COMPRESSORS)
@pytest.mark.parametrize("suffix", ["csv", "gctx"])
def test_compressed_file_is_read_unless_truncated(tmp_path, compress, suffix):
    write_matrix(path := tmp_path / f"a.{suffix}", [TABLE.to_numpy()], TABLE.shape, TABLE[[]], TABLE.T[[]])
    path.write_bytes(compressed := compress(path.read_bytes()))
    assert_holds_table(path)
    path.write_bytes(compressed[:-9])
    with pytest.raises(InputError, match="truncated or corrupt"):
        load_matrix(path)


@pytest.mark.parametrize(
    "table", [TABLE, TABLE.T, TABLE.rename_axis("gene"), TABLE.T.rename_axis("well").reset_index()]
)
def test_parquet_is_read_in_either_orientation(tmp_path, table):
    table.to_parquet(tmp_path / "a.parquet")
    assert_holds_table(tmp_path / "a.parquet")


def test_parquet_without_names_has_none(tmp_path):
    pd.DataFrame(TABLE.to_numpy()).to_parquet(tmp_path / "a.parquet")
    np.testing.assert_array_equal(load_matrix(tmp_path / "a.parquet").read(), TABLE)


def test_workbook_gives_largest_sheet_with_symbols_restored(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"Read me": ["Made last week"]}).to_excel(book, sheet_name="notes", index=False)
        TABLE.rename(index={"SEPT2": datetime.date(2024, 9, 2)}).to_excel(
            book, sheet_name="data", startrow=2, startcol=1
        )
    assert_holds_table(tmp_path / "a.xlsx")


def test_workbook_of_similar_sheets_is_rejected(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("counts", "tpm"):
            TABLE.to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match=r"several sheets .*counts, tpm"):
        load_matrix(tmp_path / "a.xlsx")


def test_sample_sheet_may_be_workbook(tmp_path):
    pd.DataFrame({"sample": [102, 101], "group": ["x", "y"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert read_sample_values(tmp_path / "a.xlsx", ["101", "102"], 2).tolist() == ["y", "x"]


@pytest.mark.parametrize("content", [b"PAR1\0\0damaged", b"PK\x03\x04damaged"])
def test_corrupt_container_is_rejected(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError, match="corrupt"):
        load_matrix(tmp_path / "a")


def test_latin_1_byte_is_replaced(tmp_path):
    (tmp_path / "a.gct").write_bytes(b"#1.3\n1\t1\t0\t1\nid\ta\ndose\t10 \xb5M\nTP53\t1.5\n")
    matrix = load_matrix(tmp_path / "a.gct")
    assert (matrix.read().tolist(), matrix.samples.loc["a", "dose"]) == ([[1.5]], "10 \ufffdM")


@pytest.mark.parametrize("index", [pd.RangeIndex(5720, 5723), pd.RangeIndex(1, 4, name="entrez_id")])
def test_parquet_keeps_range_index(tmp_path, index):
    TABLE.set_axis(index).to_parquet(tmp_path / "a.parquet")
    assert list(load_matrix(tmp_path / "a.parquet").genes.index) == list(map(str, index))


@pytest.mark.parametrize("writer", ["to_parquet", "to_excel"])
def test_typed_values_are_not_parsed_as_text(tmp_path, writer):
    table, path = TABLE.astype(float).fillna(1 / 3), tmp_path / ("a.xlsx" if writer == "to_excel" else "a.parquet")
    getattr(table, writer)(path)
    np.testing.assert_allclose(load_matrix(path, use_float64=True).read(), table, rtol=1e-15)


def test_hidden_sheet_is_ignored(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.concat([TABLE * 2] * 5).to_excel(book, sheet_name="old")
        TABLE.to_excel(book, sheet_name="data")
        book.book.active, book.sheets["old"].sheet_state = 1, "hidden"
    assert_holds_table(tmp_path / "a.xlsx")


def test_workbook_error_has_its_row_number(tmp_path):
    TABLE.astype(object).replace(3.0, "high").to_excel(tmp_path / "a.xlsx", startrow=2)
    with pytest.raises(InputError, match="line 5, column 3: 'high'"):
        load_matrix(tmp_path / "a.xlsx")


def test_workbook_may_hold_gct(tmp_path):
    rows = [
        ["#1.2", "", "", ""],
        [3, 2, "", ""],
        ["Name", "Description", "a", "b"],
        *([gene, "na", *row] for gene, row in TABLE.iterrows()),
    ]
    pd.DataFrame(rows).to_excel(tmp_path / "a.xlsx", header=False, index=False)
    assert_holds_table(tmp_path / "a.xlsx")
