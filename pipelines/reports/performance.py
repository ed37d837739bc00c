"""The tables and figures of a classifier's performance, on held-out samples or on an external cohort."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from pipelines.reports.figures import COLOURS, COLUMN_WIDTH, PAGE_WIDTH, create_figure, format_label
from zoo.classification.class_names import get_positive_class, get_reported_classes
from zoo.classification.performance import OTHER_CLASS, Performance
from zoo.classification.predictions import get_probability_columns
from zoo.metrics.auroc import compute_auroc

type LabelledScores = tuple[np.ndarray, np.ndarray]  # class indices (n_samples,), scores (n_samples, n_classes)

FALSE_POSITIVE_RATES = np.linspace(0, 1, 401)
LINE_STYLES = ("-", "--", ":", "-.")
TEXT_LINE_HEIGHT = 0.17  # inches
LEGEND_LABEL_WIDTH = 32  # upper-case characters that fit in half a page
MAX_SINGLE_COLUMN_ENTRIES = 10  # of a legend


def format_estimate(value: float, low: float, high: float) -> str:
    return "" if np.isnan(value) else f"{value:.3f} ({low:.3f} to {high:.3f})"


def format_class_table(performance: Performance) -> pd.DataFrame:
    """Return `Performance.class_table` for display, with each interval in the cell of its estimate."""
    table = performance.class_table
    estimates = {
        name: list(map(format_estimate, table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True))
        for name in ("sensitivity", "specificity")
    }
    return table[["class", "samples"]].assign(
        **estimates, prevalence=table["prevalence"], PPV=table["ppv"], NPV=table["npv"]
    )


def format_text_table(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.3f}".format, na_rep="")


def make_score_table(
    sample_names: Sequence[str], classes: list[str], y_true: np.ndarray, y_pred: np.ndarray, probabilities: np.ndarray
) -> pd.DataFrame:
    """Return each sample's true class, call and probabilities."""
    names = np.array([*classes, OTHER_CLASS, ""], object)
    table = pd.DataFrame({"sample": sample_names, "true class": names[y_true], "label": names[y_pred]})
    table[get_probability_columns(classes, list(table.columns))] = probabilities
    return table


def add_legend(figure: Figure, column_count: int = 1) -> None:
    """Add a legend at the bottom of `figure`, and extend the figure by the legend's height."""
    legend = figure.legend(loc="outside lower center", ncols=column_count, markerscale=0.6)
    line_counts = [text.get_text().count("\n") + 1 for text in legend.get_texts()]
    max_line_count = max(column.sum() for column in np.array_split(line_counts, column_count))
    figure.set_figheight(figure.get_figheight() + TEXT_LINE_HEIGHT * max_line_count)


def plot_roc_by_class(classes: list[str], folds: Sequence[LabelledScores]) -> Figure:
    """Return the mean one-vs-rest ROC curve of each reported class over `folds`, with its interquartile band."""
    return _plot_roc({classes[code]: _binarise(code, folds) for code in get_reported_classes(classes)}, show_band=True)


def plot_roc_by_study(classes: list[str], studies: Mapping[str, LabelledScores]) -> Figure:
    """Return each study's ROC curve: the mean of those of the reported classes."""
    codes = get_reported_classes(classes)
    curves = {name: [curve for code in codes for curve in _binarise(code, [study])] for name, study in studies.items()}
    return _plot_roc(curves, show_band=False)


def _binarise(code: int, folds: Sequence[LabelledScores]) -> list[LabelledScores]:
    """Return class `code` against the rest, for the folds that contain both."""
    return [(y_true == code, scores[:, [code, code]]) for y_true, scores in folds if 0 < np.mean(y_true == code) < 1]


def _plot_roc(curves: Mapping[str, list[LabelledScores]], show_band: bool) -> Figure:
    """Curves of one name are averaged vertically, because pooling their scores would mix different models."""
    column_count = 1 if len(curves) <= MAX_SINGLE_COLUMN_ENTRIES else 2
    figure = create_figure(COLUMN_WIDTH if column_count == 1 else PAGE_WIDTH, 3.2)
    axes = figure.subplots()
    for index, (name, folds) in enumerate((name, folds) for name, folds in curves.items() if folds):
        rates = [np.interp(FALSE_POSITIVE_RATES, *roc_curve(y_true, scores[:, 1])[:2]) for y_true, scores in folds]
        auroc = np.mean([compute_auroc(*fold) for fold in folds])
        colour, style = COLOURS[index % len(COLOURS)], LINE_STYLES[index // len(COLOURS) % len(LINE_STYLES)]
        entry = format_label(f"{name}: AUROC {auroc:.3f}", LEGEND_LABEL_WIDTH)
        axes.plot([0, *FALSE_POSITIVE_RATES], [0, *np.mean(rates, axis=0)], style, color=colour, label=entry)
        if show_band and len(folds) > 1:
            quartiles = np.percentile(rates, [25, 75], axis=0)
            axes.fill_between(FALSE_POSITIVE_RATES, *quartiles, color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="False positive rate (1 \N{MINUS SIGN} specificity)", ylabel="True positive rate (sensitivity)")
    _add_diagonal(axes, "Chance")
    add_legend(figure, column_count)
    return figure


def plot_calibration(performance: Performance) -> dict[str, Figure]:
    """Return the calibration figure by name, or nothing if no sample has a call."""
    if not len(bins := performance.calibration_table):
        return {}
    positive_code = get_positive_class(performance.classes)
    class_name = "a class" if positive_code is None else performance.classes[positive_code]
    x_label = format_label(f"Predicted probability of {class_name}", LEGEND_LABEL_WIDTH)
    figure = create_figure(COLUMN_WIDTH, 3.2 + TEXT_LINE_HEIGHT * x_label.count("\n"))
    axes = figure.subplots()
    errors = np.abs([bins["observed"] - bins["observed_low"], bins["observed_high"] - bins["observed"]])
    entry = "Observed, with its 95% interval"
    axes.errorbar(bins["predicted"], bins["observed"], errors, fmt="o-", ms=4, elinewidth=0.8, label=entry)
    axes.set(xlabel=x_label, ylabel="Observed frequency")
    _add_diagonal(axes, "Perfect calibration")
    add_legend(figure)
    return {"calibration": figure}


def _add_diagonal(axes: Axes, name: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color="grey", lw=1, label=name)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
