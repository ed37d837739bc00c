"""A fitted model as `equation.json`: every number needed to compute its probabilities without genezoo.

docs/classification.md has the formulas as NumPy code.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.classification.class_names import get_positive_class
from zoo.classification.panel_model import PanelModel
from zoo.classification.sample_normaliser import OFFSET_AND_SCALE

EQUATION_FILE_NAME = "equation.json"


def build_equation(model: PanelModel, genes: Sequence[str], classes: Sequence[str]) -> dict[str, Any]:
    """Return the equation, with NumPy arrays as values.

    With two classes, the negative class's weights and intercept are 0, so the positive class's are its log odds. With
    more, they sum to 0 over the classes.
    """
    positive_code = get_positive_class(classes)

    def subtract_baseline(values: np.ndarray) -> np.ndarray:
        return values - (values.mean(-1, keepdims=True) if positive_code is None else values[..., [1 - positive_code]])

    calibration = model.calibration and {
        "slope": model.calibration.slope,
        "intercepts": subtract_baseline(model.calibration.intercepts),
    }
    return {
        "genes": list(genes),
        "classes": list(classes),
        "positive_class": None if positive_code is None else classes[positive_code],
        "weights": subtract_baseline(model.weights),
        "intercepts": subtract_baseline(model.bias),
        "calibration": calibration,
        "class_means": model.class_means,
        "studies": [_describe_study(model, study) for study in range(len(model.preprocessors))],
    }


def serialise_equation(equation: dict[str, Any]) -> bytes:
    return json.dumps(equation, default=lambda array: array.tolist(), indent=1).encode()


def _describe_study(model: PanelModel, study: int) -> dict[str, Any]:
    """Return one study's preprocessing. A term that is not estimated has a zero column in `design`, and so is 0."""
    preprocessor = model.preprocessors[study]
    normaliser = preprocessor.normaliser.select_terms(OFFSET_AND_SCALE)
    design = normaliser.design.astype(float)
    design[:, preprocessor.normaliser.term_count : OFFSET_AND_SCALE] = 0
    return {
        "pseudocount": preprocessor.pseudocount,
        "gene_means": normaliser.gene_means,
        "design": design,
        "precision_weights": normaliser.precision_weights,
        "prior_precisions": normaliser.prior_precisions,
        "tolerance": normaliser.tolerance,
        "low": preprocessor.range.low,
        "high": preprocessor.range.high,
        "imputed": preprocessor.range.mean,
        "scale": preprocessor.scale,
        "offset": preprocessor.offset,
        "floor": preprocessor.floor,
        "whitening": model.whitening_matrices[study],
        "distance_threshold": model.distance_thresholds[study],
    }
