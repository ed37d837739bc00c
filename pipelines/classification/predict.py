"""`classify predict`: apply a saved classifier to new samples and, given their labels, validate it."""

import logging
from pathlib import Path

import numpy as np
from scipy.special import softmax

from pipelines.model_uris import resolve_model_path
from zoo.classification.alignment import Alignment, AlignMethod
from zoo.classification.array_inputs import get_sample_names
from zoo.classification.auto import AutoClassifier
from zoo.classification.performance import Performance, check_prevalence, encode_true_labels
from zoo.classification.predictions import Predictions
from zoo.errors import InputError
from zoo.io.atomic import check_output, check_output_directory, write_atomically, write_directory
from zoo.io.labels import get_label_columns, parse_label_spec, read_labels
from zoo.io.reading import load_matrix
from zoo.io.sample_filter import SampleFilter
from zoo.io.spreadsheet import to_csv

CHANCE_WARNING = "The validation failed: the classifier is no better than chance on %s. Do not rely on its calls."

log = logging.getLogger("genezoo")


def predict_classes(
    model: str,
    expression: Path,
    output: Path,
    *,
    genes: Path | None,
    align: AlignMethod,
    controls: str | None,
    control_class: str | None,
    sample_info: Path | None,
    labels: str | None,
    prevalence: float | None,
    report: Path | None,
) -> str:
    """Write the calls to `output`. With `labels`, also write the directory `report` and return a text summary."""
    inputs = {"expression": expression, "genes": genes, "sample info": sample_info}
    inputs["labels"] = parse_label_spec(labels)[0] if labels else None
    if not labels and (report or prevalence):
        raise InputError("--report and --prevalence apply to a validation, which requires --labels.")
    alignment = Alignment(align, controls, control_class)
    check_output(output, list(inputs.values()))
    with resolve_model_path(model) as model_directory:
        classifier = AutoClassifier.load(model_directory)
    classes = classifier.class_names
    check_prevalence(prevalence, classes)
    matrix = load_matrix(
        expression,
        known_genes=classifier.genes_,
        samples=SampleFilter(None, (), sample_info),
        keep_probes=True,
        metadata_columns=[*get_label_columns(expression, labels), *(column for column, _ in alignment.conditions)],
    )
    predictions = classifier.predict_matrix(matrix, alignment, genes, require_scores=True)
    sample_names = get_sample_names(matrix)
    if not labels:
        _write_calls(output, sample_names, predictions, classes)
        return ""

    y_true = encode_true_labels(read_labels(labels, matrix), classes, sample_names, labels)
    if not (rows := (y_true >= 0) & predictions.is_scored).any():
        raise InputError(f"No sample that {labels} labels has usable values. See the warnings above.")
    probabilities = softmax(predictions.scores[rows], axis=1)
    performance = Performance(classes, y_true[rows], probabilities, predictions.codes[rows], prevalence)

    # MLflow and Matplotlib are slow to import, and prediction alone needs neither.
    from pipelines import tracking
    from pipelines.reports.validation import FILE_NAMES, ValidationReport

    report = report or output.with_name(f"{output.stem}_validation")
    check_output_directory(report, FILE_NAMES, [output, *inputs.values()])
    params = {"model": model, "expression": expression.name, "labels": labels, "align": align or "none"}
    params["controls"] = controls or ""
    with tracking.start_run("validate", params, expression.name, inputs) as run:
        _write_calls(output, sample_names, predictions, classes)
        if (auroc_low := performance.auroc[1]) <= 0.5:
            log.warning(CHANCE_WARNING, expression)
        validation = ValidationReport(performance, np.array(sample_names)[rows].tolist(), classifier, params)
        files = validation.render_files()
        write_directory(report, files)
        for name in set(FILE_NAMES) - set(files):  # a figure of an earlier validation
            (report / name).unlink(missing_ok=True)
        run.add_description(validation.format_headline())
        if training_run_id := classifier.metadata_.get("run"):
            run.add_run_link("The training", training_run_id)
        tags = {} if np.isnan(auroc_low) else {"genezoo.beyond_chance": bool(auroc_low > 0.5)}
        run.log({"positive_class": classifier.get_equation()["positive_class"]}, performance.metrics, tags)
        run.log_artifacts(files)
        log.info("Wrote %s.", report / "report.html")
    return validation.format_text()


def _write_calls(output: Path, sample_names: list[str], predictions: Predictions, classes: list[str]) -> None:
    table = predictions.to_frame(classes)
    table.insert(0, "sample", sample_names)
    with write_atomically(output) as path:
        path.write_bytes(to_csv(table, "\t" if output.suffix.lower() == ".tsv" else ","))
    no_call_count, *class_counts = np.bincount(predictions.codes + 1, minlength=len(classes) + 1)
    counts = [f"{name} ({count})" for name, count in zip(classes, class_counts, strict=True)]
    log.info("Wrote %s: %s%s.", output, ", ".join(counts), f", no call ({no_call_count})" if no_call_count else "")
