"""The fitted attributes of an AutoClassifier, as the record that is saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from zoo.classification.panel_model import PanelModel


@dataclass(frozen=True)
class ClassifierState:
    random_state: int | None
    classes: list[Any]
    gene_count: int
    gene_ids: list[str] | None  # of all training genes; None if they had no names
    panel_indices: np.ndarray
    panel_genes: pd.DataFrame | None
    model: PanelModel
    metadata: dict[str, Any]
