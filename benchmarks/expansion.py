"""Accuracy of expansion, denoising and ranking on the real data in ../shared.

python -m benchmarks.expansion DIRECTORY

DIRECTORY keeps the tasks, and one reference for each of folds 0 to 3 that was fitted without the fold.
"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import zoo
from benchmarks.reference import DATA_DIRECTORY, INDEPENDENT_FOLD, fit_reference
from zoo.io.reading import load_matrix
from zoo.perturbation.expansion import Expansion
from zoo.perturbation.models import load_expansion_model

OTHER_TASKS = ("diseases", "mcf7", "plate_a", "plate_b")
TOP_GENE_COUNT, STRONG_WELL_COUNT = 100, 75


def read_task(directory: Path, name: str) -> Iterator[pd.DataFrame]:
    """Yield the measured and the true changes, each of shape (n_signatures, n_genes)."""
    for suffix in ("tsv", "truth.tsv"):
        yield pd.read_csv(directory / f"{name}.{suffix}", sep="\t", index_col=0).rename(index=str).T


def score_expansion(measured: pd.DataFrame, y_true: pd.DataFrame, model: Path | None) -> dict[str, float]:
    """Signatures are named STUDY|SIGNATURE, or belong to one study. Correlations and slopes are pooled by study."""
    result, is_observed = zoo.expand(measured, model=model, intervals=True), y_true.notna()
    studies = y_true.index.str.rpartition("|").get_level_values(0).str.partition("|").get_level_values(0)
    predicted, observed = (
        each.sub(each.mean(axis=1), axis=0) for each in (result[y_true.columns][is_observed], y_true)
    )
    correlations = predicted.corrwith(observed, axis=1)
    products, squares = ((predicted * each).sum(axis=1).groupby(studies).sum() for each in (observed, predicted))
    is_covered = (result.lower[y_true.columns] <= y_true) & (y_true <= result.upper[y_true.columns])
    return {
        "correlation": correlations.groupby(studies).mean().mean(),
        "slope": (products / squares).median(),
        "self_check": result.self_check.groupby(studies).mean().mean(),
        "self_check_vs_correlation": result.self_check.corr(correlations),
        "coverage": is_covered[is_observed][result.self_check.notna()].astype(float).mean(axis=None),
    }


def score_rankings(measured: pd.DataFrame, y_true: pd.DataFrame, model: Path) -> pd.DataFrame:
    """Return the number of true top genes that each ranking has in its top, with the right sign."""
    expansion_model, rows, columns = load_expansion_model(model), {}, slice(len(measured))
    observed = measured.join(y_true).reindex(columns=expansion_model.genes.index).to_numpy().T

    def get_top_signs(values: np.ndarray) -> np.ndarray:
        magnitudes = np.where(np.isnan(observed), 0, np.abs(values))
        return np.where(magnitudes >= np.sort(magnitudes, axis=0)[-TOP_GENE_COUNT], np.sign(values), 0)

    noise = np.random.default_rng(0).standard_normal(measured.shape) * measured.std(axis=1).to_numpy()[:, None]
    for condition, values in {"as measured": measured, "with equal noise": measured + noise}.items():
        expansion = Expansion.from_signatures(load_matrix(values, condition), expansion_model, None)
        changes, denoised = (replace(expansion, denoise=flag).expand_chunk(columns) for flag in (False, True))
        rankings = {"expanded": changes, "denoised": denoised, "scaled": expansion.compute_ranking_scores(changes)}
        for name, scores in (rankings | {"truth": observed}).items():
            signs = get_top_signs(scores)
            rows[condition, name] = {
                "recovered": np.sum(signs * get_top_signs(observed) > 0) / len(measured),
                "landmarks": np.count_nonzero(signs[expansion.is_measured]) / len(measured),
            }
    return pd.DataFrame(rows).T


def score_denoising() -> pd.DataFrame:
    """Return the correlation of each MCF7 plate's strongest wells with the mean of the three replicate plates."""
    wells = zoo.read_anndata(DATA_DIRECTORY / "formats" / "ljp005_mcf7_four_plates.gctx")
    values = pd.DataFrame(wells.X, wells.obs["det_well"], wells.var["pr_gene_id"].astype(str))
    is_control, plates = wells.obs["pert_type"] == "ctl_vehicle", {}
    for plate in wells.obs["det_plate"].unique():
        on_plate = wells.obs["det_plate"] == plate
        controls, treated = (values[(on_plate & mask).to_numpy()] for mask in (is_control, ~is_control))
        plates[plate] = treated - controls.median()
    changes, rows = pd.concat(plates, axis=1, join="inner"), {}
    for plate in plates:
        replicate_mean = sum(changes[other] for other in plates if other != plate) / (len(plates) - 1)
        for selection, selector in {"this plate": changes[plate], "replicates": replicate_mean}.items():
            measured = changes[plate].loc[selector.std(axis=1).nlargest(STRONG_WELL_COUNT).index]
            versions = {"measured": measured, "denoised": zoo.expand(measured, denoise=True)[measured.columns]}
            rows[f"strongest in {selection}", plate] = {
                name: each.corrwith(replicate_mean, axis=1).mean() for name, each in versions.items()
            }
    return pd.DataFrame(rows).T.sort_index()


def run_benchmark(directory: Path) -> None:
    for script in ("treatments.py", "changes.py"):
        subprocess.run([sys.executable, DATA_DIRECTORY.with_name("reference") / script, "write", directory], check=True)
    models = {f"fold{fold}": directory / f"without_fold{fold}" for fold in range(INDEPENDENT_FOLD)}
    for name, model in models.items():
        if not model.exists():
            fit_reference(model, [name])
    tasks = (*models, f"fold{INDEPENDENT_FOLD}", *OTHER_TASKS)
    scores = pd.DataFrame({name: score_expansion(*read_task(directory, name), models.get(name)) for name in tasks})
    for table in (scores.T, score_rankings(*read_task(directory, "fold0"), models["fold0"]), score_denoising()):
        print(table.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    run_benchmark(Path(sys.argv[1]))
