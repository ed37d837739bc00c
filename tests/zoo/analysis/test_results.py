import pandas as pd
import pytest

import zoo
from tests.plates import make_sample_metadata, simulate_plate
from zoo.analysis.results import PLATE_RESULT_COLUMNS


@pytest.fixture(scope="module")
def plate():
    table = make_sample_metadata(treatment=["DMSO", "DMSO", "a", "b"], replicate=[1, 2, 3])
    wells = simulate_plate(table)
    return wells, table, zoo.signatures(wells, sample_info=table)


def test_every_result_column_is_reserved(plate):
    assert set(plate[2].table) == {"treatment", *PLATE_RESULT_COLUMNS}


@pytest.mark.parametrize("column", ["strength", "active", "wells", "up_measured", "trend"])
def test_treatment_column_with_the_name_of_a_result_is_kept(plate, column):
    wells, table, expected = plate
    table = table.rename(columns={"treatment": column})
    result = zoo.signatures(wells, sample_info=table, by=column, controls={column: "DMSO"})
    for actual_table, expected_table in ((result.table, expected.table), (result.compounds, expected.compounds)):
        name = f"input_{column}" if column in expected_table else column
        pd.testing.assert_frame_equal(
            actual_table, expected_table.rename(columns={"treatment": name})[actual_table.columns]
        )
        assert actual_table[name].tolist() == ["a", "b"]
