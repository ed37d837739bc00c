import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo import InputError
from zoo.io.cls import is_cls, read_cls


@pytest.fixture(scope="module")
def write_cls(tmp_path_factory):
    path = tmp_path_factory.mktemp("cls") / "labels.cls"

    def write(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        "4 2 1\n# ALL AML\n0 0 1 0",
        "4 2 1\n#ALL AML\n1 1 2 1\n\n",
        "4 2\n# ALL AML\n0.0 0.0\n1.0 0.0",
        "4\t2\t1\t\n#\tALL\tAML\t\n0\t0\t1\t0",
        "\ufeff4,2,1,\r\n#,ALL,AML,\r\n,,,\r\n0,0,1,0\r\n",
        '"4";"2";"1"\n"#";"ALL";"AML"\n"0";"0";"1";"0"',
        '"4 2 1"\n"# ALL AML"\n"0 0 1 0"',
        "Leukemia study\n4 2 1\n# AML ALL\nALL all AML ALL",
        "4 2 1\nALL ALL AML ALL",
        "4 2 1\nALL AML\n0 0 1 0",
        "4 2 1\n# first second\nALL\nALL\nAML\nALL",
    ],
)
def test_dialects(write_cls, content):
    assert read_cls(write_cls(content)) == ["ALL", "ALL", "AML", "ALL"]


@given(st.lists(st.integers(0, 2), max_size=30), st.sampled_from(" \t,;"), st.sampled_from([0, 1, None]))
def test_labels_round_trip(write_cls, leading_codes, separator, base):
    names, codes = ["b", "a", "c"], [*leading_codes, 2, 0, 1]
    labels = [names[code] if base is None else code + base for code in codes]
    content = "\n".join(separator.join(map(str, line)) for line in ([len(codes), 3, 1], ["#", *names], labels))
    assert read_cls(write_cls(content)) == [names[code] for code in codes]


@given(st.lists(st.sampled_from(["3 2 1", "\n", "#", " a", " b", " 0", " 1", " 2.5", " NA", '"', "\t", ","])))
def test_arbitrary_content_is_parsed_or_rejected(write_cls, tokens):
    try:
        labels = read_cls(write_cls("3 2 1\n" + "".join(tokens)))
    except InputError as error:
        assert "labels.cls" in str(error)
    else:
        assert len(labels) == 3


def test_numeric_labels_map_by_value_with_warning(write_cls, caplog):
    assert read_cls(write_cls("3 2 1\n# A B\n1 0 0")) == ["B", "A", "A"]
    assert "0 is A, 1 is B. GSEA" in caplog.text


def test_numeric_class_names_map_to_themselves(write_cls):
    assert read_cls(write_cls("3 2 1\n# 1 0\n1 0 0")) == ["1", "0", "0"]


def test_na_is_missing_and_tabs_allow_spaces(write_cls):
    assert read_cls(write_cls("4 3 1\n#\tno relapse\trelapse\tNA\n0\t1\t2\tNA")) == ["no relapse", "relapse", "", ""]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("#numeric\n#age\n31 45.5 60", "continuous"),
        ("3 1 1\n# dose\n0.1 0.25 3", "continuous"),
        ("4 2 1\n# A B\n0 1 0", "declares 4 samples but lists 3"),
        ("3 2 1\n# A B\n0 1 2", "cannot tell which"),
        ("3 3 1\n# A B C\n1 2 1", "cannot tell which"),
        ("3 2 1\n# no relapse relapse\n0 1 0", "declares 2 classes but names 3"),
        ("3 2 1\n# A B\nA B C", "labels have more"),
        ("sample,label\ns1,A", "not a CLS file"),
        ("", "not a CLS file"),
        ("2 2 1\n# A B\n0 1".encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_file_is_rejected(write_cls, content, message):
    with pytest.raises(InputError, match=message):
        read_cls(write_cls(content))


def test_cls_is_detected_by_content(tmp_path):
    (tmp_path / "a.txt").write_text("2 2 1\n# A B\n0 1")
    (tmp_path / "b.txt").write_text("1\t1\n2\t0")
    assert is_cls(tmp_path / "a.txt")
    assert not is_cls(tmp_path / "b.txt")


@pytest.mark.parametrize(
    ("name", "label", "count"),
    [
        ("C1OE", "Vector", 3),
        ("Pred_2_BRCA_HUGO_symbols.preprocessed", "primary_tumor", 20),
        ("all_aml_train", "AML", 11),
        ("iris", "Iris-Virginica", 50),
    ],
)
def test_published_files(real_data, name, label, count):
    assert read_cls(real_data / "formats" / f"{name}.cls").count(label) == count
