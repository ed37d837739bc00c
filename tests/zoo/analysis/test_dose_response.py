import numpy as np
import pandas as pd
import pytest

import zoo
from tests.plates import LANDMARKS, make_sample_metadata, simulate_signatures


@pytest.fixture(scope="module")
def plate():
    """Return wells and metadata. The drug acts from 1 µM on, and only in the cell line x."""
    doses = {"10 nM": 0, "100 nM": 0, "1 uM": 0.5, "10 µM": 1}
    table = make_sample_metadata(cell=["x", "y"], compound=["DMSO", "drug"], dose=list(doses), replicate=[1, 2, 3])
    sizes = table["dose"].map(doses) * (table["compound"] == "drug") * (table["cell"] == "x")
    effect = simulate_signatures(1, noise=0)[LANDMARKS].to_numpy()
    values = np.random.default_rng(0).normal(8, 0.3, (len(table), 978)) + np.outer(sizes, effect / effect.std())
    return pd.DataFrame(values, table.index, LANDMARKS), table


@pytest.mark.parametrize(("by", "signature_count"), [(None, 4), ("id", 12)])
def test_lowest_active_dose_and_trend_by_cell_line(plate, by, signature_count):
    wells, table = plate
    result = zoo.signatures(wells, sample_info=table, by=by)
    compounds = result.compounds.set_index("cell")
    columns = ["compound", "signatures", "lowest_dose", "highest_dose", "lowest_active_dose", "dose_unit"]
    assert compounds.loc["x", columns].tolist() == ["drug", signature_count, 0.01, 10, 1, "uM"]
    assert np.isnan(compounds.loc["y", "lowest_active_dose"])
    responses = result.table["coordinated_change"][:signature_count].reset_index(drop=True)
    doses = pd.Series(np.repeat(range(4), signature_count // 4))
    assert compounds.loc["x", "trend"] == pytest.approx(responses.corr(doses, "spearman"), abs=1e-4)


def test_pooled_doses_have_no_dose_response(plate):
    wells, table = plate
    compounds = zoo.signatures(wells, sample_info=table, by="compound,cell").compounds
    assert compounds["active_signatures"].tolist() == [1, 0]
    assert compounds[["lowest_active_dose", "trend"]].isna().all(axis=None)
