"""Labels and covariates become sample metadata, and never genes."""

import pytest

from tests.layouts import assert_matches_study, format_by_symbol, format_samples_as_rows, format_table
from zoo.io.labels import get_label_columns, read_labels
from zoo.io.reading import load_matrix


@pytest.mark.parametrize("column_name", ["label", "Relapse", "y", "ER"])
def test_label_column_becomes_metadata(write_file, study, column_name):
    matrix = load_matrix(
        write_file(format_samples_as_rows(*study, lambda g: g.symbol, after={column_name: lambda i: i % 2}))
    )
    assert_matches_study(matrix, *study)
    assert read_labels(f"field:{column_name}", matrix) == ["0", "1"] * 6


@pytest.mark.parametrize("kind", ["symbol", "entrez"])
@pytest.mark.parametrize("column_name", ["Dose (uM)", "pert_time", "OS_MONTHS", "weight"])
def test_covariate_becomes_metadata_for_any_id_type(write_file, study, kind, column_name):
    matrix = load_matrix(
        write_file(format_samples_as_rows(*study, lambda g: getattr(g, kind), after={column_name: lambda i: 10 + i}))
    )
    assert_matches_study(matrix, *study)
    assert read_labels(f"field:{column_name}", matrix)[:2] == ["10", "11"]


@pytest.mark.parametrize("spec", ["{}", "{}:Class", "field:class"])
def test_table_of_unnamed_samples_provides_its_classes(write_file, study, spec):
    rows = ([*(g.values[i] for g in study[0]), "ab"[i % 2]] for i in range(12))
    matrix = load_matrix(path := write_file(format_table([*(g.symbol for g in study[0]), "Class"], rows)))
    assert (matrix.shape, read_labels(spec.format(path), matrix)) == ((30, 12), ["a", "b"] * 6)


def test_requested_label_column_is_never_a_gene(write_file, study):
    path = write_file(format_samples_as_rows(*study, lambda g: g.symbol, after={"PAM50": lambda i: 10 + i % 2}))
    matrix = load_matrix(path, metadata_columns=get_label_columns(path, f"{path}:pam50", None))
    assert_matches_study(matrix, *study)
    assert read_labels(f"{path}:PAM50", matrix) == ["10", "11"] * 6


@pytest.mark.parametrize("classes", [["1", "2"], ["Negative", "Positive"]])
def test_class_row_becomes_metadata(write_file, study, classes):
    genes, samples = study
    matrix = load_matrix(
        write_file(format_table(["", *samples], [["", *classes * 6], *([g.symbol, *g.values] for g in genes)]))
    )
    assert_matches_study(matrix, *study)
    assert read_labels("field:class", matrix) == classes * 6


def test_genes_that_resemble_covariates_are_kept(write_file, study):
    content = format_by_symbol(*study) + format_table(
        None, ([name, *study[0][0].values] for name in ("COMMD3-BMI1", "RIN2-AS1"))
    )
    assert load_matrix(write_file(content)).shape == (32, 12)
