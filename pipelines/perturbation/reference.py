"""The job that fits a reference on expression and signature files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.errors import InputError
from zoo.io.gene_table import load_gene_table
from zoo.io.labels import get_label_columns, parse_label_spec, read_labels
from zoo.io.layout_options import LayoutOptions
from zoo.io.reading import load_matrix
from zoo.io.sample_filter import SampleFilter
from zoo.messages import format_count
from zoo.models.reference.collection import Source, open_collection
from zoo.models.reference.fitting import fit_reference
from zoo.persistence.storage import validate_destination
from zoo.perturbation.input_validation import validate_signatures

log = logging.getLogger("genezoo")


def run_reference_job(
    expression: Sequence[Path],
    studies: Sequence[str],
    model: Path,
    genes: Path | None,
    samples: SampleFilter,
    seed: int,
    signatures: Sequence[Path] = (),
) -> None:
    """`studies` has one label specification for all files, or one for each: first `expression`, then `signatures`."""
    paths = [*expression, *signatures]
    if not paths:
        raise InputError("Pass at least one EXPRESSION file or --signatures FILE.")
    if len(studies) not in (0, 1, len(paths)):
        raise InputError(f"--studies appears {len(studies)} times. Pass it once, or once for each file.")
    validate_destination(model, [*paths, genes, *samples.files, *(parse_label_spec(spec)[0] for spec in studies)])
    table, sources = load_gene_table(genes), []
    for index, path in enumerate(paths):
        spec = studies[index % len(studies)] if studies else None
        has_signatures, columns = index >= len(expression), get_label_columns(path, spec)
        layout = LayoutOptions(prefer_effects=has_signatures)
        matrix = load_matrix(path, table=table, samples=samples, metadata_columns=columns, layout=layout)
        if has_signatures and matrix.genes is not None:
            validate_signatures(matrix, np.arange(matrix.shape[0]))
        sources.append(Source(matrix, read_labels(spec, matrix, "study") if spec else None, has_signatures))
    with open_collection(sources, seed) as collection:
        reference = fit_reference(collection)
    reference.save(model)
    counts = reference.metadata
    inputs = " and ".join(
        format_count(counts[f"{noun}s"], noun) for noun in ("sample", "signature") if counts[f"{noun}s"]
    )
    log.info(
        f"Wrote {model}: a reference of {len(reference.genes):,} genes, from {inputs} in {counts['studies']:,} "
        f"{'studies' if studies else 'clusters, since --studies was not given'}. "
        "Pass it to `genezoo expand` or `genezoo signatures` as --model."
    )
