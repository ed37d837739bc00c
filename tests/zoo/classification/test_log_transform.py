import numpy as np

from tests.studies import simulate_arrays
from zoo.classification.log_transform import GeneRange, estimate_noise_floor, log_above_floor


def test_only_unlogged_values_are_transformed():
    logs, _ = simulate_arrays()
    for values in (logs, 2**logs):
        np.testing.assert_allclose(log_above_floor(values, estimate_noise_floor(values)), logs, atol=1e-4)


def test_negative_intensities_set_the_floor():
    values = np.array([[-8.0, 1024], [-32, 4096], [-16, 4]])
    np.testing.assert_array_equal(log_above_floor(values, estimate_noise_floor(values)), [[4, 10], [4, 12], [4, 4]])


def test_new_values_are_imputed_and_clipped_to_the_training_range():
    gene_range = GeneRange.fit_and_impute(np.array([[1, 5.0], [3, np.nan], [np.nan, 7]]))
    np.testing.assert_array_equal(gene_range.transform(np.array([[np.nan, 40], [-9, np.nan]])), [[2, 7], [1, 6]])
