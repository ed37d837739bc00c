"""`tournament`: the ICMLA 2008 comparison of methods, each evaluated on the same resamples of every study."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from tqdm import tqdm

from pipelines import cluster
from pipelines.classification.isolation import MethodError, run_isolated
from pipelines.classification.methods import Method, resolve_methods
from pipelines.classification.sources import StudySource, get_input_paths, read_sources
from pipelines.reports.tournament import FILE_NAMES, TournamentTables, format_headline, render_tournament_files
from zoo.classification.cross_validation import CrossValidationSplits
from zoo.classification.dataset import build_dataset
from zoo.classification.tournament_splits import compute_mean_study_auroc, split_across_studies, split_within_study
from zoo.errors import InputError
from zoo.io.atomic import check_output_directory, write_directory
from zoo.io.gene_table import load_gene_table
from zoo.messages import format_truncated_list
from zoo.metrics.tournament import compare_all_pairs, compute_ranking, summarise_by_study

log = logging.getLogger("genezoo")


def run_tournament(
    specs: Sequence[str],
    out: Path,
    *,
    families: Sequence[str] | None,
    entrants: Sequence[str],
    commands: Sequence[str],
    classes: Sequence[str] | None,
    across: bool,
    genes: Path | None,
    resamples: int,
    timeout: float,
    seed: int,
    scheduler: str | None,
) -> pd.DataFrame:
    """Evaluate the methods, write the results to the directory `out`, and return the standings."""
    sources = [StudySource.from_spec(spec) for spec in dict.fromkeys(specs)]
    if across and len(sources) < 2:
        raise InputError("--across trains on one study and tests on the others, so it needs two or more.")
    inputs = get_input_paths(sources)
    check_output_directory(out, FILE_NAMES, [genes, *inputs.values()])
    methods, table = resolve_methods(families, entrants, commands, seed, timeout), load_gene_table(genes)
    parts = read_sources(sources, table)
    if across:
        studies = split_across_studies(build_dataset(parts, classes, table), resamples, seed)
    else:
        studies = {part.name: split_within_study(build_dataset([part], classes), resamples, seed) for part in parts}
    tasks = {(name, method.name): (method, cv) for name, cv in studies.items() for method in methods}
    names = [method.name for method in methods]

    from pipelines import tracking  # slow to import, so invalid input is rejected first

    params = {"studies": list(studies), "entrants": names, "across": across, "resamples": resamples, "seed": seed}
    with (
        tracking.start_run("tournament", params, format_truncated_list(studies, 3), inputs) as run,
        cluster.open_parallel_map(scheduler) as parallel_map,
    ):
        rows, notes = [], {}
        evaluations = parallel_map(partial(evaluate_method, timeout), tasks.values())
        progress = tqdm(evaluations, "Evaluating", len(tasks), disable=None, leave=False)
        for (study, name), (records, note) in zip(tasks, progress, strict=True):
            rows += [(study, name, *record) for record in records]
            if note:
                log.warning("%s on %s %s", name, study, note)
                notes[study, name] = note
        if not rows:
            raise InputError("Every entrant failed on every study, for the reasons above. Nothing was written.")
        results = pd.DataFrame(rows, columns=["study", "entrant", "resample", "auroc", "genes", "seconds"])
        pairwise = compare_all_pairs(results, list(studies), names)
        by_study = summarise_by_study(results, pairwise)
        study_notes = list(map(notes.get, zip(by_study["study"], by_study["entrant"], strict=True)))
        tables = TournamentTables(compute_ranking(by_study), by_study.assign(note=study_notes), pairwise, results)
        files = render_tournament_files(tables, resamples, across)
        write_directory(out, files)
        run.log_artifacts(files)
        run.add_description(format_headline(tables))
        run.log(tags={"genezoo.winner": ", ".join(tables.standings.query("rank == 1")["entrant"])})
        for name, metrics in tables.standings.set_index("entrant").to_dict("index").items():
            with run.start_child_run(name, failed=metrics["failed"] == len(studies)) as child_run:
                child_run.log({"entrant": name}, metrics)
    log.info("Wrote %s and the tables beside it.", out / "report.html")
    return tables.standings


def evaluate_method(
    timeout_seconds: float, task: tuple[Method, CrossValidationSplits]
) -> tuple[list[tuple[int, float, int, float]], str]:
    """Return each resample's number, AUROC, gene count and seconds, and a warning or "". A failure returns no rows."""
    (method, cv), records, note = task, [], ""
    for number, (fold, (_, test)) in enumerate(zip(cv.iter_folds(), cv.splits, strict=True), 1):
        try:
            result = run_isolated(partial(method.fit_predict, fold), timeout_seconds)
        except MethodError as error:
            return [], f"failed at resample {number}: {error}"
        auroc = compute_mean_study_auroc(cv.data.codes[test], cv.data.studies[test], result.scores)
        records.append((number, auroc, len(result.genes), result.seconds))
        if result.has_false_support:
            note = "was charged for every gene: its scores changed with genes outside get_support()"
    return records, note
