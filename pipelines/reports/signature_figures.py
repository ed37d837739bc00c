"""The data of the figures in templates/signature_figures.svg. Importing Matplotlib would take as long as the job.

Coordinates are fractions of an axis.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from zoo.analysis.dose_response import DoseResponse

if TYPE_CHECKING:
    from zoo.analysis.significance import Significance

MAX_LABEL_LENGTH, MAX_PANEL_LABEL_LENGTH = 32, 25  # characters
MAX_POINT_LABEL_COUNT, MIN_LABEL_DISTANCE = 8, 0.045
PANELS_PER_FIGURE, MAX_PANEL_COUNT = 20, 400
SATURATION_QUANTILE = 0.95  # of the absolute values in a heat map
# Readers with colour-vision deficiency can tell these apart.
DECREASE_COLOUR, INCREASE_COLOUR = np.array([0, 114, 178]), np.array([213, 94, 0])


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    is_log: bool = False

    @classmethod
    def from_range(cls, title: str, low: float, high: float) -> Self:
        """Return a linear axis with about five round ticks that span `low` to `high`."""
        span = high - low or 1
        steps = 10 ** np.floor(np.log10(span / 6)) * np.array([1, 2, 5, 10])
        step = steps[span / steps <= 6][0]
        return cls(
            title, (np.arange(np.floor(low / step), np.ceil((low + span) / step - 1e-9) + 1) * step).round(12).tolist()
        )

    @classmethod
    def from_ratios(cls, title: str, ratios: pd.Series) -> Self:
        """Return a logarithmic axis with powers of 2 as ticks. Ratios beyond 1/4 to 64 are drawn at its ends."""
        low, high = np.log2([min(ratios.min(), 1), max(ratios.max(), 2)] + np.float64(1e-9) * np.array([1, -1])).clip(
            -2, 6
        )
        return cls(title, np.exp2(np.arange(np.floor(low), np.ceil(high) + 1)).tolist(), is_log=True)

    def locate(self, values: Iterable[float]) -> list[float]:
        transform = np.log if self.is_log else np.asarray
        low, high = transform([self.ticks[0], self.ticks[-1]])
        clipped = np.clip(list(values), self.ticks[0], self.ticks[-1])
        return ((transform(clipped) - low) / (high - low)).tolist()


class Point(NamedTuple):
    x: float
    y: float
    style: str  # filled, hollow or control


class Scatter(NamedTuple):
    x_axis: Axis
    y_axis: Axis
    points: list[Point]
    labels: list[tuple[Point, str]]
    legend: dict[str, str]  # the text for each style


class DosePanel(NamedTuple):
    title: str
    points: list[Point]
    dose_labels: tuple[str, str]


class HeatMap(NamedTuple):
    column_labels: list[str]
    blocks: dict[str, list[tuple[str, list[str], list[bool]]]]  # each row's label, colours and marks
    title: str
    limit: float
    key_colours: list[str]


def build_scatter(rows: pd.DataFrame, significance: Significance | None) -> Scatter | None:
    """Return the two parts of each contrast beside the controls', or else self-check against strength."""
    if significance:
        x_column, y_column, controls = "residual_change", "coordinated_change", significance.null_points
        rows = rows.dropna(subset="p_value")
        x_axis = Axis.from_ratios("Residual change, relative to the controls", pd.concat([rows, controls])[x_column])
        y_axis = Axis.from_ratios("Coordinated change, relative to the controls", pd.concat([rows, controls])[y_column])
        is_filled, legend = rows["active"], {"filled": "active", "hollow": "inactive", "control": "left-out control"}
    else:
        x_column, y_column, rows = "strength", "self_check", rows.dropna(subset="self_check")
        if rows.empty:
            return None
        x_axis = Axis.from_range("Strength (root mean square of the measured changes)", 0, rows[x_column].max())
        y_axis = Axis.from_range("Self-check", min(rows[y_column].min(), 0), 1)
        controls, is_filled, legend = rows[:0], ~rows["noise"], {"filled": "signature", "hollow": "noise"}
    coordinates = pd.concat([rows[[x_column, y_column]], controls[[x_column, y_column]]])
    styles = [*np.where(is_filled, "filled", "hollow").tolist(), *["control"] * len(controls)]
    points = list(
        map(Point, x_axis.locate(coordinates[x_column]), y_axis.locate(coordinates[y_column]), styles, strict=True)
    )
    labels: list[tuple[Point, str]] = []
    for point, label in zip(points, shorten_labels(rows.index, MAX_LABEL_LENGTH), strict=False):
        has_room = all(abs(point.y - other.y) > MIN_LABEL_DISTANCE for other, _ in labels)
        if point.style == "filled" and has_room and len(labels) < MAX_POINT_LABEL_COUNT:
            labels.append((point, label))
    return Scatter(x_axis, y_axis, points, labels, legend)


