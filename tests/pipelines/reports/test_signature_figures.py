import pandas as pd
import pytest

from pipelines.reports.signature_figures import build_dose_curves, shorten_labels
from zoo.analysis.dose_response import DoseResponse


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["drug_MCF7_1um", "drug_MCF7_10um"], ["drug_MCF7_1um", "drug_MCF7_10um"]),
        (["LJP005_MCF7_24H:BRD-K04887706:0.37", "LJP005_MCF7_24H:BRD-K04887706:10"], ["0.37", "10"]),
        (["a" * 30 + "_0.37um_24h", "b_10um_24h"], ["aaaaaaaaaa…aa_0.37um", "b_10um"]),
        (["a" * 20 + "1" + "z" * 20, "a" * 20 + "2" + "z" * 20], ["…aaaa1zzzz…zzzzzzzzz", "…aaaa2zzzz…zzzzzzzzz"]),
    ],
)
def test_labels_keep_the_part_that_differs(names, expected):
    assert shorten_labels(names, 20) == expected


@pytest.mark.parametrize("doses", [[0.1, 1, 10], [0, 1, 10], [-8, -7, -6], [-1, 0, 1]], ids=str)
def test_tenfold_doses_and_their_logarithms_are_evenly_spaced(doses):
    compounds = pd.DataFrame({"series": 0, "lowest_dose": doses[0], "highest_dose": doses[-1], "dose_unit": ""}, ["a"])
    points = pd.DataFrame({"series": 0, "dose": doses, "response": [1.0, 2.0, 3.0], "active": True})
    [(_, [panel])] = build_dose_curves(compounds, DoseResponse(compounds, points, "strength"))
    assert [point.x for point in panel.points] == pytest.approx([0, 0.5, 1])
