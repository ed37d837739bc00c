"""The pyfunc loader of registered models, which store this module's name. Inputs have shape (n_samples, n_genes)."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.persistence.storage import read_model_type


@dataclass(frozen=True)
class ServedModel:
    predict_samples: Callable[[Any], Any]

    def predict(self, model_input: Any) -> Any:
        return self.predict_samples(_to_table(model_input))


def _to_table(model_input: Any) -> pd.DataFrame | np.ndarray:
    """Convert a request, which in JSON may be a list for each gene, a record for each sample, or a single record."""
    if isinstance(model_input, pd.DataFrame):
        return model_input
    if isinstance(model_input, dict):
        return pd.DataFrame({gene: np.atleast_1d(values) for gene, values in model_input.items()})
    if isinstance(model_input, list) and model_input and isinstance(model_input[0], dict):
        return pd.DataFrame(model_input)
    return np.asarray(model_input)


def _load_pyfunc(path: str) -> ServedModel:
    if read_model_type(Path(path)) == "classifier":
        from zoo.classification.auto import AutoClassifier

        return ServedModel(AutoClassifier.load(path).calls)
    from zoo.imputer import GeneImputer

    imputer = GeneImputer.load(path)
    has_gene_names = hasattr(imputer, "feature_names_in_")
    return ServedModel(imputer.predict if has_gene_names else lambda samples: imputer.predict(np.asarray(samples)))
