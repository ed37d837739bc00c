"""A fitted ensemble: everything that prediction needs, and the validation results. Matrices are genes x samples."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix
from zoo.diagnostics.leave_one_out import LeaveOneOutResult
from zoo.diagnostics.novelty import NoveltyDetector
from zoo.diagnostics.prediction import PredictionBatch, PredictionDiagnostics
from zoo.diagnostics.uncertainty import MIN_INTERVAL_SAMPLE_COUNT, UncertaintyModel
from zoo.ensemble.adaptation import adapt_to_platform, blend_with_reference
from zoo.ensemble.backfill import backfill_format_1
from zoo.ensemble.metadata import EnsembleMetadata
from zoo.ensemble.mixture import Mixture, MixturePredictor
from zoo.ensemble.prediction import EnsembleAccumulator
from zoo.ensemble.reference_blend import ReferenceBlend
from zoo.errors import InputError
from zoo.genes.matching import get_symbols
from zoo.io import spreadsheet
from zoo.metrics.distributions import QuantileMap
from zoo.models.family import FAMILIES, Family, FittedFamily
from zoo.persistence.schemas.ensemble import ENSEMBLE_SCHEMA
from zoo.persistence.serialisation import load_model, save_model
from zoo.preprocessing.landmark_model import LandmarkModel
from zoo.preprocessing.pipeline import TransformedBatch
from zoo.preprocessing.preprocessor import Preprocessor
from zoo.validation.duplicates import find_duplicates
from zoo.validation.landmark_reader import FeatureSchema, LandmarkReader
from zoo.validation.read_options import ReadOptions

# Invalid samples have a self-check near 0, so only those below this are compared with the training samples.
MAX_INVALID_SELF_CHECK = 0.3

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class Ensemble:
    preprocessor: Preprocessor
    members: list[FittedFamily]
    mixture: Mixture
    novelty_detector: NoveltyDetector
    uncertainty: UncertaintyModel
    gene_metrics: dict[str, Any]  # columns of the gene table
    leaderboard: list[dict[str, Any]]
    metadata: EnsembleMetadata
    calibration_landmarks: np.ndarray | None  # to recognise the samples whose targets it was fitted on
    landmark_genes: pd.DataFrame | None
    target_genes: pd.DataFrame | None
    output_map: QuantileMap | None = None  # from the training set's units, if the output is not in the input's
    reference_blend: ReferenceBlend | None = None

    reference = None  # an ensemble has fixed landmarks

    @property
    def landmark_model(self) -> LandmarkModel:
        return self.preprocessor.landmark_model

    @property
    def n_landmarks(self) -> int:
        return len(self.landmark_model.mean)

    @property
    def n_targets(self) -> int:
        return len(self.mixture.offset)

    def prepare(
        self, matrix: Matrix, read_options: ReadOptions, any_platform: bool, adapts_to_batch: bool = True
    ) -> tuple[Ensemble, LandmarkReader]:
        scale, quantiles = self.preprocessor.scale, self.preprocessor.source_platform.quantiles
        schema = FeatureSchema("the model", self.landmark_genes, self.n_landmarks, scale, quantiles)
        reader = schema.create_reader(matrix, read_options)
        if not any_platform:
            self._validate(reader, read_options)
        ensemble = self.disable_adaptation() if any_platform else self
        return adapt_to_platform(ensemble, reader.subsample) if adapts_to_batch else ensemble, reader

    def _validate(self, reader: LandmarkReader, read_options: ReadOptions) -> None:
        if read_options.row_names:
            reader.validate_row_order(self.preprocessor.source_platform.training_subsample)
        self.preprocessor.validate(reader.subsample, reader.path)
        if (
            self.calibration_landmarks is not None
            and find_duplicates(self.calibration_landmarks, reader.subsample).any()
        ):
            log.warning(
                f"Some samples of {reader.path} are offline samples, whose truth this model was fitted on. Their "
                "predictions are far better than a new sample's would be. `genezoo run`, or fit(..., unlabelled=), "
                "excludes them from the fit."
            )

    def disable_adaptation(self) -> Ensemble:
        """Return the ensemble for `any_platform`, which takes the samples as they are."""
        return replace(self, preprocessor=self.preprocessor.disable_adaptation())

    def adapt_to_batch(self, landmarks: np.ndarray) -> Ensemble:
        """Return the ensemble as if it had been fitted with `landmarks`, a batch from its platform, to predict."""
        return blend_with_reference(
            replace(self, preprocessor=self.preprocessor.convert_units_of(landmarks)), landmarks
        )

    def predict(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the targets in output units. `landmarks` are as measured, and may contain NaN."""
        return self._predict_targets(landmarks, self.preprocessor.pipeline.transform(landmarks))

    def predict_transformed(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the members' prediction, for `landmarks` in the training set's units and without NaN."""
        return self._mixture_predictor.predict(landmarks)

    def predict_batch(self, landmarks: np.ndarray) -> PredictionBatch:
        """Return what `predict` does, with each sample's diagnostics."""
        batch = self.preprocessor.pipeline.transform(landmarks)
        loo_result = LeaveOneOutResult.from_batch(batch, self.landmark_model)
        is_invalid = loo_result.correlation < MAX_INVALID_SELF_CHECK
        if is_invalid.any():
            validator = self.preprocessor.expression_validator
            is_invalid[is_invalid] = (
                validator.compute_max_correlations(landmarks[:, is_invalid]) < validator.min_correlation
            )
        columns = {
            "self_check": loo_result.correlation,
            "novelty": self.novelty_detector.compute_novelty(self.landmark_model.standardise(batch.values)),
            "is_invalid": is_invalid,
            "is_cross_platform": batch.is_cross_platform,
            "output_scale": batch.output_scale,
            "loo_rmse": loo_result.rmse,
            "standardised_loo_rmse": loo_result.standardised_rmse,
        }
        blend = self.reference_blend
        return PredictionBatch(
            self._predict_targets(landmarks, batch),
            self.output_map(batch.normalised) if self.output_map else landmarks,
            pd.DataFrame(columns),
            blend.blend_loo_pair(landmarks, batch)
            if blend and blend.weight
            else (batch.normalised, batch.loo_predictions),
        )

    def _predict_targets(self, landmarks: np.ndarray, batch: TransformedBatch) -> np.ndarray:
        blend = self.reference_blend
        if blend and blend.replaces_prediction:
            return blend.blend_targets(landmarks, None)
        targets = self.preprocessor.pipeline.inverse_transform(self.predict_transformed(batch.values), batch)
        return blend.blend_targets(landmarks, targets) if blend and blend.weight else targets

    @cached_property
    def _mixture_predictor(self) -> MixturePredictor:
        return MixturePredictor(self.mixture, self.members, self.landmark_model.mean, self.landmark_model.std)

    def create_accumulator(self, reader: LandmarkReader) -> EnsembleAccumulator:
        return EnsembleAccumulator(self, reader)

    def get_interval_offsets(self) -> np.ndarray:
        """Return the offsets from a typical sample's prediction to its 90% bounds, of shape (n_targets, 2)."""
        if self.uncertainty.interval_offsets is None:
            raise InputError(
                f"This model gives no intervals: it has fewer than {MIN_INTERVAL_SAMPLE_COUNT} validation samples "
                "from its platform. Fit it again, with more samples if it had so few."
            )
        return self.uncertainty.interval_offsets

    def get_gene_names(self) -> pd.DataFrame:
        """Return a row for each target, with the column `gene` and, if it differs from that, `symbol`."""
        if self.target_genes is None:
            return pd.DataFrame({"gene": np.arange(1, self.n_targets + 1)})
        ids, symbols = self.target_genes.index.tolist(), get_symbols(self.target_genes)
        return pd.DataFrame({"gene": ids} | ({} if symbols == ids else {"symbol": symbols}))

    def get_gene_table(self) -> pd.DataFrame:
        return self.get_gene_names().assign(**self.gene_metrics)

    def add_expected_scores(self, diagnostics: PredictionDiagnostics) -> Ensemble:
        """Return the ensemble with the scores that `diagnostics` estimates in its gene table."""
        if diagnostics.estimate is None:
            return self
        expected = diagnostics.estimate.genes.drop(columns=["gene", "symbol"], errors="ignore")
        return replace(self, gene_metrics=self.gene_metrics | {name: expected[name].to_numpy() for name in expected})

    def export_tables(self) -> dict[str, bytes]:
        tables = {"genes.csv": self.get_gene_table(), "leaderboard.csv": pd.DataFrame(self.leaderboard)}
        return {name: spreadsheet.to_csv(table) for name, table in tables.items() if len(table)}

    def save(self, directory: Path, artifacts: Mapping[str, bytes] | None = None) -> None:
        save_model(directory, ENSEMBLE_SCHEMA, self, {**self.export_tables(), **(artifacts or {})})

    @classmethod
    def load(cls, directory: Path, families: Sequence[Family] = ()) -> Ensemble:
        """`families` supplies the members' families that are not registered."""

        def resolve_family(name: str) -> Family:
            try:
                return next((family for family in families if family.name == name), None) or FAMILIES.get(name)()
            except InputError as error:
                raise InputError(
                    f"The model in {directory} needs the family {name!r}, and a model may not import code by itself. "
                    'Install the package that provides the family, or name its class with `families="module:Class"`.'
                ) from error

        return load_model(directory, ENSEMBLE_SCHEMA, resolve_family, backfills={1: backfill_format_1})
