"""The manifest of a saved model, `model.json`: its stored document, and the files that belong to it."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import xxhash

from zoo.errors import InputError

FORMAT_VERSION = 3
MANIFEST_NAME = "model.json"
ARRAY_DIRECTORY = "arrays"
ARRAY_KEY = "$array"
ARRAY_FILE_PATTERN = re.compile(r"[0-9a-f]{32}\.npy")
ARTIFACT_NAME_PATTERN = re.compile(r"\w[\w.-]*")
# Stored key -> the attribute of Manifest, and its JSON type.
_STORED_FIELDS = {
    "genezoo_format": ("format_version", int),
    "kind": ("model_type", str),
    "extras": ("artifact_names", list),
    "extra_checksums": ("artifact_checksums", dict),
    "checksum": ("checksum", str),
    "content": ("document", dict),
}
# Format 1 stored no artifact checksums. These are all the artifacts that it could write.
_FORMAT_1_ARTIFACTS = {
    *("genes.csv", "leaderboard.csv", "trials.csv", "panel.csv", "resamples.csv", "report.html"),
    *("against_ols.png", "genes_won.png", "rank_against_correlation.png", "score_histogram.png"),
    *("tuning_history.png", "roc.png", "heat_map.png"),
}


@dataclass(frozen=True)
class Manifest:
    format_version: int
    model_type: str
    artifact_names: list[str]  # tables and reports, which loading does not read
    artifact_checksums: dict[str, str]
    checksum: str  # of `document`
    document: dict[str, Any]

    @classmethod
    def from_document(cls, model_type: str, document: dict[str, Any], artifacts: Mapping[str, bytes]) -> Self:
        checksums = {name: xxhash.xxh3_128_hexdigest(payload) for name, payload in artifacts.items()}
        return cls(FORMAT_VERSION, model_type, list(artifacts), checksums, compute_checksum(document), document)

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the manifest in `directory`. Raise InputError if it is absent, corrupt or of a newer format."""
        if not (directory / MANIFEST_NAME).is_file():
            raise InputError(
                f"{directory} is not a saved model: it has no {MANIFEST_NAME}. Pass the directory of a saved model."
            )
        try:
            stored = json.loads((directory / MANIFEST_NAME).read_bytes())
            version = stored["genezoo_format"]
            is_newer = version > FORMAT_VERSION
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise make_corruption_error(directory, f"{MANIFEST_NAME} cannot be parsed") from error
        if is_newer:
            raise InputError(
                f"{directory} was saved by a newer genezoo (format {version}; this version reads formats up to "
                f"{FORMAT_VERSION}). Upgrade genezoo."
            )
        if version == 1:
            stored["extra_checksums"] = {}
        for key, (_, json_type) in _STORED_FIELDS.items():
            if not isinstance(stored.get(key), json_type):
                raise make_corruption_error(directory, f"{MANIFEST_NAME} lacks a valid {key!r}")
        manifest = cls(**{attribute: stored[key] for key, (attribute, _) in _STORED_FIELDS.items()})
        file_names = (manifest.artifact_names, ARTIFACT_NAME_PATTERN), (manifest.list_arrays(), ARRAY_FILE_PATTERN)
        for names, pattern in file_names:
            for name in names:
                if not (isinstance(name, str) and pattern.fullmatch(name)):
                    raise make_corruption_error(directory, f"{MANIFEST_NAME} lists the invalid file name {name!r}")
        return manifest

    @classmethod
    def find(cls, directory: Path) -> Self | None:
        """Return the manifest in `directory`, or None if there is no valid one."""
        try:
            return cls.read(directory)
        except InputError:
            return None

    def to_bytes(self) -> bytes:
        stored = {key: getattr(self, attribute) for key, (attribute, _) in _STORED_FIELDS.items()}
        return json.dumps(stored, indent=1).encode()

    def list_arrays(self) -> set[str]:
        """Return the names of the model's files in `ARRAY_DIRECTORY`."""
        return {f"{digest}.npy" for digest in _iter_array_digests(self.document)}

    def owns_artifact(self, path: Path) -> bool:
        """Return whether `path` is an unmodified artifact. `artifact_names` can be edited, so it is no proof alone."""
        if path.name not in self.artifact_names or path.is_symlink() or not path.is_file():
            return False
        if self.format_version == 1:
            return path.name in _FORMAT_1_ARTIFACTS
        return self.artifact_checksums.get(path.name) == xxhash.xxh3_128_hexdigest(path.read_bytes())


def _iter_array_digests(value: dict[str, Any] | list[Any]) -> Iterator[object]:
    if isinstance(value, dict) and value.keys() == {ARRAY_KEY}:
        yield value[ARRAY_KEY]
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, dict | list):
            yield from _iter_array_digests(item)


def list_model_files(directory: Path) -> list[Path]:
    """Return the paths of the manifest, artifacts and arrays of the model in `directory`, if it has one."""
    manifest = Manifest.find(directory)
    if not manifest:
        return []
    array_paths = [directory / ARRAY_DIRECTORY / name for name in manifest.list_arrays()]
    return [directory / name for name in (MANIFEST_NAME, *manifest.artifact_names)] + array_paths


def compute_checksum(document: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(document, sort_keys=True).encode())


def make_corruption_error(directory: Path, cause: str) -> InputError:
    return InputError(f"The model in {directory} is corrupt: {cause}. Copy it again, or refit it into a new directory.")
