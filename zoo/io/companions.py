"""The optional side files of an output, such as out.lower.csv beside out.csv.

A hidden record beside the output lists them with their checksums. A later run removes only the files that still match
that record, so it never deletes a file that the user has written or edited.
"""

import hashlib
import json
import logging
import os
from collections.abc import Collection
from pathlib import Path

import xxhash

INTERVAL_BOUNDS = ("lower", "upper")

log = logging.getLogger("genezoo")


def get_companion_path(path: Path, part: str, same_format: bool = False) -> Path:
    """Return out.PART for out.csv.gz or, with `same_format`, out.PART.csv.gz."""
    stem = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    return path.with_name(f"{stem}.{part}{path.name.removeprefix(stem) if same_format else ''}")


def find_companions(output: Path) -> list[Path]:
    """Return the side files that were recorded for `output` and have not changed since."""
    try:
        checksums = dict(json.loads(_get_record_path(output).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        return []
    paths = (output.parent / str(name) for name in checksums)
    return [
        path
        for path in paths
        if _is_companion(path, output) and path.is_file() and checksums.get(path.name) == _compute_checksum(path)
    ]


def record_companions(output: Path, paths: Collection[Path]) -> None:
    """Add to the record of `output` those of `paths` that are named after it, as out.novelty.csv is after out.csv."""
    if companions := [path for path in paths if _is_companion(path, output)]:
        checksums = {path.name: _compute_checksum(path) for path in (*find_companions(output), *companions)}
        _get_record_path(output).write_text(json.dumps(checksums, indent=1))


def remove_companions(output: Path, new_paths: Collection[Path]) -> None:
    """Delete the recorded side files of `output`, and their record, before `new_paths` are put in place."""
    for path in find_companions(output):
        path.unlink()
        if path not in new_paths:
            log.info("Removed %s, which belonged to the previous %s.", path, output.name)
    _get_record_path(output).unlink(missing_ok=True)
    for path in (get_companion_path(output, bound, same_format=True) for bound in INTERVAL_BOUNDS):
        if path not in new_paths and os.path.lexists(path):
            log.warning("%s does not belong to the new %s. It is kept, as it may be your own file.", path, output.name)


def _is_companion(path: Path, output: Path) -> bool:
    is_sibling = path.parent.resolve() == output.parent.resolve() and path.name != output.name
    return is_sibling and path.name.startswith(get_companion_path(output, "").name)


def _get_record_path(output: Path) -> Path:
    return output.with_name(f".genezoo-{xxhash.xxh32_hexdigest(bytes(Path(output.name)))}.json")


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
