"""User-defined families, for tests of `--families module:Class`."""

import os
import time
from pathlib import Path

from zoo.models.ridge import Ridge


class Mine(Ridge):
    name = "mine"


class Broken(Ridge):
    name = "broken"

    def fit(self, shared, params, seed):
        raise ZeroDivisionError("on purpose")


class Stalling(Ridge):
    """Appends its process id to the file $FITS on each fit, and blocks in the fourth, so that a test can kill it."""

    name = "stalling"

    def fit(self, shared, params, seed):
        log_path = Path(os.environ["FITS"])
        with log_path.open("a") as file:
            print(os.getpid(), file=file)
        if len(log_path.read_text().split()) == 4:
            Path(f"{log_path}.hanging").write_text(str(os.getpid()))
            time.sleep(600)
        return super().fit(shared, params, seed)
