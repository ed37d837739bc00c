"""The report of a fitted ensemble: its validation scores, leaderboard and tuning history."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pipelines.reports.figures import COLOURS, create_figure, draw_scatter, format_label, render_figures
from pipelines.reports.genes import GAIN_OVER_OLS, build_gene_section
from pipelines.reports.page import render
from pipelines.reports.score import render_score_plots
from zoo.ensemble.calibrated_candidates import CALIBRATED_SUFFIX
from zoo.ensemble.model import Ensemble
from zoo.ensemble.selection import BLEND_NAME
from zoo.ensemble.stacking import BASELINE_NAME, STACK_NAME
from zoo.io.spreadsheet import to_csv
from zoo.metrics.contest import GeneScores

CANDIDATE_TERMS = {
    STACK_NAME: "The final model. Each gene uses the blend or one candidate, whichever validates better.",
    BLEND_NAME: "One weighted mean of the candidates.",
    CALIBRATED_SUFFIX: "The family plus a model of its residuals on the offline set, from your platform.",
    BASELINE_NAME: "Ordinary least squares on the landmarks as measured, with no alignment and no offline set.",
    "ols": "Ordinary least squares, the Broad's method. It is the baseline, unless the baseline has its own row.",
    "ridge": "Least squares with an L2 penalty.",
    "sparse": "A linear model with a few landmarks for each gene.",
    "knn": "The mean of the nearest training samples.",
    "kernel": "Kernel ridge regression.",
    "mlp": "A neural network.",
    "xgboost": "Gradient-boosted trees.",
    "reference": "The correlations of the built-in reference model, with the training set's means and variances.",
}
# Leaderboard column to its heading and definition, in display order.
COLUMNS = {
    "score_raw": (
        "ScoreRaw",
        "The contest's score, from 0 to 1, averaged over genes. It rewards a prediction that ranks the samples as the "
        "truth does, and that correlates more with its own gene than with others.",
    ),
    "gain_over_ols": GAIN_OVER_OLS,
    "minus_stack": ("against the stack", "ScoreRaw minus the stack's."),
    "interval": ("95% interval", "The confidence interval of that difference."),
    "mae": ("MAE", "Mean absolute error, in the units of the prediction."),
    "genes_won": ("genes won", "The number of genes for which the stack selected the candidate."),
    "weight": ("weight", "The candidate's mean weight in a gene's prediction, including through the blend."),
    "seconds": ("seconds", "The time to fit, including any shared statistics that it was the first to compute."),
    "samples": ("samples", "The number of training samples that it used."),
}
LABEL_LINE_INCHES = 0.14  # the height of one line of a label
HISTORY_WIDTH_INCHES = 5  # 480 px, which fits MLflow's artifact frame without scrolling


def get_best_family(ensemble: Ensemble) -> str | None:
    """Return the family with the highest validation score, or all such families if they are tied."""
    names = [row["candidate"].removesuffix(CALIBRATED_SUFFIX) for row in _get_best_candidates(ensemble)]
    return ", ".join(dict.fromkeys(names)) or None


def _get_best_candidates(ensemble: Ensemble) -> list[dict]:
    """Return the leaderboard rows of the single models that are tied for the highest score."""
    rows = [row for row in ensemble.leaderboard if row["candidate"] not in (STACK_NAME, BLEND_NAME, BASELINE_NAME)]
    return [row for row in rows if row["score_raw"] == rows[0]["score_raw"]]


def format_summary(ensemble: Ensemble) -> str:
    """Return the validation result as text, with each score under the name of its leaderboard row."""
    metadata, scores = ensemble.metadata, ensemble.metadata.scores
    if scores is None:
        return ""
    text = f"Mean ScoreRaw on {metadata.validation}: {STACK_NAME} {scores.score_raw:.4f}"
    if (baseline := scores.score_raw_ols) is not None:
        row_scores = {row["candidate"]: row["score_raw"] for row in ensemble.leaderboard}
        names = [name for name in (BASELINE_NAME, "ols") if abs(row_scores.get(name, -1) - baseline) < 1e-6]
        text += (
            f", {names[0] if names else '--ref-scores'} {baseline:.4f}, a gain of {scores.score_raw - baseline:+.4f}"
        )
    text += "."
    if not metadata.describes_test:
        text += " This describes the training platform only. Expect much lower scores on the target platform."
    if best := _get_best_candidates(ensemble):
        improvement = f"adds {-best[0]['minus_stack']:.4f}" if best[0]["high"] < 0 else "is not significantly better"
        best_names = ", ".join(row["candidate"] for row in best)
        text += f" The best single candidate is {best_names} ({best[0]['score_raw']:.4f}), and the stack {improvement}."
    return text


def render_model_report(
    ensemble: Ensemble, inputs: Mapping[str, Path], trials: pd.DataFrame | None = None
) -> dict[str, bytes]:
    """Return report.html, its figures and, if there are `trials`, trials.csv."""
    genes, leaderboard = ensemble.get_gene_table(), pd.DataFrame(ensemble.leaderboard)
    figures, files = dict[str, Figure](), dict[str, bytes]()
    if "correlation" in genes:
        validated = genes.dropna(subset="correlation")
        files |= render_score_plots(GeneScores(*validated[["correlation", "fraction_rank"]].to_numpy().T))
        if "gain_over_ols" in genes:
            figures["against_ols"] = _plot_against_ols(validated)
    if len(leaderboard) > 2:
        figures["leaderboard"] = _plot_leaderboard(leaderboard)
    if trials is not None:
        figures["tuning_history"], files["trials.csv"] = _plot_tuning_history(trials), to_csv(trials)
        trials = trials.loc[:, trials.ne("").any()].rename(columns={"score_raw": "ScoreRaw"})
    files |= render_figures(figures)
    name_parts = {part for row in ensemble.leaderboard for part in row["candidate"].partition(CALIBRATED_SUFFIX)}
    files["report.html"] = render(
        "model.html",
        metadata=ensemble.metadata,
        summary=format_summary(ensemble),
        inputs=inputs,
        leaderboard=_format_leaderboard(leaderboard) if len(leaderboard) else None,
        column_terms=dict(COLUMNS.values()),
        candidate_terms={name: definition for name, definition in CANDIDATE_TERMS.items() if name in name_parts},
        files=files,
        trials=trials,
        genes=build_gene_section(genes, ensemble.landmark_genes),
    )
    return files


def _format_leaderboard(leaderboard: pd.DataFrame) -> pd.DataFrame:
    is_candidate = leaderboard["candidate"] != STACK_NAME
    interval = leaderboard["low"].map("{:z.4f} to ".format) + leaderboard["high"].map("{:z.4f}".format)
    table = leaderboard.astype({"genes_won": "Int64", "samples": "Int64"}).assign(
        minus_stack=leaderboard["minus_stack"].where(is_candidate),
        interval=interval.where(is_candidate),
        seconds=leaderboard["seconds"].astype(float).round(1).astype("Float64").astype("string"),
    )
    table = table[["candidate", *(name for name in COLUMNS if name in table)]].dropna(axis=1, how="all")
    return table.rename(columns={name: heading for name, (heading, _) in COLUMNS.items()})


def _plot_against_ols(genes: pd.DataFrame) -> Figure:
    figure = create_figure()
    axes = figure.subplots()
    draw_scatter(axes, genes["score_raw"] - genes["gain_over_ols"], genes["score_raw"])
    axes.axline((1, 1), slope=1, color="grey", linewidth=0.8)
    title = f"Better than OLS on {(genes['gain_over_ols'] > 0).mean():.1%} of genes"
    axes.set(xlabel="ScoreRaw of OLS", ylabel="ScoreRaw of the stack", title=title)
    return figure


def _plot_leaderboard(leaderboard: pd.DataFrame) -> Figure:
    candidates = leaderboard[leaderboard["candidate"] != STACK_NAME][::-1]
    labels, positions = [format_label(name, 20) for name in candidates["candidate"]], range(len(candidates))
    line_count = len(labels) * max(text.count("\n") + 1.5 for text in labels)
    figure = create_figure(height=max(2.8, 0.7 + LABEL_LINE_INCHES * line_count))
    axes = figure.subplots()
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.hlines(positions, candidates["low"], candidates["high"], linewidth=1)
    draw_scatter(axes, candidates["minus_stack"], positions, alpha=1)
    axes.set_yticks(positions, labels)
    axes.xaxis.set_major_locator(MaxNLocator(3))
    axes.set(xlabel="Mean ScoreRaw minus the stack's", title="95% intervals", ylim=(-0.7, len(candidates) - 0.3))
    return figure


def _plot_tuning_history(trials: pd.DataFrame) -> Figure:
    groups = trials.dropna(subset="score_raw").groupby("family", sort=False)
    line_count = sum(format_label(family).count("\n") + 1.5 for family in groups.groups)
    figure = create_figure(HISTORY_WIDTH_INCHES, max(2.8, 0.3 + LABEL_LINE_INCHES * line_count))
    axes = figure.subplots()
    for index, (family, group) in enumerate(groups):
        colour, style = COLOURS[index % len(COLOURS)], "-" if index < len(COLOURS) else "--"
        axes.step(
            group["trial"], group["score_raw"].cummax(), style, where="post", color=colour, label=format_label(family)
        )
        draw_scatter(axes, group["trial"], group["score_raw"], color=colour)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Trial", ylabel="Mean ScoreRaw", title="Trials, and each family's running best")
    figure.legend(loc="outside right center")
    return figure
