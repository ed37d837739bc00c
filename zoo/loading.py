"""Loads any kind of model, and prepares it for a matrix of landmarks."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from zoo.ensemble.model import Ensemble
from zoo.ensemble.reference_ensemble import LoadedReference
from zoo.io.sample_filter import SampleFilter
from zoo.models.family import Family
from zoo.models.predictor import LoadedModel, ProfilePredictor
from zoo.models.published import PublishedOls
from zoo.models.reference.model import ReferenceModel
from zoo.models.reference_family import BUILTIN
from zoo.persistence.manifest import MANIFEST_NAME
from zoo.persistence.schemas.reference import REFERENCE_SCHEMA
from zoo.persistence.storage import read_model_type
from zoo.validation.landmark_reader import LandmarkReader
from zoo.validation.read_options import ReadOptions


def load_model(source: str | PathLike[str], families: Sequence[Family] = ()) -> LoadedModel:
    """Load "builtin", a saved ensemble or reference, or the Broad's weights. `families` are any not registered."""
    if source == BUILTIN:
        return LoadedReference(ReferenceModel.load_builtin())
    path = Path(source).parent if Path(source).name == MANIFEST_NAME else Path(source)
    if path.is_file():
        return PublishedOls.read(path)
    if read_model_type(path) == REFERENCE_SCHEMA.model_type:
        return LoadedReference(ReferenceModel.load(path))
    return Ensemble.load(path, families)


def is_model_source(source: Any) -> bool:
    return source == BUILTIN or (source / MANIFEST_NAME).is_file()


def prepare_prediction(
    model: LoadedModel,
    source: Any,
    read_options: ReadOptions,
    sample_filter: SampleFilter | None,
    any_platform: bool,
    adapts_to_batch: bool = True,
) -> tuple[ProfilePredictor, LandmarkReader]:
    """Return the predictor for `source`, a path or a Matrix, and the reader of its landmarks."""
    matrix = read_options.open(source, "landmarks", model.landmark_genes, sample_filter=sample_filter)
    return model.prepare(matrix, read_options, any_platform, adapts_to_batch)
