import numpy as np
import pytest

from zoo.analysis.top_genes import find_largest


@pytest.mark.parametrize("column_count", [0, 4, 25, 1000])
def test_largest_values_equal_full_sort(column_count):
    values = np.random.default_rng(0).normal(size=(5, column_count)).round(1)
    values[0], values[1], values[2, ::2], values[3, : column_count // 2] = np.nan, 0, np.nan, -1
    for row, indices in zip(values, find_largest(values, 10), strict=True):
        assert row[indices[indices >= 0]].tolist() == sorted(row[row > 0], reverse=True)[:10]
