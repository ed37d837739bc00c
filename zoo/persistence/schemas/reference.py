"""The stored form of a reference."""

from zoo.persistence.migrations.reference import MIGRATIONS
from zoo.persistence.schema import Record, Schema

_PACKAGE = "zoo.models.reference"
_ENTRIES = [
    Record("reference", f"{_PACKAGE}.model:ReferenceModel", "genes differential expression fingerprints metadata"),
    Record(
        "differential_model",
        f"{_PACKAGE}.differential:DifferentialFactorModel",
        "std factors unique_variance std_patterns study_directions study_of_direction params",
    ),
    Record(
        "inference_params",
        f"{_PACKAGE}.differential:InferenceParams",
        "noise prior_slope study_weight_exponent pattern_weight iteration_count gain held_out_variance_ratio",
    ),
    Record("expression_model", f"{_PACKAGE}.expression:ExpressionFactorModel", "mean std factors unique_variance"),
    Record(
        "sample_fingerprints",
        f"{_PACKAGE}.fingerprints:SampleFingerprints",
        "gene_orders partition_sizes is_increasing",
    ),
    Record("quantised_matrix", f"{_PACKAGE}.factors:QuantisedMatrix", "codes steps"),
]
REFERENCE_SCHEMA = Schema("reference", _ENTRIES, MIGRATIONS)
