"""Reads and writes a model directory: `model.json` and `arrays/*.npy`. Nothing is pickled, so loading runs no code.

A document is a nested structure of JSON values and non-object arrays. Each array's file is named by its digest, which
detects corruption and deduplicates arrays. The arrays of two models can therefore share a directory, so that replacing
`model.json` replaces one model with the other atomically.
"""

import json
import logging
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from zoo.errors import InputError
from zoo.io.atomic import STAGING_PREFIX, check_output, create_staging_directory
from zoo.persistence.manifest import (
    ARRAY_DIRECTORY,
    ARRAY_FILE_PATTERN,
    ARRAY_KEY,
    MANIFEST_NAME,
    Manifest,
    compute_checksum,
    list_model_files,
    make_corruption_error,
)

type Document = dict[str, Any]

logger = logging.getLogger("genezoo")


def compute_digest(array: np.ndarray) -> str:
    """Return a hexadecimal hash of the array's dtype, shape and values."""
    hasher = xxhash.xxh3_128(f"{array.dtype.str}{array.shape}".encode())
    hasher.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()


def validate_destination(directory: Path, input_paths: Iterable[Path | None] = ()) -> None:
    """Raise InputError unless `directory` is new, is empty, or has a model whose files are not in `input_paths`."""
    check_output(directory, is_directory=True)
    model_files = {path.resolve() for path in list_model_files(directory)}
    if conflicts := [path for path in input_paths if path and path.resolve() in model_files]:
        raise InputError(
            f"{conflicts[0]} is both an input and a file of the model to be replaced. Choose another directory."
        )
    if not model_files and directory.exists() and not all(map(_is_from_interrupted_save, directory.iterdir())):
        raise InputError(f"{directory} contains files that are not a genezoo model. Choose a new or empty directory.")


def _is_from_interrupted_save(path: Path) -> bool:
    if path.name == ARRAY_DIRECTORY and path.is_dir():
        return all(ARRAY_FILE_PATTERN.fullmatch(file.name) for file in path.iterdir())
    return path.name.startswith(STAGING_PREFIX)


def write_document(
    directory: Path, model_type: str, document: Document, artifacts: Mapping[str, bytes] | None = None
) -> None:
    """Write `document` and `artifacts` (file name -> content). Replace an existing model, but no other file."""
    validate_destination(directory)
    previous = Manifest.find(directory)
    artifacts = {name: data for name, data in (artifacts or {}).items() if _can_write(directory / name, previous)}
    with create_staging_directory(directory) as staging_directory:
        staged = staging_directory / "model"
        manifest = _write_files(staged, model_type, document, artifacts)
        if not directory.exists():
            staged.rename(directory.resolve())
            return
        (directory / ARRAY_DIRECTORY).mkdir(exist_ok=True)
        for name in [*(f"{ARRAY_DIRECTORY}/{array}" for array in manifest.list_arrays()), MANIFEST_NAME, *artifacts]:
            (staged / name).replace(directory / name)
        if previous:
            for name in previous.list_arrays() - manifest.list_arrays():
                (directory / ARRAY_DIRECTORY / name).unlink(missing_ok=True)
            for name in previous.artifact_names:
                if name not in artifacts and previous.owns_artifact(directory / name):
                    (directory / name).unlink()


def _can_write(artifact_path: Path, previous: Manifest | None) -> bool:
    name = artifact_path.name
    if not artifact_path.exists() or (previous and name in previous.artifact_names and artifact_path.is_file()):
        return True
    logger.warning(f"{artifact_path} was not written by genezoo, so it is kept and the model's {name} is not saved.")
    return False


def _write_files(directory: Path, model_type: str, document: Document, artifacts: Mapping[str, bytes]) -> Manifest:
    (directory / ARRAY_DIRECTORY).mkdir(parents=True)

    def write_array(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"A saved model can contain only arrays and JSON values, not {type(value).__name__}")
        digest = compute_digest(value)
        if not (path := directory / ARRAY_DIRECTORY / f"{digest}.npy").exists():
            np.save(path, value, allow_pickle=False)
        return {ARRAY_KEY: digest}

    manifest = Manifest.from_document(model_type, json.loads(json.dumps(document, default=write_array)), artifacts)
    for name, data in {MANIFEST_NAME: manifest.to_bytes(), **artifacts}.items():
        (directory / name).write_bytes(data)
    return manifest


def read_model_type(directory: Path) -> str:
    return Manifest.read(directory).model_type


def read_document(directory: Path, model_type: str) -> tuple[Document, int]:
    """Return the document as it was written, with tuples as lists, and its format version."""
    manifest = Manifest.read(directory)
    if manifest.model_type != model_type:
        raise InputError(
            f"{directory} holds a saved {manifest.model_type}, not a saved {model_type}. `genezoo predict` applies an "
            "ensemble, `genezoo expand` a reference and `genezoo classify predict` a classifier."
        )
    if compute_checksum(manifest.document) != manifest.checksum:
        raise make_corruption_error(directory, f"{MANIFEST_NAME} does not match its checksum")
    read_array = cache(lambda digest: _read_array(directory, digest))

    def resolve_arrays(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve_arrays(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.keys() == {ARRAY_KEY}:
            return read_array(value[ARRAY_KEY])
        return {key: resolve_arrays(item) for key, item in value.items()}

    return resolve_arrays(manifest.document), manifest.format_version


def _read_array(directory: Path, digest: str) -> np.ndarray:
    relative_path = f"{ARRAY_DIRECTORY}/{digest}.npy"
    try:
        array = np.load(directory / relative_path, allow_pickle=False)
    except Exception as error:  # a corrupt header can raise almost any exception type
        raise make_corruption_error(directory, f"{relative_path} is missing or truncated") from error
    if compute_digest(array) != digest:
        raise make_corruption_error(directory, f"{relative_path} does not match its checksum")
    return array
