from pathlib import Path

import numpy as np
import pytest

from zoo.errors import InputError
from zoo.validation.row_order import validate_row_alignment

RNG = np.random.default_rng(0)
TRAINING, TEST = RNG.normal(8, 2, (101, 1)) + RNG.normal(0, 0.7, (2, 101, 30))


def test_aligned_rows_are_accepted_and_shifted_rows_are_located():
    validate_row_alignment(TEST, TRAINING, Path("test.csv"))
    with pytest.raises(InputError, match="lacks a row near row 41"):
        validate_row_alignment(np.delete(TEST, 40, axis=0), TRAINING[:100], Path("test.csv"))
    with pytest.raises(InputError, match=r"extra row near row 4[12]"):
        validate_row_alignment(np.insert(TEST[:100], 40, 8, axis=0), TRAINING, Path("test.csv"))
