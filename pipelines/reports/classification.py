"""The tables, figures and page that are saved with a trained classifier."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from pipelines.reports.figures import COLOURS, PAGE_WIDTH, create_figure, format_label, render_figures
from pipelines.reports.page import render
from pipelines.reports.performance import (
    LEGEND_LABEL_WIDTH,
    TEXT_LINE_HEIGHT,
    add_legend,
    format_class_table,
    format_estimate,
    format_text_table,
    make_score_table,
    plot_calibration,
    plot_roc_by_class,
    plot_roc_by_study,
)
from zoo.classification.auto import AutoClassifier
from zoo.classification.class_names import get_reported_classes
from zoo.classification.cross_validation import CrossValidationResult
from zoo.classification.dataset import Dataset
from zoo.classification.description import make_panel_table, transform_training_panel
from zoo.classification.equation import EQUATION_FILE_NAME, serialise_equation
from zoo.classification.performance import Performance
from zoo.classification.statistics import Standardised, compute_class_means, encode_one_hot
from zoo.io.spreadsheet import to_csv

SCALE_NAMES: dict[float | None, str] = {None: "logs", 0: "unlogged"}  # in studies.csv, by `pseudocount`
NORMALISATION_NAMES = ("nothing", "level", "level and contrast")  # in studies.csv, by `term_count`
MAX_HEAT_MAP_Z_SCORE = 2.5
MAX_HEAT_MAP_GENE_COUNT = 40  # more rows would not fit on a printed page


class TrainingReport:
    def __init__(
        self, dataset: Dataset, classifier: AutoClassifier, result: CrossValidationResult, prevalence: float | None
    ) -> None:
        self.dataset, self.classifier, self.result, self.prevalence = dataset, classifier, result, prevalence
        self.equation, self.panel_values = classifier.get_equation(), transform_training_panel(classifier, dataset.data)
        frequencies = result.compute_selection_frequencies(classifier.panel_)
        self.panel = make_panel_table(classifier, self.panel_values.std(axis=0), frequencies)
        self.probabilities, self.y_pred = result.average_out_of_fold()
        self.performance = self._get_performance(np.flatnonzero(~np.isnan(self.probabilities[:, 0])))
        held_out_studies = [test for _, test in result.cv.splits] if result.cv.is_external else []
        self.study_performance = {
            dataset.study_names[dataset.data.studies[rows[0]]]: self._get_performance(rows) for rows in held_out_studies
        }

    def _get_performance(self, rows: np.ndarray) -> Performance:
        y_true = self.dataset.data.codes[rows]
        return Performance(self.dataset.classes, y_true, self.probabilities[rows], self.y_pred[rows], self.prevalence)

    def format_headline(self) -> str:
        result, count = self.result, len(self.result.aurocs)
        unit = f"held-out {'study' if count == 1 else 'studies'}" if self.study_performance else "resamples"
        return (
            f"AUROC {result.auroc:.3f} (95% interval {result.low:.3f} to {result.high:.3f}) over {count} {unit}, "
            f"with a panel of {len(self.panel)} genes{'' if result.is_beyond_chance else ': no better than chance'}."
        )

    def format_panel(self) -> pd.DataFrame:
        """Return the panel table without its empty columns."""
        return self.panel.loc[:, (self.panel != "").any()]

    def make_study_table(self) -> pd.DataFrame:
        """Return each study's class sizes and preprocessing and, if it was held out, its metrics."""
        data, preprocessors = self.dataset.data, self.classifier.model_.preprocessors
        counts = encode_one_hot(data.studies).T.astype(int) @ encode_one_hot(data.codes)
        table = pd.DataFrame(counts, columns=[f"samples of {name}" for name in self.dataset.classes])
        table.insert(0, "study", self.dataset.study_names)
        table["read as"] = [SCALE_NAMES.get(study.pseudocount, "counts") for study in preprocessors]
        table["taken off"] = [NORMALISATION_NAMES[study.normaliser.term_count] for study in preprocessors]
        if not self.study_performance:
            return table
        metrics = pd.DataFrame({name: performance.metrics for name, performance in self.study_performance.items()}).T
        return table.join(metrics[["auroc", "auroc_low", "auroc_high", "balanced_accuracy", "called"]], on="study")

    def format_study_table(self) -> pd.DataFrame:
        """Return `make_study_table` for display, with the AUROC and its interval in one cell."""
        table = self.make_study_table()
        if self.study_performance:
            low, high = table.pop("auroc_low"), table.pop("auroc_high")
            table["auroc"] = list(map(format_estimate, table["auroc"], low, high, strict=True))
        return table.rename(columns={"auroc": "AUROC", "balanced_accuracy": "balanced accuracy"})

    def make_intercept_table(self) -> pd.DataFrame:
        """Return the intercept and the calibration of each reported class."""
        table = pd.DataFrame({"class": self.dataset.classes, "intercept": self.equation["intercepts"]})
        if calibration := self.equation["calibration"]:
            table["calibration slope"], table["calibration intercept"] = calibration["slope"], calibration["intercepts"]
        return _format_parameters(table.iloc[get_reported_classes(self.dataset.classes)])

    def make_preprocessing_table(self, study: dict[str, np.ndarray]) -> pd.DataFrame:
        """Return the per-gene parameters of one study of the equation, in the order of the panel table."""
        columns = {
            "probe": self.equation["genes"],
            "mean": study["gene_means"],
            "precision": study["precision_weights"],
        }
        columns |= {f"class offset {index}": values for index, values in enumerate(study["design"].T[2:], 1)}
        columns |= {name: study[name] for name in ("low", "high", "imputed", "offset")}
        return _format_parameters(pd.DataFrame(columns).loc[self.panel.index])

    def format_text(self) -> str:
        """Return the summary for the terminal."""
        sections = ["No gene was selected."]
        if len(self.panel):
            sections = [format_text_table(self.format_panel().drop(columns="description", errors="ignore"))]
            if positive_class := self.equation["positive_class"]:
                sections[0] += f"\nWeights are in log odds of {positive_class}."
        if self.study_performance:
            sections.append(format_text_table(self.format_study_table().drop(columns=["read as", "taken off"])))
        return "\n\n".join([*sections, self.format_headline()])

    def render_files(self) -> dict[str, bytes]:
        """Return the contents of the report's files by name, without the figures that would be empty."""
        dataset, result, classes = self.dataset, self.result, self.dataset.classes
        scores = make_score_table(dataset.sample_names, classes, dataset.data.codes, self.y_pred, self.probabilities)
        if len(dataset.study_names) > 1:
            scores.insert(1, "study", np.array(dataset.study_names)[dataset.data.studies], allow_duplicates=True)
        resamples = pd.DataFrame({"auroc": result.aurocs, "genes": [len(fold.genes) for fold in result.predictions]})
        resamples.insert(0, "resample", resamples.index + 1)
        studies = {name: performance.labelled_scores for name, performance in self.study_performance.items()}
        roc = plot_roc_by_study(classes, studies) if studies else plot_roc_by_class(classes, result.labelled_scores)
        figures = render_figures({"roc": roc} | plot_calibration(self.performance) | self._plot_heat_map())
        class_table = format_class_table(self.performance)
        page = render("classification.html", report=self, class_table=class_table, scores=scores, figures=figures)
        tables = {
            "panel": self.panel,
            "resamples": resamples,
            "out_of_fold": scores,
            "studies": self.make_study_table(),
        }
        files = {f"{name}.csv": to_csv(table) for name, table in tables.items()}
        return files | figures | {EQUATION_FILE_NAME: serialise_equation(self.equation), "report.html": page}

    def _plot_heat_map(self) -> dict[str, Figure]:
        """Return the heat map of the most influential markers by name, or nothing if there are none."""
        data, markers = self.dataset.data, self.panel[self.panel["role"] == "marker"][:MAX_HEAT_MAP_GENE_COUNT]
        if not len(markers):
            return {}
        z_scores = Standardised(self.panel_values[:, markers.index]).values
        gene_order = np.argsort(compute_class_means(z_scores, data.codes).argmax(axis=0), kind="stable")
        names = markers["symbol"].where(markers["symbol"] != "", markers["probe"])
        names = names.mask(names.duplicated(keep=False), names + " (" + markers["probe"] + ")")
        labels = [format_label(name) for name in names.iloc[gene_order]]
        row_height = TEXT_LINE_HEIGHT * max(text.count("\n") + 1 for text in labels)
        height = max(row_height * len(labels), 1.2)
        figure = create_figure(PAGE_WIDTH, height + 0.5)
        class_axes, axes = figure.subplots(2, sharex=True, height_ratios=[0.12, height])
        image = axes.imshow(
            z_scores[np.lexsort((data.studies, data.codes))][:, gene_order].T,
            cmap="RdBu_r",
            aspect="auto",
            interpolation="none",
            clim=(-MAX_HEAT_MAP_Z_SCORE, MAX_HEAT_MAP_Z_SCORE),
        )
        figure.colorbar(image, ax=axes, label="z-score", fraction=0.03, pad=0.02)
        axes.set_yticks(range(len(labels)), labels)
        # Class names go in a legend, because under a narrow class they would overprint one another.
        sizes = np.bincount(data.codes)
        for code, (name, size, end) in enumerate(zip(self.dataset.classes, sizes, sizes.cumsum() - 0.5, strict=True)):
            entry = format_label(f"{name} ({size})", LEGEND_LABEL_WIDTH)
            class_axes.axvspan(end - size, end, color=COLOURS[code % len(COLOURS)], lw=0, label=entry)
            if code:
                axes.axvline(end - size, color="black", lw=1)
        class_axes.set_axis_off()
        axes.set(xticks=[], frame_on=False)
        axes.tick_params(length=0)
        add_legend(figure, column_count=2)
        return {"heat_map": figure}


def _format_parameters(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with four decimals throughout. The page would round numbers of 10 or more to one."""
    return table.map(lambda value: value if isinstance(value, str) else f"{value:z.4f}")
