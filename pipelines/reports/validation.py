"""The report of a saved classifier on a labelled cohort."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipelines.reports.figures import get_figure_file_names, render_figures
from pipelines.reports.page import render
from pipelines.reports.performance import (
    format_class_table,
    format_text_table,
    make_score_table,
    plot_calibration,
    plot_roc_by_class,
)
from zoo.classification.auto import AutoClassifier
from zoo.classification.performance import Performance
from zoo.io.spreadsheet import to_csv

TABLE_NAMES = ["performance.csv", "confusion.csv", "calibration.csv", "samples.csv"]
FILE_NAMES = [*TABLE_NAMES, *get_figure_file_names("roc", "calibration"), "report.html"]


@dataclass(frozen=True)
class ValidationReport:
    performance: Performance
    sample_names: list[str]
    classifier: AutoClassifier
    params: Mapping[str, str]

    def format_headline(self) -> str:
        """Return the AUROC with its verdict, and the balanced accuracy or the reason that there is none."""
        performance, (auroc, low, high) = self.performance, self.performance.auroc
        sample_count, called_count = performance.has_model_class.sum(), performance.confusion_matrix[:-1, :-1].sum()
        if np.isnan(auroc):
            ranking = f"The {sample_count:,} samples of the model's classes are of one class, so there is no AUROC."
        else:
            verdict = "" if low > 0.5 else ": no better than chance"
            ranking = f"AUROC {auroc:.3f} (95% interval {low:.3f} to {high:.3f}) on {sample_count:,} samples{verdict}."
            ranking += " The classes are ranked in reverse, so check the labels." if high < 0.5 else ""
        if not called_count:
            return f"{ranking} None has a call."
        if np.isnan(performance.balanced_accuracy):
            reason = "" if np.isnan(auroc) else " There is no balanced accuracy, because a class has no called sample."
            return ranking + reason
        subset = "" if called_count == sample_count else f" among the {called_count:,} that have a call"
        return f"{ranking} Balanced accuracy {performance.balanced_accuracy:.3f}{subset}."

    def format_text(self) -> str:
        """Return the summary for the terminal."""
        performance, brier_score = self.performance, self.performance.brier_score
        tables = map(format_text_table, (performance.confusion_table, format_class_table(performance)))
        calibration = "" if np.isnan(brier_score) else f" Calibration: Brier score {brier_score:.3f}."
        return "\n\n".join([*tables, self.format_headline() + calibration])

    def render_files(self) -> dict[str, bytes]:
        """Return the contents of FILE_NAMES by name, without the figures that would be empty."""
        performance, classes = self.performance, self.performance.classes
        scores = make_score_table(
            self.sample_names, classes, performance.y_true, performance.y_pred, performance.probabilities
        )
        roc = (
            {} if np.isnan(performance.auroc[0]) else {"roc": plot_roc_by_class(classes, [performance.labelled_scores])}
        )
        figures = render_figures(roc | plot_calibration(performance))
        page = render(
            "validation.html", report=self, class_table=format_class_table(performance), scores=scores, figures=figures
        )
        tables = performance.class_table, performance.confusion_table, performance.calibration_table, scores
        return dict(zip(TABLE_NAMES, map(to_csv, tables), strict=True)) | figures | {"report.html": page}
