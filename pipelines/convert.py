"""The `convert` job: writes an expression file in another format."""

import logging
from pathlib import Path

from zoo.io.atomic import check_output
from zoo.io.compression import get_format_suffix
from zoo.io.layout_options import LayoutOptions
from zoo.io.reading import load_matrix, open_raw_matrix, read_attachments
from zoo.io.sample_filter import SampleFilter
from zoo.io.writing import check_writable, supports_metadata, write_matrix
from zoo.validation.read_options import ReadOptions

log = logging.getLogger("genezoo")


def convert_file(
    source: Path,
    output: Path,
    genes: Path | None,
    samples: SampleFilter,
    layout: LayoutOptions,
    row_names: Path | None,
    transpose: bool,
    apply_log: bool,
    gct_version: str,
) -> None:
    check_output(output, [source, genes, row_names, *samples.files])
    check_writable(output, gct_version)
    matrix = open_raw_matrix(source, layout=layout)
    if transpose:
        matrix = load_matrix(matrix, keep_probes=True, transpose=True)
    options = ReadOptions(genes=genes, row_names=row_names, log=("input",) if apply_log else ())
    matrix = options.open(matrix, "input", sample_filter=samples, keep_probes=not genes)
    attachments = read_attachments(matrix) if get_format_suffix(output) == ".h5ad" and not transpose else {}
    write_matrix(output, matrix.iter_batches(), matrix.shape, matrix.genes, matrix.samples, gct_version, attachments)
    has_metadata = any(table is not None and table.shape[1] for table in (matrix.genes, matrix.samples))
    if has_metadata and not supports_metadata(output):
        log.warning("%s has the names but not the metadata of %s. GCT, GCTX and h5ad keep it.", output, source)
    log.info("Wrote %s: %s genes x %s samples.", output, *(f"{count:,}" for count in matrix.shape))
