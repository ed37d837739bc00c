import numpy as np
import pandas as pd
import pytest

from zoo.errors import InputError
from zoo.validation.scoring_inputs import read_for_scoring


def test_named_files_are_aligned_and_landmarks_excluded(write_csv):
    values = pd.DataFrame(np.random.default_rng(0).normal(8, 2, (6, 4)), list("ABCDEF"), ["s1", "s2", "s3", "s4"])
    prediction = pd.concat([pd.Series([1, 1, 0, 0, 0, 0], values.index, name="pr_is_lmark"), values], axis=1)
    truth = values.iloc[:-1].iloc[::-1, ::-1]
    predicted, observed, baseline_scores, genes = read_for_scoring(
        write_csv("a", prediction), write_csv("b", truth), None
    )
    np.testing.assert_array_equal(predicted, observed)
    assert (list(genes.index), baseline_scores) == (["C", "D", "E"], None)


def test_values_that_tie_in_float32_stay_distinct(write_csv):
    path = write_csv("a", "8.00000001,8.00000002\n1.5,2.5\n3.5,4.5\n")
    predicted, _, baseline_scores, _ = read_for_scoring(
        path, path, write_csv("ref", "0.25,0.5\n"), samples_as_rows=True
    )
    assert predicted.shape == (2, 3)
    assert predicted[0, 0] < predicted[1, 0]
    assert baseline_scores.tolist() == [0.25, 0.5]


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        ("1.5,2\n", "0.5\n0.5\n", "has 1 row, but .* has 2 genes"),
        ("1.5,2\n3,NA\n", "0.5\n0.5\n", "row 2, column 2: the value is missing"),
        ("1.5,2\n3,4\n", "1.5,2\n3,4\n", "has 2 columns.*order of the arguments"),
    ],
)
def test_inconsistent_files_are_rejected(write_csv, truth, scores, message):
    with pytest.raises(InputError, match=message):
        read_for_scoring(write_csv("a", "1.5,2\n3,4\n"), write_csv("b", truth), write_csv("ref", scores))
