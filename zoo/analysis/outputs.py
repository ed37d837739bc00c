"""The output files of an analysis. None replaces its destination until all are complete."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from zoo.analysis.results import Analysis
from zoo.data.annotations import make_unique
from zoo.errors import InputError
from zoo.io import spreadsheet
from zoo.io.atomic import check_inputs_preserved, check_output, create_staging_directory, write_output_set
from zoo.io.companions import get_companion_path
from zoo.io.provenance import move_into_directory
from zoo.io.writing import check_writable, supports_metadata, write_matrix
from zoo.perturbation.expansion import Expansion

INTERVAL_BOUNDS = {"lower": -1, "upper": 1}
MAX_RNK_FILE_COUNT = 50_000  # of 200 kB each
MAX_FILE_NAME_LENGTH = 60  # characters, so under 255 bytes in any script
# The pathway table keeps each signature's top sets, up to a total that a spreadsheet opens easily.
MAX_PATHWAY_ROW_COUNT = 200_000
MIN_SETS_PER_SIGNATURE = 10

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class SignatureFiles:
    """The matrix at `path` and its companions. `has_compounds` is true for plates."""

    path: Path
    intervals: bool = False
    rnk: Path | None = None
    has_compounds: bool = False

    @property
    def tables(self) -> dict[str, Path]:
        """The CSV files by name. A format without metadata needs `genes` to flag the measured genes."""
        is_written = {"compounds": self.has_compounds, "genes": not supports_metadata(self.path)}
        names = ["signatures", "pathways", *filter(is_written.get, is_written)]
        return {name: get_companion_path(self.path, f"{name}.csv") for name in names}

    @property
    def bounds(self) -> dict[str, Path]:
        names = INTERVAL_BOUNDS if self.intervals else ()
        return {name: get_companion_path(self.path, name, same_format=True) for name in names}

    @property
    def paths(self) -> list[Path]:
        return [self.path, *self.bounds.values(), *self.tables.values()]

    def validate(self, inputs: Sequence[Path | None]) -> None:
        """Raise InputError if a file cannot be written, or would replace one of `inputs`."""
        check_writable(self.path)
        for path in self.paths:
            check_output(path, inputs)
        if self.rnk:
            check_output(self.rnk, inputs, is_directory=True)
            check_inputs_preserved(self.rnk, list(self.rnk.glob("*.rnk")), inputs)
            if self.rnk.resolve() in map(Path.resolve, self.paths):
                raise InputError(f"{self.rnk} is both an output file and the directory for `rnk=`. Rename one.")

    def write(self, analysis: Analysis) -> None:
        expansion = analysis.expansion
        if self.rnk and expansion.shape[1] > MAX_RNK_FILE_COUNT:
            raise InputError(
                f"`rnk=` writes a file for each of at most {MAX_RNK_FILE_COUNT:,} signatures, and there are "
                f"{expansion.shape[1]:,}. Select some with `where=` or `samples=`."
            )
        max_set_count = max(MIN_SETS_PER_SIGNATURE, MAX_PATHWAY_ROW_COUNT // expansion.shape[1])
        if max_set_count < len(analysis.gene_sets.names):
            log.info(
                f"{self.tables['pathways']} keeps each signature's top {max_set_count:,} of "
                f"{len(analysis.gene_sets.names):,} gene sets. With fewer signatures it keeps more."
            )
        write = partial(
            write_matrix, shape=expansion.shape, genes=expansion.measured_genes.genes, samples=analysis.signatures
        )
        with write_output_set(self.path) as files, ExitStack() as stack:
            for name, path in self.bounds.items():
                chunks = expansion.iter_expanded("Intervals", INTERVAL_BOUNDS[name])
                write(files.stage(path, is_optional=True), (values for _, values in chunks))
            tables = {
                name: stack.enter_context(files.stage(path, is_optional=name == "compounds").open("wb"))
                for name, path in self.tables.items()
            }
            if "genes" in tables:
                _append_rows(tables["genes"], build_gene_table(expansion).reset_index())
            if analysis.dose_response:
                _append_rows(tables["compounds"], analysis.dose_response.compounds)
            rnk_writer = self.rnk and _RnkWriter(expansion, stack.enter_context(create_staging_directory(self.rnk)))

            def iter_changes() -> Iterator[np.ndarray]:
                for chunk in analysis.iter_chunks(max_set_count):
                    _append_rows(
                        tables["signatures"], chunk.signatures.reset_index(names="signature", allow_duplicates=True)
                    )
                    _append_pathways(tables["pathways"], chunk.pathways)
                    if rnk_writer:
                        rnk_writer.write(chunk.columns, chunk.changes)
                    yield chunk.changes

            write(files.stage(self.path), iter_changes())
            if self.rnk and rnk_writer:
                move_into_directory(rnk_writer.directory, self.rnk, expansion.source.path)


def build_gene_table(expansion: Expansion) -> pd.DataFrame:
    """Return the Entrez id, symbol and `measured` flag of each gene, indexed by its id in the output."""
    entrez_ids = expansion.measured_genes.genes["pr_gene_id"]
    return pd.DataFrame({"entrez_id": entrez_ids, "symbol": expansion.symbols, "measured": expansion.is_measured})


def _append_rows(file: IO[bytes], table: pd.DataFrame) -> None:
    """Write `table` as CSV, with its header only at the start of `file`."""
    text = spreadsheet.to_csv(table)
    file.write(text.removeprefix(spreadsheet.to_csv(table[:0])) if file.tell() else text)


def _append_pathways(file: IO[bytes], table: pd.DataFrame) -> None:
    """Do as `_append_rows` through Polars, which is several times as fast for this long table."""
    import polars as pl

    columns = {}
    for name, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            columns[str(name)] = pl.Series(values.to_numpy(), nan_to_null=True)
        else:
            codes, texts = pd.factorize(values)
            columns[str(name)] = pl.Series(list(map(spreadsheet.escape_formula, texts.tolist())), dtype=pl.String)[
                codes
            ]
    frame = pl.DataFrame(columns).cast({pl.Float64: pl.Float32})
    file.write(frame.write_csv(include_header=not file.tell()).encode())


class _RnkWriter:
    """Writes NAME.rnk for GSEA: a unique symbol and a ranking score on each line, highest first."""

    def __init__(self, expansion: Expansion, directory: Path) -> None:
        self.expansion, self.directory = expansion, directory
        names = [
            re.sub(r"[^\w.+-]+", "_", name)[:MAX_FILE_NAME_LENGTH].strip(".-") for name in expansion.signatures.index
        ]
        unique_names = make_unique(name.lower() or "_" for name in names)  # some file systems ignore letter case
        self.names = [name + unique[len(name.lower()) :] for name, unique in zip(names, unique_names, strict=True)]
        measured_first = np.argsort(~expansion.is_measured, kind="stable")
        self.rows = measured_first[~pd.Index(expansion.symbols[measured_first]).duplicated()]
        self.symbols = [spreadsheet.escape_formula(" ".join(symbol.split())) for symbol in expansion.symbols[self.rows]]

    def write(self, columns: slice, changes: np.ndarray) -> None:
        import polars as pl  # ten times as fast as pandas here

        symbols, scores = pl.Series(self.symbols), self.expansion.compute_ranking_scores(changes)[self.rows]
        for name, values in zip(self.names[columns], scores.T, strict=True):
            ranked = pl.DataFrame({"gene": symbols, "score": values}).drop_nans().sort("score", descending=True)
            ranked.write_csv(self.directory / f"{name}.rnk", separator="\t", include_header=False, quote_style="never")
