"""The job `query`: search a library of signatures, and write the scores, the tables and a report."""

import logging
from pathlib import Path

from pipelines.optional_run import start_optional_run
from pipelines.reports.query import render_query_report
from zoo.analysis.connectivity.scoring import Metric
from zoo.analysis.connectivity.search import check_search_outputs, search_library
from zoo.io.atomic import write_output_set
from zoo.io.companions import get_companion_path
from zoo.io.layout_options import LayoutOptions
from zoo.io.sample_filter import SampleFilter

log = logging.getLogger("genezoo")


def run_query_job(
    query: Path,
    library: Path,
    output: Path,
    *,
    down: Path | None,
    metric: Metric,
    top: int,
    genes: Path | None,
    samples: SampleFilter,
    layout: LayoutOptions,
    track: bool,
) -> None:
    check_search_outputs(output, [query, library, down, genes, *samples.files], ["report.html"])
    params = {"metric": metric, "top": top, "where": samples.where}
    inputs = {"query": query, "down": down, "library": library}
    with start_optional_run(track, "query", params, subject=query.name, inputs=inputs) as run:
        result = search_library(
            query, library, down=down, metric=metric, top=top, genes=genes, samples=samples, layout=layout
        )
        log.info(result.format_summary())
        tables = result.csv_tables
        facts = {role: path.name for role, path in inputs.items() if path} | {"scores": output.name}
        facts |= {Path(name).stem: get_companion_path(output, name).name for name in tables}
        report = render_query_report(result, facts)
        with write_output_set(output) as files:
            result.write(output, files)
            files.stage(get_companion_path(output, "report.html"), is_optional=True).write_bytes(report)
        log.info(f"Wrote {', '.join(map(str, files.staged_paths))}.")
        if run:
            run.add_description(result.format_summary())
            run.log(metrics={"queries": len(result.scores), "signatures": result.library.signature_count})
            run.log_artifacts({"report.html": report} | tables)
