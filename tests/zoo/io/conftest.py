import numpy as np
import pytest

from tests.layouts import (
    LANDMARKS,
    Gene,
)


@pytest.fixture
def study():
    values = np.random.default_rng(0).normal(8, 2, (30, 12)).round(2).astype(str).tolist()
    names = LANDMARKS[["entrez_id", "symbol", "ensembl_id", "probe_id"]].to_numpy()[:30]
    return [Gene(*ids, row) for ids, row in zip(names, values, strict=True)], [f"P{i:02}" for i in range(12)]


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="study.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write
