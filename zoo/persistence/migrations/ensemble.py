"""Migrations of a stored ensemble. Formats 1 and 2 stored the class names, field names and phrases of their release."""

from typing import Any

from zoo.persistence.migrations.documents import make_enum_member, make_gene_table, make_record
from zoo.persistence.migrations.families import migrate_format_1_state
from zoo.persistence.storage import Document

FORMAT_2_TYPE_KEY = "$part"
# Format 2 class name -> the format 3 tag, and the keys that were renamed, as new -> previous.
_RECORDS: dict[str, tuple[str, dict[str, str]]] = {
    "family": ("family", {}),
    "About": (
        "metadata",
        {
            "version": "genezoo",
            "platform_description": "platform",
            "validation_mode": "mode",
            "validation_description": "validation",
            "training_digest": "training",
            "run_id": "run",
            "has_1d_target": "flat",
        },
    ),
    "Scores": ("scores", {}),
    "Trust": (
        "uncertainty_model",
        {"interval_offsets": "interval", "loo_rmse": "misfit", "scales_with_loo_rmse": "widens"},
    ),
    "ValidatedGenes": ("gene_validation", {"prediction_std": "spread", "mean": "level"}),
    "Fitted": ("fitted_family", {"mean": "centre", "std": "spread"}),
    "Mixture": ("mixture", {"weights": "gains", "residual_model": "learner", "tail_shrinkage": "tails"}),
    "TailShrinkage": ("tail_shrinkage", {"mean": "centre", "bounds": "ends"}),
    "Novelty": ("novelty_detector", {"samples": "exemplars", "median_distance": "usual", "outlier_threshold": "fence"}),
    "Intake": ("preprocessor", {"source_platform": "training", "target_platform": "served"}),
    "LandmarkModel": ("landmark_model", {"mean": "centre", "std": "spread"}),
    "TrainingPlatform": (
        "source_platform",
        {"training_subsample": "exemplars", "quantiles": "profile", "loo_rmse": "misfit"},
    ),
    "OtherPlatform": ("target_platform", {"quantiles": "profile", "centroid_correlation": "agreement"}),
    "Slopes": (
        "slope_model",
        {
            "landmark_medians": "measured",
            "prediction_medians": "left_out",
            "pooled_slope": "usual",
            "prior_weight": "prior",
        },
    ),
    "Curves": ("quantile_map", {}),
}
_SCALES = {
    "log-scale expression": "log",
    "raw counts": "counts",
    "unlogged intensities": "intensities",
    "z-scores": "z_scores",
    "fractions between 0 and 1": "fractions",
}
_UNITS = {"the samples' own": "input", "the offline truth's": "calibration", "the training set's": "training"}
_CANDIDATES = {"stack": "stack", "contest baseline": "baseline"}
_MODES = {"held out": "held_out", "joined": "joined", "paired": "paired", "reference": "reference"}


def migrate_format_1(document: Document) -> Document:
    """Return a format 2 document, with None for the statistics that the loader's backfill computes."""

    def tag(class_name: str, fields: Document | None, **defaults: Any) -> Document | None:
        return None if fields is None else {FORMAT_2_TYPE_KEY: class_name} | defaults | fields

    metadata, intake, mixture = document["about"], document["intake"], document["mixture"]
    is_paired = _UNITS[metadata["units"]] == "calibration"
    landmark_model = tag("LandmarkModel", intake["filler"])
    platform = tag(
        "TrainingPlatform",
        intake["training"],
        **dict.fromkeys(("profile", "model", "misfit", "worst_misfit", "isolation")),
    )
    transform = tag("DirectRoute", {"model": landmark_model, "alignment": tag("Alignment", intake["alignment"])})
    if not (intake["alignment"] or is_paired):
        metadata["units"] = "the samples' own"
        # A calibration set may differ from the training set. Adaptation would then alter that platform's own samples.
        if metadata["align"] == "auto" and document["offline_landmarks"] is None:
            fields = {"model": landmark_model, "platform": platform, "maps_back": True, "by_misfit": False}
            transform = tag("AdaptiveRoute", fields, target_means=None, units=None)
    metadata["mode"] = "paired" if is_paired else "held out" if document["offline_landmarks"] is None else "joined"
    metadata["scores"] = tag("Scores", metadata["scores"], standard_error=None)
    for fitted in document["models"]:
        fitted["state"] = migrate_format_1_state(fitted["family"], fitted["state"])
        fitted["family"] = tag("family", {"name": fitted["family"]})
    for row in document["leaderboard"]:
        if row["candidate"] == "OLS baseline":
            row["candidate"] = "contest baseline"
    target_platform = tag("OtherPlatform", intake["served"])
    return {
        "intake": tag("Intake", {"scale": intake["scale"]}, training=platform, served=target_platform, route=transform),
        "models": [tag("Fitted", fitted, extrapolates=False) for fitted in document["models"]],
        "mixture": tag("Mixture", mixture, tails=tag("TailShrinkage", mixture.get("taming"), ends=None)),
        "novelty": tag("Novelty", document["novelty"]),
        "trust": tag(
            "Trust", {"interval": document["interval"], "widens": False}, misfit=None, targets=None, landmarks=None
        ),
        "about": tag("About", metadata, training="", run=None, flat=False),
        "to_output_units": None,
        **{key: tag("genes", document[key]) for key in ("landmark_genes", "target_genes")},
        **{key: document[key] for key in ("reliability", "leaderboard", "offline_landmarks")},
    }


