"""The Broad's published least-squares weights, for a user who has a plate and no training set."""

from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd

from zoo.data.matrix import Matrix
from zoo.diagnostics.prediction import DiagnosticsAccumulator, PredictionBatch
from zoo.errors import InputError
from zoo.genes.matching import match_genes
from zoo.io.ols_weights import read_ols_weights
from zoo.messages import format_truncated_list
from zoo.models.reference.model import ReferenceModel
from zoo.preprocessing.expression_validator import ExpressionValidator
from zoo.preprocessing.platforms import TrainingPlatform
from zoo.validation.landmark_reader import FeatureSchema, LandmarkReader
from zoo.validation.landmark_selection import MIN_L1000_LANDMARK_COUNT
from zoo.validation.read_options import ReadOptions
from zoo.validation.scale import Scale


@dataclass(frozen=True)
class PublishedOls:
    intercept: np.ndarray
    weights: np.ndarray  # (n_targets, n_landmarks)
    target_genes: pd.DataFrame
    landmark_genes: pd.DataFrame

    metadata = landmark_model = reference = None

    @classmethod
    def read(cls, path: Path) -> PublishedOls:
        return cls(*read_ols_weights(path))

    @property
    def n_targets(self) -> int:
        return self.weights.shape[0]

    @property
    def n_landmarks(self) -> int:
        return self.weights.shape[1]

    def prepare(
        self, matrix: Matrix, read_options: ReadOptions, any_platform: bool, adapts_to_batch: bool = True
    ) -> tuple[PublishedOls, LandmarkReader]:
        """Weights cannot recognise expression, so the built-in reference validates `matrix` if it has their genes."""
        schema = FeatureSchema("the weights", self.landmark_genes, self.n_landmarks, Scale.LOG)
        reader = schema.create_reader(matrix, read_options)
        if not any_platform:
            reference = ReferenceModel.load_builtin()
            indices = match_genes(self.landmark_genes, reference.genes)
            if (is_known := indices >= 0).sum() >= MIN_L1000_LANDMARK_COUNT:
                model = reference.build_profile_model(indices[is_known])
                platform = TrainingPlatform.from_gaussian(model.landmark_model, model.reference_quantiles)
                ExpressionValidator.fit(platform).validate(reader.subsample[is_known], reader.path)
        return self, reader

    def predict(self, landmarks: np.ndarray) -> np.ndarray:
        if (is_missing := np.isnan(landmarks).any(axis=1)).any():
            raise InputError(
                f"Values are missing for {is_missing.sum()} landmark(s) "
                f"({format_truncated_list(self.landmark_genes.index[is_missing])}), and published weights cannot "
                "impute them. Provide every landmark, or use the model `builtin`."
            )
        return self.weights @ landmarks + self.intercept[:, None]

    predict_transformed = predict

    def predict_batch(self, landmarks: np.ndarray) -> PredictionBatch:
        return PredictionBatch(self.predict(landmarks), landmarks)

    def create_accumulator(self, reader: LandmarkReader) -> DiagnosticsAccumulator:
        return DiagnosticsAccumulator(reader, "the weights' own")

    def get_interval_offsets(self) -> NoReturn:
        raise InputError("Published weights have no residuals, so they give no intervals. Use the model `builtin`.")
