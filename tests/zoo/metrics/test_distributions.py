import numpy as np

from zoo.metrics.distributions import QuantileMap, compute_row_medians


def test_quantile_map_has_one_function_for_each_sample_and_extrapolates():
    source = np.sort(np.random.default_rng(0).normal(8, 2, 900))
    values = np.tile(np.append(np.linspace(-5, 25, 50), np.nan)[:, None], 2).astype(np.float32)
    mapped = QuantileMap.from_quantiles(source, source[:, None] * [2, 0.5] + [-3, 1])(values)
    np.testing.assert_allclose(mapped, values * [2, 0.5] + [-3, 1], atol=1e-3)


def test_row_medians_ignore_missing_values():
    values = np.array([[3, 1, 2, 9], [np.nan, 5, 1, 2], [np.nan, 4, np.nan, 1], [np.nan] * 4])
    np.testing.assert_array_equal(compute_row_medians(values)[:, 0], [2.5, 2, 2.5, np.nan])
