import pytest

from zoo import InputError
from zoo.io.labels import encode_classes, read_labels
from zoo.io.reading import load_matrix


@pytest.fixture
def matrix(tmp_path):
    path = tmp_path / "study.gct"
    path.write_text("#1.3\n2\t3\t0\t1\nid\ts1\ts2\ts3\nResponse\tyes\tNA\tNone\ng1\t1\t2\t3\ng2\t4\t5\t6\n")
    return load_matrix(path)


def test_field_name_is_case_insensitive(matrix):
    assert read_labels("field:response", matrix)[:2] == ["yes", ""]


def test_unknown_field_error_lists_fields(matrix):
    with pytest.raises(InputError, match=r"no field 'grade'\. Its fields are: Response"):
        read_labels("field:grade", matrix)


def test_table_is_joined_by_name_with_selectable_column(matrix, tmp_path):
    sheet = tmp_path / "sheet.csv"
    sheet.write_text("sample,label,patient\ns3,b,p1\ns9,b,p3\ns1,a,p2\n")
    assert read_labels(str(sheet), matrix) == ["a", "", "b"]
    assert read_labels(f"{sheet}:patient", matrix, "group") == ["p2", "", "p1"]


def test_column_named_class_is_default(matrix, tmp_path):
    (tmp_path / "sheet.csv").write_text("sample,age,Class\ns1,50,a\ns2,61,b\ns3,47,a\n")
    assert read_labels(str(tmp_path / "sheet.csv"), matrix) == ["a", "b", "a"]


def test_headings_above_header_do_not_select_another_column(matrix, tmp_path):
    (tmp_path / "sheet.csv").write_text("Patient,,Clinic\nsample,grade,age\ns1,a,50\ns2,b,61\ns3,a,47\n")
    with pytest.raises(InputError, match="several columns"):
        read_labels(str(tmp_path / "sheet.csv"), matrix)


@pytest.mark.parametrize(("count", "message"), [(4, "has 4 labels, but .* has 3 samples. Give"), (2, "transpose")])
def test_cls_of_wrong_length_is_rejected(matrix, tmp_path, count, message):
    (tmp_path / "other.cls").write_text(f"{count} 2 1\n# a b\n{'0 1 ' * (count // 2)}")
    with pytest.raises(InputError, match=message):
        read_labels(str(tmp_path / "other.cls"), matrix)


@pytest.mark.parametrize(
    ("labels", "requested", "classes", "codes"),
    [
        (["b", "", "a", "c"], None, ["a", "b", "c"], [1, -1, 0, 2]),
        (["b", "", "a", "c"], ["C", "a"], ["a", "c"], [-1, -1, 0, 1]),
        (["tumor", "Tumor", "Tumor", "normal"], None, ["normal", "Tumor"], [1, 1, 1, 0]),
        (["1", "1.0", "1.5"], None, ["1", "1.5"], [0, 0, 1]),
        (["aa", "Aa", "AA"], ["aa", "AA"], ["AA", "aa"], [1, -1, 0]),
    ],
)
def test_classes_are_encoded(labels, requested, classes, codes):
    actual_classes, actual_codes = encode_classes(labels, requested, "labels.csv")
    assert (actual_classes, actual_codes.tolist()) == (classes, codes)


def test_requested_class_must_exist():
    with pytest.raises(InputError, match=r"no class 'c'\. Its classes are: a, b"):
        encode_classes(["b", "a"], ["a", "c"], "labels.csv")
