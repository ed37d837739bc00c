"""The figures in docs/classification.md. Run as `python -m benchmarks.classification COMMAND`."""

import logging
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import zoo
from benchmarks.measure import make_store_environment, measure_process
from zoo import AutoClassifier
from zoo.classification import CLASSIFIERS
from zoo.classification.cross_validation import CrossValidationResult, CrossValidationSplits, predict_fold
from zoo.classification.estimator import TrainingData
from zoo.classification.splits import make_resamples
from zoo.metrics.auroc import compute_auroc
from zoo.metrics.tournament import compare_all_pairs, compute_ranking, summarise_by_study

RESAMPLE_COUNT = 20
CONTROL_COUNT, CONTROL_DRAW_COUNT = 5, 3  # known controls in a cohort, and random draws of them


def simulate_values(codes: np.ndarray, gene_count: int, effect: float, rng: np.random.Generator) -> np.ndarray:
    """Return independent noise (n_samples, gene_count). Each class but the first has five genes raised by `effect`."""
    values = rng.standard_normal((len(codes), gene_count), np.float32)
    values += 8
    markers = np.arange(5 * codes.max())
    values[:, markers] += effect * (markers // 5 + 1 == codes[:, None])
    return values


def make_splits(values: np.ndarray, codes: np.ndarray, seed: int) -> CrossValidationSplits:
    return CrossValidationSplits(
        TrainingData(values, codes, None, 0 * codes), make_resamples(codes, None, RESAMPLE_COUNT, seed)
    )


def compute_balanced_accuracy(y_true: np.ndarray, y_pred: np.ndarray, no_call_credit: float) -> float:
    return float(pd.Series(np.where(y_pred < 0, no_call_credit, y_pred == y_true)).groupby(y_true).mean().mean())


def score_cohort(model: AutoClassifier, values: np.ndarray, y_true: np.ndarray) -> dict[str, float]:
    """Return the metrics of `model` on one external cohort, in which class 1 is the cases."""
    unaligned, aligned = model.predict(values), model.predict(values, align="cohort")
    probabilities, rng, control_results = model.predict_proba(values, align="cohort"), np.random.default_rng(0), []
    for _ in range(CONTROL_DRAW_COUNT):
        controls = rng.choice(np.flatnonzero(y_true == 0), CONTROL_COUNT, replace=False)
        y_pred, y_rest = (
            np.delete(y, controls) for y in (model.predict(values, "controls", controls=controls), y_true)
        )
        control_results.append((compute_balanced_accuracy(y_rest, y_pred, 0), np.mean(y_pred[y_rest == 0] == 1)))
    return {
        "unaligned: called": (unaligned >= 0).mean(),
        "unaligned: one class": len(set(unaligned[unaligned >= 0])) == 1,
        "cohort: AUROC": compute_auroc(y_true, probabilities),
        "cohort: called": (aligned >= 0).mean(),
        "cohort: BA without the check": compute_balanced_accuracy(y_true, probabilities.argmax(axis=1), 0),
        "cohort: BA of called cohorts": compute_balanced_accuracy(y_true, aligned, np.nan),
        "cohort: BA, no call as a guess": compute_balanced_accuracy(y_true, aligned, 0.5),
        "cohort: BA, no call as an error": compute_balanced_accuracy(y_true, aligned, 0),
        "cohort: controls alone called cases": np.mean(model.predict(values[y_true == 0], align="cohort") == 1),
    } | dict(zip(["controls: BA", "controls: controls called cases"], np.mean(control_results, axis=0), strict=True))


@click.group()
def main() -> None:
    """Benchmarks of classification."""
    logging.getLogger("genezoo").setLevel(logging.ERROR)


@main.command("studies")
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--families", default=",".join(CLASSIFIERS.built_in))
@click.option("--seed", default=0)
def run_tournament(directory: Path, families: str, seed: int) -> None:
    """The zoo's tournament, with CPU seconds on one thread. Each .npz has `values` (genes x samples) and `labels`."""
    names, records = families.split(","), []
    for path in sorted(directory.glob("*.npz")):
        with np.load(path) as study:
            values, codes = study["values"].T, np.unique(study["labels"], return_inverse=True)[1]
        cv = make_splits(values, codes, seed)
        for number, (fold, (_, test)) in enumerate(zip(cv.iter_folds(), cv.splits, strict=True)):
            for name in names:
                model = CLASSIFIERS.get(name)()
                with threadpool_limits(1):
                    start_time = time.process_time()
                    scores = model.fit_validated(fold.train).predict_proba(fold.test_values)
                    seconds = time.process_time() - start_time
                records.append(
                    (path.stem, name, number, compute_auroc(codes[test], scores), len(model.panel_), seconds)
                )
    results = pd.DataFrame(records, columns=["study", "entrant", "resample", "auroc", "genes", "seconds"])
    by_study = summarise_by_study(results, compare_all_pairs(results, list(results["study"].unique()), names))
    for table in (compute_ranking(by_study), by_study[by_study["entrant"] == "auto"]):
        click.echo(table.round(3).to_string(index=False))


@main.command("laboratories")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("prefixes", nargs=-1, required=True)
@click.option("--test", "test_prefixes", multiple=True, help="Test only on the studies with this prefix.")
def score_laboratories(file: Path, prefixes: tuple[str, ...], test_prefixes: tuple[str, ...]) -> None:
    """Train on one study, or on all but one, and test on another, using the genes that all have.

    FILE is an .npz of `values` (genes x samples), `labels` (case or control) and `groups` (studies).
    PREFIXES select the studies.
    """
    with np.load(file) as arrays:
        is_selected = np.array([name.startswith(prefixes) for name in arrays["groups"]])
        values, studies = arrays["values"][:, is_selected].T.astype(np.float32), arrays["groups"][is_selected]
        codes = (arrays["labels"][is_selected] == "case").astype(int)
    values, masks = values[:, ~np.isnan(values).any(axis=0)], {name: studies == name for name in np.unique(studies)}
    models = {name: AutoClassifier().fit(values[mask], codes[mask]) for name, mask in masks.items()}
    pair_results, rest_results, is_rejected = {}, {}, []
    for name, mask in masks.items():
        if not name.startswith(test_prefixes or ""):
            continue
        cohort = values[mask], codes[mask]
        pair_results |= {
            (other, name): score_cohort(model, *cohort) for other, model in models.items() if other != name
        }
        rest_results[name] = score_cohort(
            AutoClassifier().fit(values[~mask], codes[~mask], studies=studies[~mask]), *cohort
        )
        for fold in make_splits(*cohort, seed=0).iter_folds():
            is_rejected.extend(~np.asarray(predict_fold(0, fold).is_called))
    for heading, results in (("One study to another", pair_results), ("The rest to one study", rest_results)):
        summary = pd.DataFrame(results).T.astype(float).agg(["mean", "min", "max"]).T
        click.echo(f"{heading} ({len(results)} tests; BA is balanced accuracy)\n{summary.round(3).to_string()}\n")
    click.echo(f"A study's own held-out samples with no call: {np.mean(is_rejected):.1%}")


@main.command("interval")
@click.option("--repeats", default=200)
def measure_coverage(repeats: int) -> None:
    """How often the 95% interval contains the final classifier's AUROC on 1,000 new samples, in simulated studies."""
    click.echo("samples  effect  covered  beyond_chance")
    for sizes, effect in [((5, 5), 0), ((20, 20), 0), ((30, 8), 0), ((20, 20), 0.7), ((30, 10), 1.2)]:
        codes, test_codes, outcomes = np.repeat([0, 1], sizes), np.arange(1000) % 2, []
        for seed in range(repeats):
            rng = np.random.default_rng([seed, *sizes])
            values, test_values = (simulate_values(y, 200, effect, rng) for y in (codes, test_codes))
            cv = make_splits(values, codes, seed)
            result = CrossValidationResult(cv, (predict_fold(0, fold) for fold in cv.iter_folds()))
            true_auroc = compute_auroc(test_codes, AutoClassifier().fit(values, codes).predict_proba(test_values))
            outcomes.append((result.low <= true_auroc <= result.high, result.is_beyond_chance))
        coverage, detection_rate = np.mean(outcomes, axis=0)
        click.echo(f"{sizes[0]:>2} + {sizes[1]:>2}  {effect:6.1f}  {coverage:7.1%}  {detection_rate:13.1%}")


@main.command("size")
@click.option("--samples", "sample_count", default=1000)
@click.option("--genes", "gene_count", default=55_000)
@click.option("--classes", "class_count", default=2)
@click.option("--resamples", "resample_count", default=RESAMPLE_COUNT)
def measure_training(sample_count: int, gene_count: int, class_count: int, resample_count: int) -> None:
    """Time and peak memory of the process `genezoo classify train`, on a simulated study in a GCTX file."""
    codes = np.arange(sample_count) % class_count
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        values = pd.DataFrame(simulate_values(codes, gene_count, 0.8, np.random.default_rng(0)), copy=False)
        zoo.write(values.rename(index="s{}".format, columns="{}_at".format), directory / "study.gctx")
        del values
        (directory / "labels.txt").write_text("\n".join(f"class{code}" for code in codes))
        command = [Path(sys.executable).with_name("genezoo"), "classify", "train", f"--resamples={resample_count}"]
        command += [directory / "study.gctx", directory / "labels.txt", "--model", directory / "model"]
        seconds, peak_bytes = measure_process(command, make_store_environment(directory))
    shape = f"{sample_count:,} samples x {gene_count:,} genes, {class_count} classes, {resample_count} resamples"
    click.echo(f"{shape}: {seconds:.0f} s, {peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
