"""Converts a model to a document and back, as its schema declares."""

import gzip
import json
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame
from zoo.errors import InputError
from zoo.persistence.manifest import ARRAY_KEY, FORMAT_VERSION, MANIFEST_NAME, make_corruption_error
from zoo.persistence.schema import TYPE_KEY, Enumeration, Plugin, Schema
from zoo.persistence.storage import Document, read_document, write_document

MAX_INLINE_GENE_COUNT = 1000  # a longer gene table is compressed, so that model.json stays small and readable


def save_model(directory: Path, schema: Schema, model: object, artifacts: Mapping[str, bytes] | None = None) -> None:
    """Write `model` to `directory`. Raise TypeError if it contains a type that `schema` does not declare."""
    write_document(directory, schema.model_type, serialise(model, schema), artifacts)


def load_model(
    directory: Path,
    schema: Schema,
    resolve_plugin: Callable[[str], object] | None = None,
    backfills: Mapping[int, Callable[[Any], Any]] | None = None,
) -> Any:
    """Return the model in `directory`, migrated to the current format.

    `resolve_plugin` returns the object for a stored plugin name. If format n lacks values that only the model's own
    numerics can compute, its migration leaves them None, and `backfills[n]` returns the model with them filled in.
    """
    document, version = read_document(directory, schema.model_type)
    try:
        for source_version in range(version, FORMAT_VERSION):
            document = schema.migrations[source_version](document)
        if document[TYPE_KEY] != schema.model_type:
            raise ValueError(f"its root has the type {document[TYPE_KEY]!r}")
        model = _Deserialiser(directory, schema, resolve_plugin).deserialise(document)
        return backfills[version](model) if backfills and version in backfills else model
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        cause = f"{MANIFEST_NAME} does not contain a complete {schema.model_type} ({error})"
        raise make_corruption_error(directory, cause) from error


def serialise(model: object, schema: Schema) -> Document:
    entries = {entry.class_path: entry for entry in schema.entries}

    def convert(value: Any) -> Any:
        for cls in type(value).__mro__:
            entry = entries.get(f"{cls.__module__}:{cls.__qualname__}")
            if isinstance(entry, Plugin):
                return {TYPE_KEY: entry.tag, "name": value.name}
            if isinstance(entry, Enumeration):
                return {TYPE_KEY: entry.tag, "value": {name: key for key, name in entry.names.items()}[value.name]}
            if entry and cls is type(value):
                return {TYPE_KEY: entry.tag} | {key: convert(getattr(value, name)) for key, name in entry.names.items()}
        if isinstance(value, pd.DataFrame):
            return _serialise_gene_table(value)
        if isinstance(value, dict):
            items = {key: convert(item) for key, item in value.items()}
            # Keys can come from the user's data, as class labels do, and must not be mistaken for markers.
            has_reserved_key = TYPE_KEY in items or ARRAY_KEY in items
            return {TYPE_KEY: "mapping", "items": list(items.items())} if has_reserved_key else items
        if isinstance(value, list | tuple):
            return [convert(item) for item in value]
        if isinstance(value, Enum):
            raise TypeError(f"The {schema.model_type} schema does not declare the enum {type(value).__name__}")
        return value

    return convert(model)


def _serialise_gene_table(genes: pd.DataFrame) -> Document:
    columns = {"id": genes.index.tolist(), **genes.to_dict("list")}
    if len(genes) <= MAX_INLINE_GENE_COUNT:
        return {TYPE_KEY: "gene_table", "columns": list(columns.items())}
    compressed = gzip.compress(json.dumps(columns).encode(), mtime=0)
    return {TYPE_KEY: "compressed_gene_table", "gzip_json": np.frombuffer(compressed, np.uint8)}


def _build_gene_table(columns: dict[str, list[str]]) -> pd.DataFrame:
    return make_annotation_frame(columns.pop("id"), columns.items())


class _StoredMapping(dict[str, Any]):
    """A dictionary whose missing keys are reported as corruption. A family reads its state only when it predicts."""

    directory: Path

    def __missing__(self, key: str) -> NoReturn:
        raise make_corruption_error(self.directory, f"{MANIFEST_NAME} lacks {key!r}")


@dataclass(frozen=True)
class _Deserialiser:
    directory: Path
    schema: Schema
    resolve_plugin: Callable[[str], object] | None

    def deserialise(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.deserialise(item) for item in value]
        if not isinstance(value, dict):
            return value
        match value.get(TYPE_KEY):
            case None | "mapping":
                items = value["items"] if TYPE_KEY in value else value.items()
                mapping = _StoredMapping({key: self.deserialise(item) for key, item in items})
                mapping.directory = self.directory
                return mapping
            case "gene_table":
                return _build_gene_table(dict(value["columns"]))
            case "compressed_gene_table":
                return _build_gene_table(json.loads(gzip.decompress(value["gzip_json"])))
        entry = {entry.tag: entry for entry in self.schema.entries}[value[TYPE_KEY]]
        if isinstance(entry, Plugin):
            assert self.resolve_plugin, f"the {self.schema.model_type} schema needs resolve_plugin"
            return self.resolve_plugin(value["name"])
        cls = pkgutil.resolve_name(entry.class_path)
        if isinstance(entry, Enumeration):
            return cls[entry.names[value["value"]]]
        return cls(**{attribute: self.deserialise(value[key]) for key, attribute in entry.names.items()})
