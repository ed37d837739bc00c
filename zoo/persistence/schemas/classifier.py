"""The stored form of a classifier. Each listed field is stored under its own name."""

from zoo.persistence.migrations.classifier import MIGRATIONS
from zoo.persistence.schema import Record, Schema

_ENTRIES = [
    Record(
        "classifier",
        "zoo.classification.state:ClassifierState",
        "random_state classes gene_count gene_ids panel_indices panel_genes model metadata",
    ),
    Record(
        "panel_model",
        "zoo.classification.panel_model:PanelModel",
        "weights bias calibration preprocessors",
        "class_priors class_means marker_std whitening_matrices distance_thresholds",
    ),
    Record("calibration", "zoo.classification.discriminants:Calibration", "slope intercepts"),
    Record(
        "study_preprocessor",
        "zoo.classification.preprocessor:StudyPreprocessor",
        "pseudocount floor normaliser range scale offset",
    ),
    Record(
        "sample_normaliser",
        "zoo.classification.sample_normaliser:SampleNormaliser",
        "term_count gene_means precision_weights class_offsets tolerance",
    ),
    Record("gene_range", "zoo.classification.log_transform:GeneRange", "low high mean"),
]
CLASSIFIER_SCHEMA = Schema("classifier", _ENTRIES, MIGRATIONS)