def migrate_format_2(document: Document) -> Document:
    preprocessor, metadata = document["intake"], document["about"]
    preprocessor["scale"] = make_enum_member("scale", _SCALES[preprocessor["scale"]])
    metadata["units"] = make_enum_member("output_units", _UNITS[metadata["units"]])
    metadata["mode"] = make_enum_member("validation_mode", _MODES[metadata["mode"]])
    for row in document["leaderboard"]:
        if row["candidate"] in _CANDIDATES:
            row["candidate"] = make_enum_member("candidate", _CANDIDATES[row["candidate"]])
    _add_platform_thresholds(preprocessor["training"])
    preprocessor |= _convert_route(preprocessor.pop("route"), preprocessor["training"], document["trust"]["targets"])
    document["trust"] |= {"detects_bias": False, "bias_factor": 2.0}
    return make_record(
        "ensemble",
        _retag_records(document) | {"reference_blend": None},
        members="models",
        preprocessor="intake",
        novelty_detector="novelty",
        uncertainty="trust",
        gene_metrics="reliability",
        metadata="about",
        calibration_landmarks="offline_landmarks",
        output_map="to_output_units",
    )


def _add_platform_thresholds(platform: Document) -> None:
    """Format 2 stored statistics of the training samples, and had the thresholds as constants of the code."""
    thresholds: tuple[float | None, ...]
    if platform["misfit"] is None:  # format 1
        thresholds = None, None, None, None
    elif platform["exemplars"].shape[1] == 1:  # a reference
        thresholds = 0, 1e-6, -1, 0
    else:
        batch_rmse = max(0.95, 1.5 * platform["misfit"])
        sample_rmse = max(batch_rmse * (1 + 4 / len(platform["profile"]) ** 0.5), 1.25 * platform["worst_misfit"])
        thresholds = batch_rmse, sample_rmse, max(3 * platform["isolation"], 0.25), 3.0
    names = "max_batch_loo_rmse", "max_sample_loo_rmse", "max_neighbour_distance", "noise_variance"
    platform |= zip(names, thresholds, strict=True)


def _convert_route(route: Document, platform: Document, target_validation: Document | None) -> Document:
    """Return the preprocessor's `pipeline` and `adaptation` that are equivalent to one of format 2's three routes."""
    model, alignment, adaptation = route["model"], route.get("alignment"), "none"
    pipeline: Document = {"normalisers": [], "correctors": [], "trend": None}
    pipeline |= {"is_cross_platform": False, "restores_units": True}

    def make_trend(target_means: Any, noise_variance: float, denoises: bool) -> Document:
        fields = {"target_means": target_means, "noise_variance": noise_variance, "denoises": denoises}
        return make_record("trend_correction", {"landmark_model": model} | fields)

    gene_scalers = []
    if alignment:
        pipeline["normalisers"] = normalisers = [
            make_record("quantile_normaliser", {"quantiles": alignment["profile"]})
        ]
        if alignment["offset"].any():
            gene_scalers = [make_record("gene_scaler", {"scale": alignment["gain"], "offset": alignment["offset"]})]
    match route[FORMAT_2_TYPE_KEY]:
        case "DirectRoute" if alignment:
            normalisers += gene_scalers
        case "AdaptiveRoute" if len(model["centre"]) >= 10:
            adapter = {"platform": platform, "landmark_model": model, "uses_loo_rmse": route["by_misfit"]}
            normalisers, adaptation = [make_record("sample_adapter", adapter)], "per_sample"
            if route["units"] is not None:
                conversion = {"batch_quantiles": route["units"], "model_quantiles": platform["profile"]}
                normalisers.insert(0, make_record("unit_conversion", conversion))
            trend = make_trend(route["target_means"], 3.0, denoises=True)
            pipeline |= {"normalisers": normalisers, "trend": trend, "restores_units": route["maps_back"]}
        case "RestoringRoute" if alignment and target_validation:
            calibration = {
                "batch_quantiles": route["profile"],
                "output_scale": max(float(route["profile"].std()), 1e-6) / max(float(alignment["profile"].std()), 1e-6),
                "level_tolerance": 0.6 if gene_scalers else 0.03,
                "slope_model": route["slopes"],
                "target_levels": route["levels"],
                "target_centres": route["centre"],
                "target_scales": route["gains"],
            }
            trend = make_trend(target_validation["level"], platform["noise_variance"], denoises=False)
            correctors = [make_record("batch_calibration", calibration), *gene_scalers]
            pipeline |= {"correctors": correctors, "trend": trend, "is_cross_platform": True}
    return {
        "pipeline": make_record("pipeline", {"landmark_model": model} | pipeline),
        "adaptation": make_enum_member("adaptation", adaptation),
    }


def _retag_records(value: Any) -> Any:
    if isinstance(value, list):
        return [_retag_records(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get(FORMAT_2_TYPE_KEY) == "genes":
        return make_gene_table(value["index"], value["data"])
    fields = {key: _retag_records(item) for key, item in value.items() if key != FORMAT_2_TYPE_KEY}
    if FORMAT_2_TYPE_KEY not in value:
        return fields
    tag, previous_keys = _RECORDS[value[FORMAT_2_TYPE_KEY]]
    return make_record(tag, fields, **previous_keys)


MIGRATIONS = {1: migrate_format_1, 2: migrate_format_2}
