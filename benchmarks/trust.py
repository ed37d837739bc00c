"""Scores, estimated scores and interval coverage, study by study. Run as `python -m benchmarks.trust DATA`.

DATA contains tcga_rnaseq.npz, affymetrix.npz and studies.npz. Training is on half of the RNA-seq patients.
"""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import zoo
from benchmarks.measure import format_markdown

TARGET_STRIDE, MAX_SAMPLE_COUNT = 10, 100  # these keep the run to a few minutes
MAX_ESTIMATE_ERROR = 0.06
TRAINED_FAMILIES = "ridge,knn,kernel"


def read_collection(path: Path) -> tuple[pd.DataFrame, np.ndarray, pd.Index]:
    """Return the values as samples x genes, each sample's study, and the landmarks."""
    arrays = np.load(path)
    values = arrays["hundredths"] / 100 if "hundredths" in arrays else arrays["values"]
    table = pd.DataFrame(values.T.astype(np.float32), arrays["samples"], arrays["entrez"].astype(str))
    return table, arrays["groups"], table.columns[arrays["is_landmark"]]


def iter_batches(directory: Path, test: pd.DataFrame, landmarks: pd.Index) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield each batch's category, its name and its values of all genes. `test` is from the training platform."""
    yield "same platform", "TCGA", test
    yield "natural logs", "TCGA", test * np.log(2)
    yield "1 added", "TCGA", test + 1
    rng = np.random.default_rng(0)
    counts = rng.poisson((2 ** test[landmarks] - 1) * rng.lognormal(0, 1, (len(test), 1)))
    yield "panel counts (simulated)", "TCGA", test.assign(**dict(zip(landmarks, counts.T, strict=True)))
    arrays, groups, _ = read_collection(directory / "affymetrix.npz")
    quantiles = np.sort(test.to_numpy(), axis=1).mean(axis=0)
    for name, study in arrays[test.columns].groupby(groups):
        ranks = study.rank(axis=1, method="first").to_numpy(int) - 1
        yield (
            "arrays with the training quantiles",
            str(name),
            pd.DataFrame(quantiles[ranks], study.index, study.columns),
        )
    yield "arrays of nine studies, seen in design", "", arrays[np.isin(groups, np.unique(groups)[::2])]
    yield "arrays of eight studies, set aside", "", arrays[np.isin(groups, np.unique(groups)[1::2])]
    studies, groups, _ = read_collection(directory / "studies.npz")
    for index, (name, study) in enumerate(studies[test.columns].groupby(groups)):
        yield "other studies, " + ("set aside" if index % 2 else "seen in design"), str(name), study[:MAX_SAMPLE_COUNT]


def evaluate_model(model: Any, landmarks: pd.DataFrame, observed: pd.DataFrame) -> dict[str, float]:
    genes = observed.columns
    lower, upper = (bound[genes] for bound in model.predict_interval(landmarks))
    score = zoo.score_raw(model.predict(landmarks)[genes].T, observed.T).mean()
    estimate = model.account(landmarks).estimate.genes.set_index("gene")["expected_score_raw"][genes].mean()
    coverage = ((lower <= observed) & (observed <= upper)).to_numpy().mean()
    return {"ScoreRaw": score, "estimate error": estimate - score, "coverage": coverage}


def format_range(values: pd.Series) -> str:
    return " to ".join(dict.fromkeys(f"{bound:.3f}" for bound in (values.min(), values.max())))


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--reference", help="Add this reference as a candidate. It must not have been fitted on the batches.")
@click.option("--only", default="", help="Only the batches whose category or name contains this text.")
def main(directory: Path, reference: str | None, only: str) -> None:
    """With --reference, `margin` is ScoreRaw minus the better of the trained families' and the reference's alone."""
    logging.getLogger("genezoo").setLevel(logging.ERROR)
    tcga, _, landmarks = read_collection(directory / "tcga_rnaseq.npz")
    targets = tcga.columns.difference(landmarks, sort=False)[::TARGET_STRIDE]
    patients = pd.factorize(np.load(directory / "tcga_rnaseq.npz")["patients"])[0]
    training, test, rows = tcga[patients % 8 < 4], tcga[patients % 8 == 7], []
    for category, name, batch in iter_batches(directory, test, landmarks):
        if only not in f"{category}, {name}":
            continue
        measured, observed = batch[landmarks], batch[targets].dropna(axis=1)
        model = zoo.GeneImputer(TRAINED_FAMILIES, log="landmarks" if "counts" in category else ())
        row = evaluate_model(model.fit(training[landmarks], training[targets], unlabelled=measured), measured, observed)
        if reference:
            alone = (
                zoo.GeneImputer(reference=reference, log=model.log, any_platform=True).fit(measured).predict(measured)
            )
            scores = {
                "trained": row["ScoreRaw"],
                "reference": zoo.score_raw(alone[observed.columns].T, observed.T).mean(),
            }
            model.set_params(families=f"{TRAINED_FAMILIES},reference", params={"reference": {"source": reference}})
            model.fit(training[landmarks], training[targets], unlabelled=measured)
            trained_coverage, row = row["coverage"], evaluate_model(model, measured, observed)
            row |= scores | {"margin": row["ScoreRaw"] - max(scores.values()), "trained coverage": trained_coverage}
        click.echo(f"{category}, {name}: " + ", ".join(f"{key} {value:.3f}" for key, value in row.items()), err=True)
        rows.append({"samples": category} | row)
    results = pd.DataFrame(rows).set_index("samples")
    is_close = (results["estimate error"].abs() <= MAX_ESTIMATE_ERROR).groupby(level=0, sort=False)
    summary = results.groupby(level=0, sort=False).agg(format_range)
    summary = summary.assign(batches=is_close.size(), **{f"within {MAX_ESTIMATE_ERROR}": is_close.sum()})
    click.echo(format_markdown(summary.reset_index(), 3))


if __name__ == "__main__":
    main()
