"""Control of the false discovery rate. It avoids scipy.stats, which is slow to import."""

import numpy as np

FDR = 0.05


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg q-values along the last axis. NaN is not counted as a test, and stays NaN."""
    order = np.argsort(p_values, axis=-1)  # NaN sorts last
    test_counts = np.isfinite(p_values).sum(axis=-1, keepdims=True)
    scaled = np.take_along_axis(p_values, order, -1) * test_counts / np.arange(1, p_values.shape[-1] + 1)
    q_values = np.empty(p_values.shape)
    np.put_along_axis(q_values, order, np.fmin.accumulate(scaled[..., ::-1], axis=-1)[..., ::-1], -1)
    return q_values
