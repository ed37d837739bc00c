"""The inference ensemble as a scikit-learn estimator. Here, as in scikit-learn, matrices are samples x genes."""

import os
import time
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted

from zoo.chunks import split_into_chunks
from zoo.data.annotations import make_annotation_frame, to_strings
from zoo.data.frames import is_anndata, to_annotated_matrix
from zoo.data.matrix import Matrix
from zoo.diagnostics.prediction import DiagnosticsAccumulator, PredictionDiagnostics
from zoo.ensemble.fit_context import FitContext
from zoo.ensemble.fitting import fit_ensemble
from zoo.ensemble.model import Ensemble
from zoo.ensemble.settings import FitSettings
from zoo.errors import InputError
from zoo.loading import load_model, prepare_prediction
from zoo.models.family import resolve_families
from zoo.models.predictor import LoadedModel, ProfilePredictor
from zoo.parallel import copy_transposed
from zoo.preprocessing.platforms import MIN_LANDMARK_COUNT
from zoo.validation.landmark_reader import BATCH_SIZE
from zoo.validation.read_options import ROLES, ReadOptions
from zoo.validation.task import Task, TaskInputs, read_task


class GeneImputer(MultiOutputMixin, TransformerMixin, RegressorMixin, BaseEstimator):
    """Infers target genes from landmarks: fits every family, and stacks them gene by gene.

    The parameters are the options of `genezoo run` and `tune` with the same names. `families` may also hold classes,
    and `params` gives some their parameters. With `trials`, it tunes. With `reference`, it needs no training set.
    DataFrames and AnnData are matched by gene and by sample name, and return DataFrames. Arrays go by position.
    """

    def __init__(
        self,
        families: Any = None,
        stack: str = "auto",
        align: str = "auto",
        any_platform: bool = False,
        random_state: int = 0,
        *,
        params: Any = None,
        trials: int = 0,
        minutes: float = 20,
        reference: str | os.PathLike[str] | None = None,
        genes: Any = None,
        log: Any = (),
    ) -> None:
        self.families = families
        self.stack = stack
        self.align = align
        self.any_platform = any_platform
        self.random_state = random_state
        self.params = params
        self.trials = trials
        self.minutes = minutes
        self.reference = reference
        self.genes = genes
        self.log = log

    def fit(
        self,
        X: Any,
        y: Any = None,
        landmarks: Any = None,
        truth: Any = None,
        groups: Any = None,
        unlabelled: Any = None,
        *,
        pairs: Any = None,
        ref_scores: Any = None,
    ) -> Self:
        """Fit on the training landmarks `X` and targets `y`.

        With a reference they are the offline set, or `X` alone is the landmarks to predict; labels in `y` are ignored.
        `landmarks`, `truth` and `groups` are the offline set: paired samples from the platform to be predicted.
        `unlabelled` is the landmarks to predict. They inform the alignment, and copies of them are not trained on.
        """
        deadline = time.monotonic() + 60 * self.minutes
        settings = FitSettings(
            self.families, self.stack, self.align, self.random_state or 0, self.params or {}, self.any_platform
        )
        settings.resolve_families()
        if not (isinstance(self.trials, Integral) and self.trials >= 0):
            raise InputError(f"`trials=` is {self.trials!r}. It must be an integer of at least 0; 0 does not tune.")
        training: Any
        if self.reference is None:
            if y is None:
                raise InputError("GeneImputer requires y to be passed, but the target y is None. Or pass `reference=`.")
            training, targets = _to_matrix(X, "X"), _to_matrix(y, "y", allows_1d=True)
        else:
            training, targets = load_model(self.reference).reference, None
            if training is None:
                raise InputError(f"`reference=` is {self.reference}, which is not a reference. Use GeneImputer.load.")
            if y is not None and not _is_1d(y):
                if landmarks is not None or truth is not None:
                    raise InputError("With a reference, X and y are the offline set. Omit `landmarks=` and `truth=`.")
                landmarks, truth = X, y
            elif unlabelled is None:
                unlabelled = X
        test = _to_matrix(unlabelled, "X" if unlabelled is X else "unlabelled")
        calibration = _to_matrix(landmarks, "landmarks"), _to_matrix(truth, "truth", allows_1d=True)
        read_options = replace(self._get_read_options(), pairs=pairs)
        task = read_task(TaskInputs(training, test, *calibration, ref_scores, groups, read_options, targets=targets))
        ensemble = self._tune(task, settings, deadline) if self.trials else fit_ensemble(task, settings)
        ensemble.metadata.has_1d_target = targets is not None and _is_1d(y)
        if task.test and not ensemble.metadata.describes_test:  # these samples can flag genes that validation cannot
            ensemble = ensemble.add_expected_scores(self._set_model(ensemble).account(unlabelled))
        return self._set_model(ensemble)

    def predict(self, X: Any) -> Any:
        """Return the targets, of shape (n_samples, n_targets). A few landmarks may be absent or NaN."""
        model, values, _ = self._predict(X)
        return _label_targets(values, X, model)

    def predict_interval(self, X: Any) -> tuple[Any, Any]:
        """Return the lower and the upper bounds of each prediction's 90% interval."""
        model, values, accumulator = self._predict(X)
        model.get_interval_offsets()
        bounds = values.copy(), values
        for side, bound in enumerate(bounds):
            chunks = split_into_chunks(len(values), BATCH_SIZE)
            for samples, offsets in zip(chunks, accumulator.iter_interval_offsets(side), strict=True):
                bound[samples] += offsets.T
        return _label_targets(bounds[0], X, model), _label_targets(bounds[1], X, model)

    def transform(self, X: Any) -> Any:
        """Return the landmarks, with NaN for any not measured, and then the targets, on one scale.

        It never adapts to `X` as a batch, so that a sample has the same features in every fold of a cross-validation.
        """
        model, values, _ = self._predict(X, is_transform=True)
        return _label_columns(values, X, _get_all_gene_ids(model))

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and then transform `X`. Without a reference, a Pipeline's class labels in `y` are an error."""
        is_single_target = self.reference is None and y is not None and _is_1d(y)
        if (
            is_single_target
            and _get_shape(X)[-1] > MIN_LANDMARK_COUNT
            and type_of_target(y) in ("binary", "multiclass")
        ):
            raise InputError(
                "`y` holds class labels, but GeneImputer is fitted on target genes. "
                "In a Pipeline, wrap a fitted one in sklearn.frozen.FrozenEstimator."
            )
        return self.fit(X, y, **fit_params).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        model = self._get_predictor()
        ids, count = _get_all_gene_ids(model), model.n_landmarks + model.n_targets
        return np.array([f"gene{index}" for index in range(count)] if ids is None else ids, object)

    def novelty(self, X: Any) -> pd.DataFrame:
        """Return each sample's `self_check`, its `novelty` (1 is typical), and whether it is an `outlier`."""
        samples, index = self.account(X).samples.drop(columns="sample"), _get_sample_index(X)
        return samples if index is None else samples.set_axis(index)

    def account(self, X: Any) -> PredictionDiagnostics:
        """Return the diagnostics of the prediction for `X`: its expected score, and its reliable genes and samples."""
        model, _, accumulator = self._predict(X, keeps_values=False)
        if model.landmark_model is None:
            raise InputError('Published weights have no self-check. Use the model "builtin".')
        return accumulator.get_diagnostics()

    @property
    def ensemble_(self) -> Ensemble:
        if self.model_.metadata is None:
            raise AttributeError("This model was not fitted by genezoo for one panel of landmarks.")
        return cast(Ensemble, self.model_)

    @property
    def gene_table_(self) -> pd.DataFrame:
        return self.ensemble_.get_gene_table().set_index("gene")

    @property
    def leaderboard_(self) -> pd.DataFrame:
        return pd.DataFrame(self.ensemble_.leaderboard or {"candidate": []}).set_index("candidate")

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model directory that `genezoo predict` takes."""
        if self._get_predictor().metadata is None:
            raise InputError("Published weights are not saved as a model. Keep their file.")
        self.ensemble_.save(Path(folder))

    @classmethod
    def load(cls, source: str | os.PathLike[str], families: Any = None, **parameters: Any) -> Self:
        """Load what `save` or --model wrote, a reference, "builtin" or the Broad's weights.

        `families` supplies the classes of any that are not registered.
        """
        model = load_model(source, resolve_families(families) if families else ())
        if model.reference:
            parameters = {"reference": source} | parameters
        elif metadata := model.metadata:
            fitted = {"stack": metadata.stack, "align": metadata.align, "random_state": metadata.seed}
            parameters = {"families": families or list(metadata.params)} | fitted | parameters
        return cls(**parameters)._set_model(model)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = self.reference is None
        return tags

    def _set_model(self, model: LoadedModel) -> Self:
        self.model_ = model
        self.__dict__.pop("feature_names_in_", None)
        if not model.reference:
            self.n_features_in_ = self._get_predictor().n_landmarks
            if model.landmark_genes is not None:
                self.feature_names_in_ = model.landmark_genes.index.to_numpy(object)
        return self

    def _get_predictor(self) -> ProfilePredictor:
        check_is_fitted(self)
        if self.model_.reference:
            raise InputError("A reference takes any panel of genes. Call `fit` on your landmarks first.")
        return cast(ProfilePredictor, self.model_)

    def _get_read_options(self) -> ReadOptions:
        roles = (self.log,) if isinstance(self.log, str) else tuple(self.log or ())
        if not set(roles) <= set(ROLES):
            raise InputError(f"`log=` is {self.log!r}. It names the inputs to take logs of: {', '.join(ROLES)}.")
        return ReadOptions(self.genes, log=roles, by_position=True)

    def _tune(self, task: Task, settings: FitSettings, deadline: float) -> Ensemble:
        from zoo.ensemble.search import evaluate_trial, fit_best_trials, make_history_table, run_search

        if task.reference:
            raise InputError("A reference has nothing to tune. Omit `trials=`.")
        settings = replace(settings, families=settings.families or "all")
        context = FitContext(task, settings, settings.resolve_families())
        trials = list(run_search(context, [], self.trials, deadline, partial(map, partial(evaluate_trial, context))))
        self.trials_ = make_history_table(trials)
        return fit_best_trials(context, trials)

    def _predict(
        self, X: Any, is_transform: bool = False, keeps_values: bool = True
    ) -> tuple[ProfilePredictor, np.ndarray, DiagnosticsAccumulator]:
        """Return the predictor for `X`, its output of shape (n_samples, n_genes), and the diagnostics.

        The output is float32 if `X` is, and otherwise float64.
        """
        check_is_fitted(self)
        matrix = _to_matrix(X, "X")
        assert matrix
        if matrix.genes is None and matrix.shape[0] != getattr(self, "n_features_in_", matrix.shape[0]):
            raise InputError(
                f"X has {matrix.shape[0]} features, but GeneImputer is expecting {self.n_features_in_} features "
                "as input. Without names, it needs each landmark once, in the training set's order."
            )
        options = self._get_read_options()
        model, reader = prepare_prediction(self.model_, matrix, options, None, self.any_platform, not is_transform)
        accumulator, first_target = model.create_accumulator(reader), is_transform * model.n_landmarks
        shape = keeps_values * reader.n_samples, first_target + model.n_targets
        values = np.empty(shape, np.float32 if _is_float32(X) else np.float64)
        for samples, landmarks in zip(
            split_into_chunks(reader.n_samples, BATCH_SIZE), reader.iter_batches(), strict=True
        ):
            accumulator.add(batch := model.predict_batch(landmarks))
            if keeps_values:
                values[samples, :first_target] = batch.landmarks[:first_target].T
                copy_transposed(batch.values, values[samples, first_target:])
        accumulator.log_warnings()
        return model, values, accumulator


def _to_matrix(table: Any, name: str, allows_1d: bool = False) -> Matrix | None:
    """A pandas index always names the samples, even 0, 1, 2: the other table may have those names in another order."""
    if table is None:
        return None
    if not (isinstance(table, pd.DataFrame | pd.Series) or is_anndata(table)):
        try:
            table = check_array(
                table, "csr", dtype=np.float32, ensure_all_finite="allow-nan", ensure_2d=not allows_1d, input_name=name
            )
        except ValueError as error:
            raise InputError(str(error)) from error
        table = table if table.ndim == 2 else table[:, None]
    matrix, index = to_annotated_matrix(table, name), _get_sample_index(table)
    if matrix.sample_table is not None or index is None:
        return matrix
    return replace(matrix, sample_table=make_annotation_frame(to_strings(index)))


def _get_sample_index(table: Any) -> pd.Index | None:
    if is_anndata(table):
        return table.obs.index
    return table.index if isinstance(table, pd.DataFrame | pd.Series) else None


def _get_shape(table: Any) -> tuple[int, ...]:
    return table.shape if hasattr(table, "shape") else np.asarray(table).shape


def _is_1d(y: Any) -> bool:
    return len(_get_shape(y)) == 1


def _is_float32(table: Any) -> bool:
    values = table.X if is_anndata(table) else table
    dtypes = set(values.dtypes) if isinstance(values, pd.DataFrame) else {getattr(values, "dtype", None)}
    return np.dtype(np.float32) in dtypes and np.dtype(np.float64) not in dtypes


def _get_all_gene_ids(model: ProfilePredictor) -> pd.Index | None:
    if model.landmark_genes is None or model.target_genes is None:
        return None
    return model.landmark_genes.index.append(model.target_genes.index)


def _label_columns(values: np.ndarray, X: Any, gene_ids: pd.Index | None) -> Any:
    if (index := _get_sample_index(X)) is None:
        return values
    return pd.DataFrame(values, index, None if gene_ids is None else gene_ids.rename(None), copy=False)


def _label_targets(values: np.ndarray, X: Any, model: ProfilePredictor) -> Any:
    if model.metadata and model.metadata.has_1d_target:
        return values[:, 0] if (index := _get_sample_index(X)) is None else pd.Series(values[:, 0], index)
    return _label_columns(values, X, None if model.target_genes is None else model.target_genes.index)
