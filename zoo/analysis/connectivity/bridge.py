"""Lets any gene take part in a query of a library that has only landmarks.

With W the reference's linear map from the landmarks' changes to the other genes', a query q of those genes has the
product q'(W x) = (W'q)'x with an expanded signature x. So the query is projected once, and no signature is expanded.
"""

import numpy as np
import pandas as pd

from zoo.genes.columns import get_landmark_flags
from zoo.genes.matching import match_genes
from zoo.genes.table import GeneTable
from zoo.models.reference.model import ReferenceModel
from zoo.validation.landmark_selection import MIN_L1000_LANDMARK_COUNT

MAX_LANDMARK_PANEL_SIZE = 1100
# Of the projection, relative to the query's own landmarks. The projection lies in the few directions that all
# signatures share, so with a weight of 1 it blurs a whole-transcriptome query.
BRIDGE_WEIGHT = 0.4


def has_only_landmarks(genes: pd.DataFrame) -> bool:
    """Return whether `genes` are the L1000 landmarks, or most of them."""
    if not MIN_L1000_LANDMARK_COUNT <= len(genes) <= MAX_LANDMARK_PANEL_SIZE:
        return False
    l1000_genes = GeneTable.load_builtin().genes
    landmarks = l1000_genes[get_landmark_flags(l1000_genes)]
    return bool(np.count_nonzero(match_genes(genes, landmarks) >= 0) >= MIN_L1000_LANDMARK_COUNT)


def bridge_to_landmarks(
    landmark_values: np.ndarray, landmarks: pd.DataFrame, other_values: np.ndarray, other_genes: pd.DataFrame
) -> tuple[np.ndarray, np.ndarray]:
    """Return the queries' landmarks plus the projection of their other genes, and the count of those that are not 0.

    `landmark_values` and the result have shape (n_queries, n_landmarks), and `other_values` (n_queries, n_others).
    """
    is_changed = other_values.any(axis=0)
    if not is_changed.any():
        return landmark_values, np.zeros(len(other_values), int)
    reference = ReferenceModel.load_builtin()
    landmark_columns, other_columns = (match_genes(reference.genes, genes) for genes in (landmarks, other_genes))
    inputs = np.flatnonzero(landmark_columns >= 0)
    outputs = np.flatnonzero((other_columns >= 0) & is_changed[other_columns])
    other_values = other_values[:, other_columns[outputs]]
    left, right = reference.differential.condition_on(inputs, outputs).factorise_linear_weights()
    projection = other_values @ left @ right
    # The norm that the landmarks would have if they changed as much as the other genes do.
    expected_norms = np.linalg.norm(other_values, axis=1) * np.sqrt(len(inputs) / (len(reference.genes) - len(inputs)))
    scales = BRIDGE_WEIGHT * expected_norms / np.maximum(np.linalg.norm(projection, axis=1), 1e-30)
    bridged = landmark_values.copy()
    bridged[:, landmark_columns[inputs]] += scales[:, None] * projection
    return bridged, np.count_nonzero(other_values, axis=1)
