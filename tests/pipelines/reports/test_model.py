"""The figures of the model report."""

from itertools import combinations

import pandas as pd
import pytest

from pipelines.reports import model

MLFLOW_FRAME_PIXELS = 514
NAMES = [f"a_custom_family_whose_name_is_far_too_long_for_one_line_{index}" for index in range(9)]
LEADERBOARD = pd.DataFrame({"candidate": NAMES, "minus_stack": -0.0012, "low": -0.0023, "high": -0.0001})
TRIALS = pd.DataFrame({"family": NAMES, "trial": 1, "score_raw": 0.9})


@pytest.mark.parametrize(
    ("plot", "table"), [(model._plot_leaderboard, LEADERBOARD), (model._plot_tuning_history, TRIALS)]
)
def test_long_family_names_are_complete_and_do_not_overlap(plot, table):
    figure = plot(table)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    labels = figure.legends[0].get_texts() if figure.legends else axes.get_yticklabels()
    assert sorted(label.get_text().replace("\n", "") for label in labels) == NAMES
    boxes = [text.get_window_extent() for text in [*labels, axes.title, axes.xaxis.label]]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert figure.get_figwidth() * 96 <= MLFLOW_FRAME_PIXELS
