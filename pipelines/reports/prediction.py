"""The report of a prediction: the reliability of its samples and genes."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipelines.reports.figures import COLOURS, create_figure, draw_scatter, render_figures
from pipelines.reports.genes import build_gene_section, export_gene_table
from pipelines.reports.page import render
from zoo.diagnostics.prediction import PredictionDiagnostics
from zoo.ensemble.model import Ensemble
from zoo.io.spreadsheet import to_csv

MAX_DISPLAYED_SAMPLE_COUNT = 50_000  # keeps the page under a few megabytes; samples.csv has every sample
VALIDATION_COLUMNS = ["correlation", "fraction_rank", "score_raw", "gain_over_ols"]
SAMPLE_TERMS = {
    "self-check": "The correlation between the sample's landmarks and their leave-one-out predictions from the other "
    "landmarks. A low value indicates that the sample's inferred genes are also inaccurate.",
    "novelty": "The distance to the nearest sample that the model was fitted on, or to the mean of a reference model, "
    "relative to a typical sample's.",
    "outlier": "Whether the sample's novelty is extreme, or the sample differs from the rest of its file. "
    "The prediction of an outlier is less reliable.",
}


def render_prediction_report(
    ensemble: Ensemble | None, diagnostics: PredictionDiagnostics, inputs: Mapping[str, object], output: Path
) -> dict[str, bytes]:
    """Return report.html, its figures, samples.csv and genes.csv. `ensemble` is None for published weights."""
    samples, figures = diagnostics.samples.dropna(axis=1, how="all"), {}
    if "self_check" in samples:
        samples = samples.sort_values("self_check", kind="stable")
        figures = {"self_checks": _plot_self_checks(samples), "novelty": _plot_novelty(samples)}
    files, gene_section = render_figures(figures) | {"samples.csv": to_csv(diagnostics.samples)}, None
    if ensemble:
        genes = ensemble.add_expected_scores(diagnostics).get_gene_table()
        files |= export_gene_table(genes)
        if not ensemble.metadata.describes_test:  # scores on the training platform do not apply to these samples
            genes = genes.drop(columns=VALIDATION_COLUMNS, errors="ignore")
        gene_section = build_gene_section(genes, ensemble.landmark_genes)
    files["report.html"] = render(
        "prediction.html",
        diagnostics=diagnostics,
        metadata=ensemble and ensemble.metadata,
        inputs=inputs,
        output=output,
        samples=samples[:MAX_DISPLAYED_SAMPLE_COUNT]
        .astype({"sample": str})
        .rename(columns={"self_check": "self-check"}),
        terms=SAMPLE_TERMS,
        files=files,
        genes=gene_section,
    )
    return files


def _plot_self_checks(samples: pd.DataFrame) -> Figure:
    figure, correlations = create_figure(), samples["self_check"].dropna()
    axes = figure.subplots()
    axes.hist(correlations, 40, range=(min(correlations.min(), 0), 1), histtype="stepfilled")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Self-check", ylabel="Samples", title=f"Median self-check {correlations.median():.2f}")
    return figure


def _plot_novelty(samples: pd.DataFrame) -> Figure:
    figure = create_figure()
    axes = figure.subplots()
    for is_outlier, group in samples.groupby("outlier"):
        name = f"{'Outliers' if is_outlier else 'Other samples'} ({len(group):,})"
        draw_scatter(axes, group["novelty"], group["self_check"], color=COLOURS[bool(is_outlier)], label=name)
    axes.set(xlabel="Novelty", ylabel="Self-check")
    figure.legend(loc="outside upper center", ncols=2, handletextpad=0)
    return figure
