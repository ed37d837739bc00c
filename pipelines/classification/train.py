"""`classify train`: from labelled studies to a saved classifier, a cross-validated AUROC and a report."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

import zoo
from pipelines import cluster
from pipelines.classification.sources import StudySource, get_input_paths, read_platform_genes, read_sources
from pipelines.reports.classification import TrainingReport
from zoo.classification.auto import AutoClassifier
from zoo.classification.cross_validation import CrossValidationResult, CrossValidationSplits, predict_fold
from zoo.classification.dataset import build_dataset
from zoo.classification.performance import check_prevalence
from zoo.classification.predictions import get_probability_columns
from zoo.io.gene_table import load_gene_table
from zoo.persistence.storage import validate_destination

REGISTERED_NAME = "genezoo-classifier"
NO_SIGNAL_WARNING = (
    "This study shows no signal beyond chance: the AUROC's 95% interval is not above 0.5. Do not rely on the panel or "
    "its predictions. More samples may reveal a signal."
)

log = logging.getLogger("genezoo")


def train_classifier(
    sources: Sequence[StudySource],
    *,
    model: Path,
    classes: Sequence[str] | None,
    genes: Path | None,
    limit_to: Path | None,
    prevalence: float | None,
    resamples: int,
    seed: int,
    scheduler: str | None,
) -> str:
    """Write the classifier and its report to the directory `model`, and return a text summary."""
    inputs = get_input_paths(sources) | {"genes": genes, "limit to": limit_to}
    validate_destination(model, inputs.values())
    table = load_gene_table(genes)
    platform = (limit_to, read_platform_genes(limit_to, table)) if limit_to else None
    dataset = build_dataset(read_sources(sources, table), classes, table, platform)
    check_prevalence(prevalence, dataset.classes)
    cv = CrossValidationSplits.from_data(dataset.data, resamples, seed, dataset.name)

    from pipelines import tracking  # slow to import, so invalid input is rejected first

    settings = {"resamples": len(cv.splits), "held_out": "studies" if cv.is_external else "samples", "seed": seed}
    specs = {role: [getattr(source, role) or "" for source in sources] for role in ("labels", "groups", "studies")}
    params = {role: values for role, values in specs.items() if any(values)} | settings
    params |= {"expression": [source.expression.name for source in sources], "classes": dataset.classes}
    with (
        tracking.start_run("classify", params, dataset.name, inputs) as run,
        cluster.open_parallel_map(scheduler) as parallel_map,
    ):
        predictions = parallel_map(partial(predict_fold, seed), cv.iter_folds())
        result = CrossValidationResult(cv, tqdm(predictions, "Resampling", len(cv.splits), disable=None, leave=False))
        if not result.is_beyond_chance:
            log.warning(NO_SIGNAL_WARNING)

        classifier = AutoClassifier(seed).fit_validated(dataset.data, dataset.classes, dataset.genes)
        report = TrainingReport(dataset, classifier, result, prevalence)
        files, metrics = (
            report.render_files(),
            {"auroc": result.auroc, "auroc_low": result.low, "auroc_high": result.high},
        )
        class_sizes = dict(zip(dataset.classes, np.bincount(dataset.data.codes), strict=True))
        classifier.metadata_ = (
            settings | metrics | {"class_sizes": class_sizes, "genezoo": zoo.__version__, "run": run.id}
        )
        classifier.save(model, files)

        run.add_description(report.format_headline(), f"{dataset.name}: {dataset.format_summary()}.")
        run.log(
            {"positive_class": report.equation["positive_class"]},
            metrics | {"genes": len(classifier.panel_)},
            {"genezoo.beyond_chance": result.is_beyond_chance},
        )
        run.log_artifacts(files)
        outputs = {"label": str} | dict.fromkeys(get_probability_columns(dataset.classes), float)
        uri = run.register_model(partial(classifier.save, artifacts=files), REGISTERED_NAME, outputs)
        log.info("Wrote the model and %s.%s", model / "report.html", f" In MLflow it is {uri}." if uri else "")
    return report.format_text()
