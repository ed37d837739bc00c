import numpy as np
import pytest

from zoo.errors import InputError
from zoo.validation.scale import (
    Scale,
    detect_scale,
    estimate_depth,
    find_expression_samples,
    find_mixed_scale_samples,
    is_centred_on_zero,
    is_log_of_counts,
    normalise_counts,
    validate_scale,
)

RNG = np.random.default_rng(0)
LOGS = RNG.normal(8, 2, (978, 1)) + RNG.normal(0, 0.7, (978, 300))
SIMULATED = {
    Scale.LOG: LOGS,
    Scale.COUNTS: np.rint(2**LOGS),
    Scale.INTENSITIES: 2**LOGS - 20,
    Scale.Z_SCORES: RNG.standard_t(3, LOGS.shape),
    Scale.FRACTIONS: RNG.random(LOGS.shape),
}
SHALLOW_COUNTS = RNG.poisson(2 ** (LOGS - 9))


@pytest.mark.parametrize("scale", Scale)
@pytest.mark.parametrize("columns", [slice(None), slice(1)])
def test_scale_is_detected_from_many_samples_or_one(scale, columns):
    values = SIMULATED[scale][:, columns]
    assert detect_scale(values) is scale
    validate_scale(values, scale, "plate.gct")
    if scale is not Scale.LOG:
        with pytest.raises(InputError, match=f"plate.gct: the values look like {scale}.*log"):
            validate_scale(values, Scale.LOG, "plate.gct")
    if scale not in (Scale.LOG, Scale.FRACTIONS):
        with pytest.raises(InputError, match=f"look like {Scale.LOG}"):
            validate_scale(LOGS[:, columns], scale, "plate.gct")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param(2 ** (LOGS - 8.2), Scale.INTENSITIES, id="whole-genome FPKM"),
        pytest.param(np.maximum(2**LOGS, 200), Scale.INTENSITIES, id="intensities with an integer floor"),
        pytest.param((2**LOGS).round(1), Scale.INTENSITIES, id="intensities with one decimal"),
        pytest.param(np.where(LOGS > 8, 2**LOGS, np.rint(2**LOGS)), Scale.COUNTS, id="estimated counts"),
        pytest.param(SHALLOW_COUNTS.clip(0, 30), Scale.COUNTS, id="shallow counts"),
        pytest.param(np.rint(LOGS), Scale.LOG, id="rounded logs"),
        pytest.param(np.where(LOGS > 11, 9999, LOGS), Scale.LOG, id="logs with placeholders"),
        pytest.param(np.column_stack([2 ** LOGS[:, 0], LOGS]), Scale.LOG, id="logs with one unlogged sample"),
        pytest.param(np.full((30, 2), np.nan), Scale.LOG, id="no values"),
    ],
)
def test_ambiguous_values_have_the_expected_scale(values, expected):
    assert detect_scale(values) is expected


@pytest.mark.parametrize(("mean", "std"), [(3, 2.5), (1.5, 2), (0.3, 4)])
def test_log_rpkm_with_negative_and_missing_values_is_log_scale(mean, std):
    values = np.random.default_rng(1).normal(mean, std, (978, 50))
    values[::40] = np.nan
    assert {detect_scale(sample) for sample in values.T} == {Scale.LOG}


def test_one_unlogged_sample_in_a_batch_is_rejected():
    with pytest.raises(InputError, match=Scale.COUNTS):
        validate_scale(np.column_stack([LOGS, SIMULATED[Scale.COUNTS][:, 0]]), Scale.LOG, "plate.gct")


@pytest.mark.parametrize(
    ("majority", "last_sample", "is_mixed"),
    [
        (LOGS, 2 ** LOGS[:, 0], True),
        (2**LOGS, LOGS[:, 0], True),
        ((LOGS - 8) / 10, 30 * SIMULATED[Scale.FRACTIONS][:, 0], True),
        (SIMULATED[Scale.COUNTS], SHALLOW_COUNTS[:, 0].clip(0, 30), False),
        (LOGS, np.full(len(LOGS), np.nan), False),
    ],
)
def test_mixed_scale_samples_are_the_minority(majority, last_sample, is_mixed):
    mask = find_mixed_scale_samples(np.column_stack([majority, last_sample]))
    assert mask.tolist() == [False] * majority.shape[1] + [is_mixed]


def test_expression_samples_are_distinguished_from_changes():
    changes = SIMULATED[Scale.Z_SCORES][:, 0]
    samples = [changes, changes + 1, np.zeros(978), LOGS[:, 0], np.log1p(SHALLOW_COUNTS[:, 0]), 2 ** (changes / 5)]
    assert find_expression_samples(np.column_stack(samples)).tolist() == [False] * 3 + [True] * 3
    assert [is_centred_on_zero(values) for values in (10 * changes, LOGS, np.full(3, np.nan))] == [True, False, False]


def test_log_of_counts_is_detected_only_without_depth_normalisation():
    assert is_log_of_counts(np.log2(1 + SHALLOW_COUNTS).round(2))
    assert not is_log_of_counts(normalise_counts(SHALLOW_COUNTS))
    assert not is_log_of_counts(np.rint(LOGS - 6))


def test_normalised_counts_do_not_depend_on_depth():
    counts = SHALLOW_COUNTS[:, :1] * [1, 2, 7]
    np.testing.assert_allclose(estimate_depth(counts) / estimate_depth(counts)[0], [1, 2, 7])
    np.testing.assert_allclose(np.ptp(normalise_counts(counts), axis=1), 0, atol=1e-6)


@pytest.mark.parametrize("name", ["tcga_rnaseq", "affymetrix"])
def test_every_real_log_sample_is_log_scale(real_data, name):
    values = np.load(real_data / f"{name}.npz")["hundredths"][:977] / 100
    assert {detect_scale(sample) for sample in values.T} == {Scale.LOG}
    assert not find_mixed_scale_samples(values).any()
