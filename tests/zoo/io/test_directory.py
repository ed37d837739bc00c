"""A directory of one-sample files is read as one matrix."""

import numpy as np
import pytest
from hypothesis import given, settings

import zoo
from tests.layouts import LANDMARKS, ONE_SAMPLE_LAYOUTS, assert_matches_study, draw_study, format_table
from zoo.errors import InputError
from zoo.io.reading import load_matrix


@pytest.mark.parametrize("name", ONE_SAMPLE_LAYOUTS)
@settings(max_examples=3)
@given(draw_study())
def test_directory_gives_same_matrix(tmp_path_factory, name, study):
    directory, (genes, samples) = tmp_path_factory.mktemp("samples"), study
    (directory / "README.md").write_text("Counted last week.")
    for index, sample in enumerate(samples):
        (directory / name.format(sample)).parent.mkdir(exist_ok=True)
        (directory / name.format(sample)).write_text(ONE_SAMPLE_LAYOUTS[name](genes[index:] + genes[:index], index))
    assert_matches_study(load_matrix(directory), genes, samples)
    assert load_matrix(directory / name.format(samples[0])).shape == (len(genes), 1)


@pytest.mark.parametrize(
    ("second", "message"),
    [("ACTB\t1\nFOS\t2\n", "list different genes"), ("gene\ta\tb\nTP53\t1\t2\n", "2 columns of numbers")],
)
def test_incompatible_files_are_rejected(write_file, second, message):
    write_file("TP53\t1\nMYC\t2\n", "a.txt")
    with pytest.raises(InputError, match=message):
        load_matrix(write_file(second, "b.txt").parent)


def test_gene_absent_from_one_file_is_nan(write_file):
    write_file("TP53\t1\nMYC\t2\n", "a.txt")
    matrix = load_matrix(write_file("MYC\t3\nFOS\t4\n", "b.txt").parent)
    np.testing.assert_array_equal(matrix.read(), [[1, np.nan], [2, 3], [np.nan, 4]])


def format_sample(column_name, values):
    return format_table(column_name and ["gene", column_name], zip(LANDMARKS["symbol"], values, strict=False))


@pytest.mark.parametrize(
    "files",
    [
        {"a.tsv": ("TPM", [1.5, 2]), "b.tsv": ("count", [3, 4])},
        {"a.tsv": ("FPKM", [1.5, 2]), "b.tsv": ("tpm_unstranded", [3.5, 4])},
        {"a.tpm.tsv": (None, [1, 2]), "b.counts.tsv": (None, [3, 4])},
        {"a.tsv": (None, range(30)), "b.tsv": (None, np.arange(30) + 0.5)},
        {"a.tsv": ("TPM", np.arange(30) * 99.5), "b.tsv": ("log2TPM", np.arange(30) / 2)},
        {"a.tsv": ("log2FC", [1.5, 2]), "b.tsv": ("TPM", [3.5, 4])},
    ],
)
def test_mixed_quantities_are_rejected(write_file, tmp_path, files):
    for name, arguments in files.items():
        write_file(format_sample(*arguments), name)
    with pytest.raises(InputError, match="mixes quantities"):
        load_matrix(tmp_path)


def test_synonyms_of_one_quantity_are_joined(write_file, tmp_path):
    write_file(format_sample("NumReads", np.arange(30) + 0.5), "a.tsv")
    write_file(format_sample("count", range(30)), "b.tsv")
    assert load_matrix(tmp_path).read()[1].tolist() == [1.5, 1]


def test_system_files_are_ignored_and_decimal_points_stay_in_names(write_file, tmp_path):
    for name in ("drug_0.5uM.counts.tsv", "drug_1.5uM.counts.tsv", "R_clinical_isolate.counts.tsv"):
        write_file(format_sample(None, [1, 2]), name)
    for name in ("Thumbs.db", "desktop.ini", ".DS_Store", "~$notes.xlsx", "__MACOSX/a.tsv", "a.tsv~", "run.log"):
        write_file("\0", name)
    assert list(load_matrix(tmp_path).samples.index) == ["R_clinical_isolate", "drug_0.5uM", "drug_1.5uM"]


def test_rcc_files_give_endogenous_and_housekeeping_counts(write_file, tmp_path):
    for lane in (1, 2):
        content = (
            "<Header>\nFileVersion,1.7\n</Header>\n<Code_Summary>\nCodeClass,Name,Accession,Count\n"
            f"Positive,POS_A(128),ERCC_1,9000\nEndogenous,TP53,NM_1,{lane}\nHousekeeping,ACTB,NM_2,50\n"
            "Negative,NEG_A(0),ERCC_2,4\n</Code_Summary>\n<Messages>\n</Messages>\n"
        )
        path = write_file(content, f"lane{lane}.RCC")
    assert zoo.read(tmp_path).to_dict() == {"TP53": {"lane1": 1, "lane2": 2}, "ACTB": {"lane1": 50, "lane2": 50}}
    with pytest.raises(InputError, match="truncated"):
        load_matrix(write_file(content.partition("Negative")[0], path.name))
