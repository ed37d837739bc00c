"""Access to tests/saved, which holds models that released versions wrote, and their outputs at the time."""

import json
from contextlib import contextmanager
from pathlib import Path

from zoo.persistence.manifest import compute_checksum

SAVED_DIRECTORY = Path(__file__).with_name("saved")


@contextmanager
def edit_manifest(directory, update_checksum=False):
    """Yield the parsed model.json, and write it back. `update_checksum` simulates a faulty writer."""
    stored = json.loads((directory / "model.json").read_text())
    yield stored
    if update_checksum:
        stored["checksum"] = compute_checksum(stored["content"])
    (directory / "model.json").write_text(json.dumps(stored))
