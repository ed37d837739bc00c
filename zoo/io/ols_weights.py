"""The Broad's inference model from GEO GSE92743: targets x (an intercept called OFFSET, then the landmarks)."""

from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.matrix import check_size
from zoo.errors import InputError
from zoo.io.reading import load_matrix


def read_ols_weights(path: Path | str) -> tuple[np.ndarray, np.ndarray, pd.DataFrame, pd.DataFrame]:
    """Return the intercept (n_targets,), the weights (n_targets, n_landmarks), the targets and the landmarks."""
    matrix = load_matrix(path, keep_probes=True)
    rows, columns = matrix.genes, matrix.samples
    if rows is not None and columns is not None:
        for targets, landmarks, orient in ((rows, columns, np.asarray), (columns, rows, np.transpose)):
            is_offset = np.asarray(landmarks.index.str.upper() == "OFFSET")
            if is_offset.sum() == 1 and len(is_offset) > 1:
                check_size(matrix.path, *matrix.shape, in_memory=True)
                values = orient(matrix.read())
                if np.isnan(values).any():
                    raise InputError(f"{path}: some of the weights are missing. Download the file again.")
                weights = np.ascontiguousarray(values[:, ~is_offset])
                return values[:, is_offset][:, 0], weights, targets, landmarks[~is_offset]
    raise InputError(
        f"{path} is not a model: the Broad's OLS weights have a column called OFFSET, and this file has none. "
        "Check which file is given as the model."
    )