def build_dose_curves(compounds: pd.DataFrame, dose_response: DoseResponse) -> list[tuple[Axis, list[DosePanel]]]:
    """Return pages of one panel per row of `compounds` that has several doses. All panels share their y axis."""
    compounds = compounds[compounds["lowest_dose"] < compounds["highest_dose"]][:MAX_PANEL_COUNT]
    points = dose_response.points.dropna(subset=["dose", "response"]).sort_values("dose")
    points = points[points["series"].isin(compounds["series"])]
    if points.empty:
        return []
    if dose_response.response_column == "strength":
        y_axis = Axis.from_range("Strength", 0, points["response"].max())
    else:
        y_axis = Axis.from_ratios("Coordinated change, relative to the controls", points["response"])
    all_doses, heights = points["dose"].to_numpy(), np.array(y_axis.locate(points["response"]))
    styles = np.where(points["active"].to_numpy(bool, na_value=True), "filled", "hollow")
    rows_by_series, panels = points.groupby("series").indices, []
    titles = shorten_labels(compounds.index, MAX_PANEL_LABEL_LENGTH)
    for title, series, unit in zip(titles, compounds["series"], compounds["dose_unit"], strict=True):
        if (rows := rows_by_series.get(series)) is None:
            continue
        doses = all_doses[rows]
        if doses[0] < 0:  # such doses are logarithms already
            log_doses = doses
        else:
            log_doses = np.log(np.where(doses > 0, doses, doses[doses > 0].min(initial=doses[-1] or 1) / 10))
        x = (log_doses - log_doses[0]) / (np.ptp(log_doses) or 1)
        panel_points = list(map(Point, x.tolist(), heights[rows].tolist(), styles[rows].tolist(), strict=True))
        panels.append(DosePanel(title, panel_points, (f"{doses[0]:g}", f"{doses[-1]:g} {unit}")))
    return [(y_axis, list(page)) for page in batched(panels, PANELS_PER_FIGURE, strict=False)]


def build_heat_map(
    blocks: Mapping[str, pd.DataFrame], column_names: pd.Index, title: str, is_marked: np.ndarray | None = None
) -> HeatMap:
    """Return a heat map of the stacked `blocks`, with similar columns and similar rows of a block adjacent."""
    values = np.vstack([block.to_numpy() for block in blocks.values()])
    is_marked = np.zeros(values.shape, bool) if is_marked is None else is_marked
    columns, limit = _order_rows(values.T), float(f"{np.quantile(np.abs(values), SATURATION_QUANTILE) or 1:.1g}")
    labels = shorten_labels([name for block in blocks.values() for name in block.index], MAX_LABEL_LENGTH)
    rows_by_block, start = {}, 0
    for name, block in blocks.items():
        rows_by_block[name] = [
            (labels[row], _to_colours(values[row, columns] / limit), is_marked[row, columns].tolist())
            for row in start + _order_rows(block.to_numpy())
        ]
        start += len(block)
    key_colours = _to_colours(np.linspace(-1, 1, 21))
    return HeatMap(shorten_labels(column_names[columns], MAX_LABEL_LENGTH), rows_by_block, title, limit, key_colours)


def shorten_labels(names: Iterable[str], max_length: int) -> list[str]:
    """Return printable labels of at most `max_length` characters that keep what tells `names` apart.

    If any name is too long, the words that all names share are dropped. A label that is still too long loses its
    middle, or its start if the middle is what distinguishes it.
    """
    labels = ["".join(filter(str.isprintable, name)) for name in names]
    if max(map(len, labels), default=0) <= max_length:
        return labels
    word_lists = [re.findall(r"([_:| ]*)([^_:| ]+)", label) for label in labels]
    shared = set.intersection(*({word for _, word in words} for words in word_lists))
    labels = [
        "".join(separator + word for separator, word in words if word not in shared).lstrip("_:| ") or label
        for words, label in zip(word_lists, labels, strict=True)
    ]
    head = max_length // 2

    def elide(label: str) -> str:
        return label if len(label) <= max_length else f"{label[:head]}…{label[head + 1 - max_length :]}"

    collisions: dict[str, list[str]] = {}
    for label in labels:
        collisions.setdefault(elide(label), []).append(label)

    def shorten(label: str) -> str:
        columns = zip(*collisions[elide(label)], strict=False)
        start = next((index for index, characters in enumerate(columns) if len(set(characters)) > 1), 0)
        return elide("…" + label[max(start - 4, 0) :] if start else label)

    return list(map(shorten, labels))


def _order_rows(rows: np.ndarray) -> np.ndarray:
    """Return the order of `rows` by angle in the plane of their first two principal components."""
    scores = np.linalg.svd(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9), full_matrices=False)[0]
    return np.argsort(np.arctan2(scores[:, 0], scores[:, min(1, scores.shape[1] - 1)]), kind="stable")


def _to_colours(values: np.ndarray) -> list[str]:
    """Return hexadecimal colours for `values`, which saturate at -1 and 1."""
    saturated = np.where(values[:, None] < 0, DECREASE_COLOUR, INCREASE_COLOUR)
    colours = 255 + np.abs(values[:, None]).clip(0, 1) * (saturated - 255)
    return [f"#{bytes(colour).hex()}" for colour in np.rint(colours).astype(np.uint8)]
