"""File names that stay distinct in a directory which collects the results of several inputs, such as `rnk=`."""

import json
import logging
import os
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

import xxhash

from zoo.messages import format_truncated_list

log = logging.getLogger("genezoo")


def move_into_directory(staging_directory: Path, directory: Path, source: Path) -> None:
    """Move the files of `staging_directory`, which were computed from `source`, into `directory`.

    A file that an earlier run computed from another input is not replaced: the new file gets a prefix from `source`.
    The input of each file is recorded under XDG_STATE_HOME, so that `directory` holds only results.
    """
    directory.mkdir(exist_ok=True)
    state_directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "genezoo" / "sources"
    record = state_directory / f"{xxhash.xxh3_64_hexdigest(bytes(directory.resolve()))}.json"
    sources, source, renamed = dict[str, str](), source.resolve(), []
    with suppress(OSError, ValueError):
        sources = json.loads(record.read_bytes())
    staged_names = {path.name for path in staging_directory.iterdir()}

    def is_available(name: str) -> bool:
        return sources.get(name, str(source)) == str(source) or not (directory / name).exists()

    for name in sorted(staged_names):
        prefix = (source.parent.name if Path(name).stem == source.stem else source.stem)[:40]
        alternatives = (f"{prefix}{f'.{index}' if index else ''}_{name}" for index in count())
        new_name = next(
            filter(is_available, chain([name], (each for each in alternatives if each not in staged_names)))
        )
        (staging_directory / name).replace(directory / new_name)
        sources[new_name] = str(source)
        renamed += [f"{name} as {new_name}"] * (new_name != name)
    if renamed:
        log.warning(
            "%s has files of the same name from another input. Wrote %s.", directory, format_truncated_list(renamed)
        )
    with suppress(OSError):  # the results are complete, so a read-only home directory is not an error
        state_directory.mkdir(parents=True, exist_ok=True)
        record.write_text(json.dumps(sources))
