"""The table that describes a fitted panel."""

import numpy as np
import pandas as pd

from zoo.classification.auto import AutoClassifier
from zoo.classification.class_names import get_reported_classes
from zoo.classification.estimator import TrainingData
from zoo.classification.splits import get_study_rows
from zoo.genes.matching import get_symbols, make_gene_frame


def transform_training_panel(classifier: AutoClassifier, data: TrainingData) -> np.ndarray:
    """Return the training samples on the model's scale, with shape (n_samples, n_panel_genes)."""
    values = data.values[:, classifier.panel_].astype(float)
    for preprocessor, rows in zip(classifier.model_.preprocessors, get_study_rows(data.studies), strict=True):
        values[rows] = preprocessor.transform(values[rows])[0]
    return values


def make_panel_table(classifier: AutoClassifier, stds: np.ndarray, selection_frequencies: np.ndarray) -> pd.DataFrame:
    """Return the rows of `panel.csv`, indexed by position in the panel and sorted by weight times `stds`."""
    genes, equation = classifier.genes_, classifier.get_equation()
    if genes is None:
        genes = make_gene_frame(f"row {index + 1}" for index in classifier.panel_)
    table = pd.DataFrame({"probe": genes.index, "symbol": get_symbols(genes)}, dtype=object)
    table["symbol"] = table["symbol"].where(table["symbol"] != table["probe"], "")
    for column in genes.columns[genes.columns.astype(str).str.lower() == "description"]:
        table["description"] = genes[column].to_numpy()
    classes, weights, is_marker = equation["classes"], equation["weights"], classifier.model_.is_marker
    table["role"] = np.where(is_marker, "marker", "reference")
    for code in get_reported_classes(classes):
        table["weight" if len(classes) == 2 else f"weight {classes[code]}"] = weights[:, code]
    table["chosen"] = selection_frequencies
    table["favours"] = np.where(is_marker, np.array(classes)[weights.argmax(axis=1)], "")
    return table.iloc[np.argsort(-stds * np.linalg.norm(weights, axis=1), kind="stable")]
