"""The stored form of an ensemble. A keyword is a stored name, and its value is the name in code."""

from zoo.persistence.migrations.ensemble import MIGRATIONS
from zoo.persistence.schema import Enumeration, Plugin, Record, Schema
from zoo.persistence.schemas.reference import REFERENCE_SCHEMA

_ENTRIES = [
    Record(
        "ensemble",
        "zoo.ensemble.model:Ensemble",
        "preprocessor members mixture novelty_detector uncertainty gene_metrics leaderboard metadata",
        "calibration_landmarks landmark_genes target_genes output_map reference_blend",
    ),
    Record(
        "metadata",
        "zoo.ensemble.metadata:EnsembleMetadata",
        "units describes_test seed stack align blend params tuned scores has_1d_target",
        version="genezoo",
        platform_description="platform",
        validation_mode="mode",
        validation_description="validation",
        training_digest="training",
        run_id="run",
    ),
    Record(
        "scores",
        "zoo.ensemble.metadata:ValidationScores",
        "score_raw mae standard_error score_raw_ols score_total score_final",
    ),
    Record("fitted_family", "zoo.models.family:FittedFamily", "family params state quantiles extrapolates mean std"),
    Record("mixture", "zoo.ensemble.mixture:Mixture", "offset weights residual_model tail_shrinkage"),
    Record("tail_shrinkage", "zoo.ensemble.tail_shrinkage:TailShrinkage", "step table mean bounds"),
    Record(
        "reference_blend",
        "zoo.ensemble.reference_blend:ReferenceBlend",
        "differential landmark_indices target_indices weight landmark_medians target_offsets max_distance",
        "reference_predictor",
    ),
    Record(
        "uncertainty_model",
        "zoo.diagnostics.uncertainty:UncertaintyModel",
        "interval_offsets loo_rmse targets landmarks scales_with_loo_rmse detects_bias bias_factor",
    ),
    Record(
        "gene_validation", "zoo.diagnostics.uncertainty:GeneValidation", "correlation fraction_rank prediction_std mean"
    ),
    Record("novelty_detector", "zoo.diagnostics.novelty:NoveltyDetector", "samples median_distance outlier_threshold"),
    Record(
        "preprocessor",
        "zoo.preprocessing.preprocessor:Preprocessor",
        "scale source_platform target_platform pipeline adaptation",
    ),
    Record(
        "source_platform",
        "zoo.preprocessing.platforms:TrainingPlatform",
        "training_subsample quantiles model loo_rmse max_batch_loo_rmse max_sample_loo_rmse max_neighbour_distance",
        "noise_variance",
    ),
    Record("target_platform", "zoo.preprocessing.platforms:TargetPlatform", "quantiles centroid centroid_correlation"),
    Record(
        "pipeline",
        "zoo.preprocessing.pipeline:TransformPipeline",
        "landmark_model normalisers correctors trend is_cross_platform restores_units",
    ),
    Record("unit_conversion", "zoo.preprocessing.transforms:UnitConversion", "batch_quantiles model_quantiles"),
    Record("quantile_normaliser", "zoo.preprocessing.transforms:QuantileNormaliser", "quantiles"),
    Record("gene_scaler", "zoo.preprocessing.transforms:GeneScaler", "scale offset"),
    Record("sample_adapter", "zoo.preprocessing.transforms:SampleAdapter", "platform landmark_model uses_loo_rmse"),
    Record(
        "trend_correction",
        "zoo.preprocessing.trend:TrendCorrection",
        "landmark_model target_means noise_variance denoises",
    ),
    Record(
        "batch_calibration",
        "zoo.preprocessing.batch_calibration:BatchCalibration",
        "batch_quantiles output_scale level_tolerance slope_model target_levels target_centres target_scales",
    ),
    Record(
        "slope_model",
        "zoo.preprocessing.batch_calibration:SlopeModel",
        "landmark_medians prediction_medians pooled_slope prior_weight",
    ),
    Record("landmark_model", "zoo.preprocessing.landmark_model:LandmarkModel", "mean std precision"),
    Record("quantile_map", "zoo.metrics.distributions:QuantileMap", "start step values"),
    Plugin("family", "zoo.models.family:Family"),
    Enumeration(
        "scale",
        "zoo.validation.scale:Scale",
        log="LOG",
        counts="COUNTS",
        intensities="INTENSITIES",
        z_scores="Z_SCORES",
        fractions="FRACTIONS",
    ),
    Enumeration(
        "output_units",
        "zoo.ensemble.metadata:OutputUnits",
        input="INPUT",
        calibration="CALIBRATION",
        training="TRAINING",
    ),
    Enumeration(
        "validation_mode",
        "zoo.ensemble.metadata:ValidationMode",
        held_out="HELD_OUT",
        joined="JOINED",
        paired="PAIRED",
        reference="REFERENCE",
    ),
    Enumeration(
        "adaptation",
        "zoo.preprocessing.preprocessor:Adaptation",
        none="NONE",
        per_sample="PER_SAMPLE",
        per_batch="PER_BATCH",
    ),
    Enumeration("candidate", "zoo.ensemble.leaderboard:CandidateName", stack="STACK", baseline="BASELINE"),
]
ENSEMBLE_SCHEMA = Schema("ensemble", [*_ENTRIES, *REFERENCE_SCHEMA.entries], MIGRATIONS)
