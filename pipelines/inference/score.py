"""The `score` job: score a prediction against the truth by the contest's rule."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipelines.optional_run import start_optional_run
from zoo.io.atomic import check_output, check_output_directory, write_directory
from zoo.io.spreadsheet import to_csv
from zoo.metrics.contest import (
    GeneScores,
    compute_gene_scores,
    compute_relative_scores,
    compute_score_final,
    compute_score_total,
)
from zoo.validation.read_options import ReadOptions
from zoo.validation.scoring_inputs import read_for_scoring


def score_prediction(
    prediction: Path,
    truth: Path,
    ref_scores: Path | None,
    output_directory: Path | None,
    read_options: ReadOptions,
    samples_as_rows: bool,
    track: bool,
) -> dict[str, float]:
    """Return the totals of `compute_totals`, and write the per-gene table and plots to `output_directory`, if set."""
    if output_directory:
        check_output(output_directory, is_directory=True)
    inputs = {"prediction": prediction, "truth": truth, "ref_scores": ref_scores}
    with start_optional_run(track, "score", inputs, prediction.name, inputs) as run:
        predicted, observed, baseline_scores, genes = read_for_scoring(
            prediction, truth, ref_scores, read_options, samples_as_rows
        )
        scores = compute_gene_scores(predicted, observed)
        totals = compute_totals(scores.raw, baseline_scores)
        if not (output_directory or run):
            return totals
        from pipelines.reports.score import render_score_plots, render_score_report

        files = {"summary_table.csv": to_csv(_build_summary_table(scores, baseline_scores, genes))}
        files |= render_score_plots(scores)
        if output_directory:
            check_output_directory(output_directory, files, list(inputs.values()))
            write_directory(output_directory, files)
        if run:
            gene_count, sample_count = predicted.shape
            summary = f"{format_totals(totals, ', ')}, on {gene_count:,} genes and {sample_count:,} samples."
            run.add_description(summary)
            run.log(metrics=totals | {"genes": gene_count, "samples": sample_count})
            run.log_artifacts(files | render_score_report(scores, genes, summary, inputs, files))
        return totals


def compute_totals(raw_scores: np.ndarray, baseline_scores: np.ndarray | None) -> dict[str, float]:
    """Return the mean ScoreRaw and, if there are baseline scores, ScoreTotal and ScoreFinal."""
    totals = {"score_raw": float(raw_scores.mean())}
    if baseline_scores is not None:
        totals["score_total"] = compute_score_total(raw_scores, baseline_scores)
        totals["score_final"] = compute_score_final(raw_scores, baseline_scores)
    return totals


def format_totals(totals: dict[str, float], separator: str = "\n") -> str:
    parts = [f"Mean ScoreRaw {totals['score_raw']:.6f}"]
    if "score_total" in totals:
        final = "infinite (a perfect prediction)" if totals["score_final"] == np.inf else f"{totals['score_final']:.2f}"
        parts += [f"ScoreTotal {totals['score_total']:.4f}", f"ScoreFinal {final}"]
    return separator.join(parts)


def _build_summary_table(
    scores: GeneScores, baseline_scores: np.ndarray | None, genes: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the table of the organisers' R scorer, preceded by a column of gene ids if the genes are named."""
    table = pd.DataFrame(vars(scores)).assign(
        thresholded_correlation=np.maximum(scores.correlation, 0), score_test=scores.raw
    )
    if baseline_scores is not None:
        table = table.assign(score_ref=baseline_scores, RIS=1e6 * compute_relative_scores(scores.raw, baseline_scores))
    if genes is not None:
        table.insert(0, "gene", genes.index)
    return table
