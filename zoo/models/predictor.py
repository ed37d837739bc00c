"""The interfaces of everything that infers targets from landmarks. Matrices are genes x samples."""

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from zoo.data.matrix import Matrix
    from zoo.diagnostics.prediction import DiagnosticsAccumulator, PredictionBatch
    from zoo.models.reference.model import ReferenceModel
    from zoo.preprocessing.landmark_model import LandmarkModel
    from zoo.validation.landmark_reader import LandmarkReader
    from zoo.validation.read_options import ReadOptions


class Predictor(Protocol):
    """Implemented by a fitted family (the reference is one), a mixture of them, published weights and an ensemble."""

    def predict(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the targets, of shape (n_targets, n_samples). Each column depends only on its own landmarks."""


class LoadedModel(Protocol):
    """What a user can name as a model: an ensemble, a reference or published weights."""

    @property
    def landmark_genes(self) -> pd.DataFrame | None:
        """The genes that it takes, or None if they have no names."""

    @property
    def metadata(self) -> Any:
        """The EnsembleMetadata, or None if it was not fitted to a task."""

    @property
    def reference(self) -> ReferenceModel | None:
        """The reference, if it is one and so takes any subset of `landmark_genes`."""

    def prepare(
        self, matrix: Matrix, read_options: ReadOptions, any_platform: bool, adapts_to_batch: bool = True
    ) -> tuple[ProfilePredictor, LandmarkReader]:
        """Return the predictor for the samples of `matrix`, and their reader. Raise InputError if they are invalid."""


class ProfilePredictor(Predictor, LoadedModel, Protocol):
    """A predictor with fixed genes, which takes landmarks as they were measured."""

    @property
    def target_genes(self) -> pd.DataFrame | None: ...

    @property
    def n_landmarks(self) -> int: ...

    @property
    def n_targets(self) -> int: ...

    @property
    def landmark_model(self) -> LandmarkModel | None:
        """The distribution of the landmarks, without which there is no self-check."""

    def predict_transformed(self, landmarks: np.ndarray) -> np.ndarray:
        """Return the targets for `landmarks` that are in the training set's units and have no NaN."""

    def predict_batch(self, landmarks: np.ndarray) -> PredictionBatch:
        """Return what `predict` does, with each sample's diagnostics."""

    def create_accumulator(self, reader: LandmarkReader) -> DiagnosticsAccumulator: ...

    def get_interval_offsets(self) -> np.ndarray:
        """Return the offsets to a typical sample's 90% bounds, of shape (n_targets, 2), or raise InputError."""
