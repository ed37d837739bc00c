"""Migrations of a stored classifier."""

import numpy as np

from zoo.persistence.migrations.documents import make_gene_table, make_record
from zoo.persistence.storage import Document

FORMAT_1_DISTANCE_THRESHOLD = 1.4  # the minimum outlier threshold of format 2
RANGE_WIDTH_IN_STDS = 4  # the approximate width of a gene's training range


def migrate_format_1(document: Document) -> Document:
    """Format 1 had one study and no sample normalisation. Its only training statistics are gene means and ranges."""
    preparation, rule, metadata = document["preparation"], document["rule"], document["about"]
    gene_count, class_count = rule["weights"].shape
    range_widths = preparation["high"] - preparation["low"]
    class_sizes = np.array(list(metadata.get("class_sizes", {}).values()) or [1] * class_count)
    is_logged = preparation["floor"] is None
    preprocessor = {
        "added": None if is_logged else 0,
        "floor": float(preparation["low"].min(initial=0) if is_logged else np.log2(preparation["floor"])),
        "levelling": {
            "terms": 0,
            "profile": preparation["mean"],
            "trust": np.zeros_like(range_widths),
            "leeway": 0,
            "differences": np.zeros((gene_count, 0)),
        },
        "range": {key: preparation[key] for key in ("low", "high", "mean")},
        "stretch": 1.0,
        "shift": np.zeros_like(range_widths),
    }
    model = {
        "weights": rule["weights"],
        "bias": rule["bias"],
        "laboratories": [preprocessor],
        "shares": class_sizes / class_sizes.sum(),
        "centres": np.tile(preparation["mean"], (class_count, 1)),
        "deviation": float(np.median(range_widths / RANGE_WIDTH_IN_STDS)) if gene_count else 1.0,
        # The class means are unknown, so the distance is scaled by the range, which spans all classes.
        "whitenings": np.diag(1 / range_widths)[None],
        "limits": np.array([FORMAT_1_DISTANCE_THRESHOLD]),
    }
    return document | {"model": model, "annotations": metadata.get("annotations", {})}


def migrate_format_2(document: Document) -> Document:
    """Format 2 did not record the calibration apart from the weights and bias that include it."""
    model = document["model"] | {"calibration": None}
    model = make_record(
        "panel_model",
        model | {"laboratories": [_migrate_preprocessor(fields) for fields in model["laboratories"]]},
        preprocessors="laboratories",
        class_priors="shares",
        class_means="centres",
        marker_std="deviation",
        whitening_matrices="whitenings",
        distance_thresholds="limits",
    )
    panel_genes = None
    if document["genes"] is not None:
        panel_genes = make_gene_table(
            [document["genes"][index] for index in document["panel"]], document["annotations"]
        )
    fields = {
        "random_state": document["random_state"],
        "classes": document["classes"],
        "gene_count": document["n_genes"],
        "gene_ids": document["genes"],
        "panel_indices": document["panel"],
        "panel_genes": panel_genes,
        "model": model,
        "metadata": document["about"],
    }
    return make_record("classifier", fields)


def _migrate_preprocessor(fields: Document) -> Document:
    normaliser = make_record(
        "sample_normaliser",
        fields["levelling"],
        term_count="terms",
        gene_means="profile",
        precision_weights="trust",
        class_offsets="differences",
        tolerance="leeway",
    )
    return make_record(
        "study_preprocessor",
        fields | {"levelling": normaliser, "range": make_record("gene_range", fields["range"])},
        pseudocount="added",
        normaliser="levelling",
        scale="stretch",
        offset="shift",
    )


MIGRATIONS = {1: migrate_format_1, 2: migrate_format_2}
