"""The jobs `expand` and `signatures`."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.model_uris import resolve_model_path
from pipelines.optional_run import start_optional_run
from pipelines.reports.signatures import render_signatures_report
from zoo.analysis.outputs import SignatureFiles
from zoo.analysis.results import Analysis, AnalysisOptions, analyse_plates, analyse_signatures
from zoo.io.atomic import check_output, write_atomically
from zoo.io.companions import get_companion_path
from zoo.io.gene_table import load_gene_table
from zoo.io.layout_options import LayoutOptions
from zoo.io.reading import load_matrix
from zoo.io.sample_filter import SampleFilter
from zoo.perturbation.design import DesignOptions
from zoo.perturbation.models import load_expansion_model

if TYPE_CHECKING:
    from pipelines.tracking import Run

MAX_LOGGED_TABLE_BYTES = 50_000_000

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class SignatureJob:
    """The arguments that both commands take."""

    source: Path
    outputs: SignatureFiles
    model: str
    families: str | None
    denoise: bool
    gene_sets: Path | None
    genes: Path | None
    samples: SampleFilter
    layout: LayoutOptions
    track: bool

    @property
    def report_path(self) -> Path:
        return get_companion_path(self.outputs.path, "report.html")


def run_expand_job(job: SignatureJob) -> None:
    options = _load_options(job)
    with _start_run("expand", job, {}) as run:
        layout, known_genes = replace(job.layout, prefer_effects=True), options.model.genes
        matrix = load_matrix(
            job.source, table=options.gene_table, known_genes=known_genes, samples=job.samples, layout=layout
        )
        _write_results(analyse_signatures(matrix, options), job, run)


def run_signatures_job(job: SignatureJob, design: DesignOptions) -> None:
    options = _load_options(job)
    with _start_run("signatures", job, asdict(design)) as run:
        matrix = load_matrix(job.source, table=options.gene_table, known_genes=options.model.genes, layout=job.layout)
        with analyse_plates(matrix, design, job.samples, options) as analysis:
            _write_results(analysis, job, run)


def _load_options(job: SignatureJob) -> AnalysisOptions:
    """Validate the output paths, and load the model and the gene table."""
    inputs = [job.source, Path(job.model), job.genes, job.gene_sets, *job.samples.files]
    job.outputs.validate(inputs)
    check_output(job.report_path, inputs)
    with resolve_model_path(job.model) as path:
        model = load_expansion_model(job.model if path == Path(job.model) else path, job.families)
    return AnalysisOptions(model, load_gene_table(job.genes), job.gene_sets, job.denoise)


def _start_run(name: str, job: SignatureJob, params: Mapping[str, object]) -> AbstractContextManager[Run | None]:
    params = {"model": job.model, "where": job.samples.where, "denoise": job.denoise, **params}
    return start_optional_run(
        job.track, name, params, job.source.name, {"measured": job.source, "gene_sets": job.gene_sets}
    )


def _write_results(analysis: Analysis, job: SignatureJob, run: Run | None) -> None:
    analysis.log_summary()
    job.outputs.write(analysis)
    report = render_signatures_report(analysis, job.outputs)
    with write_atomically(job.report_path) as staged:
        staged.write_bytes(report)
    rnk_files = f", and a .rnk file for each signature in {job.outputs.rnk}" if job.outputs.rnk else ""
    log.info(f"Wrote {', '.join(map(str, [*job.outputs.paths, job.report_path]))}{rnk_files}.")
    if run is None:
        return
    table, design = analysis.signatures, analysis.expansion.design_description
    run.add_description(analysis.format_summary(), " ".join(f"{topic}: {text}." for topic, text in design.items()))
    metrics = {
        "signatures": len(table),
        "noise_signatures": table["noise"].sum(),
        "self_check": table["self_check"].median(),
    }
    if analysis.is_tested and analysis.dose_response:
        metrics["tested_signatures"], metrics["active_signatures"] = table["active"].count(), table["active"].sum()
        metrics["active_compounds"] = (analysis.dose_response.compounds["active_signatures"] > 0).sum()
    run.log(metrics=metrics)
    tables = {name: path for name, path in job.outputs.tables.items() if path.stat().st_size <= MAX_LOGGED_TABLE_BYTES}
    run.log_artifacts({"report.html": report} | {f"{name}.csv": path.read_bytes() for name, path in tables.items()})
