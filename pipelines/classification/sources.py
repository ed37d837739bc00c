"""The input files of a labelled study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.classification.dataset import LabelledMatrix
from zoo.errors import InputError
from zoo.genes.matching import make_gene_frame
from zoo.genes.table import GeneTable
from zoo.io.gene_table import read_gene_table
from zoo.io.labels import get_label_columns, parse_label_spec, read_labels
from zoo.io.reading import load_matrix
from zoo.io.tables import read_rows


@dataclass(frozen=True)
class StudySource:
    """An expression file and its sample annotations, each given as FILE, FILE:COLUMN or field:NAME."""

    expression: Path
    labels: str
    groups: str | None = None
    studies: str | None = None

    @classmethod
    def from_spec(cls, spec: str) -> StudySource:
        parts = [part.strip() for part in spec.split(",")]
        if len(parts) not in (2, 3) or not all(parts):
            raise InputError(
                f"{spec!r} is not a study. Give EXPRESSION,LABELS or EXPRESSION,LABELS,GROUPS, as in "
                "leukemia.gct,leukemia.cls."
            )
        return cls(Path(parts[0]), *parts[1:])

    def read(self, name: str, table: GeneTable | None) -> LabelledMatrix:
        columns = get_label_columns(self.expression, self.labels, self.groups, self.studies)
        matrix = load_matrix(self.expression, table=table, keep_probes=True, metadata_columns=columns)
        groups = None if self.groups is None else read_labels(self.groups, matrix, "group")
        studies = None if self.studies is None else read_labels(self.studies, matrix, "study")
        return LabelledMatrix(name, matrix, self.labels, read_labels(self.labels, matrix), groups, studies)


def read_sources(sources: Sequence[StudySource], table: GeneTable | None) -> list[LabelledMatrix]:
    """Return each source's matrix, named by its file name or, if that is not unique, by its whole specification."""
    file_names, matrices = [source.expression.name for source in sources], []
    for source, file_name in zip(sources, file_names, strict=True):
        spec = ",".join(filter(None, [str(source.expression), source.labels, source.groups]))
        matrices.append(source.read(file_name if file_names.count(file_name) == 1 else spec, table))
    return matrices


def get_input_paths(sources: Sequence[StudySource]) -> dict[str, Path | None]:
    """Return the distinct files of `sources`, by role."""
    paths: dict[str, Path | None] = {}
    for number, source in enumerate(sources, 1):
        suffix = f" {number}" if len(sources) > 1 else ""
        paths[f"expression{suffix}"] = source.expression
        for role, spec in (("labels", source.labels), ("groups", source.groups), ("studies", source.studies)):
            if spec and (path := parse_label_spec(spec)[0]) not in paths.values():
                paths[role + suffix] = path
    return paths


def read_platform_genes(path: Path, table: GeneTable | None) -> pd.DataFrame:
    """Return the genes that `path` measures or lists. It is an expression file, a gene table or a list of ids."""
    try:
        matrix = load_matrix(path, table=table, keep_probes=True)
    except InputError:
        rows = read_rows(path)
        return make_gene_frame(row[0] for row in rows) if len(rows[0]) == 1 else read_gene_table(path).genes
    if matrix.genes is None:  # a list of Entrez ids is parsed as one column of values
        return make_gene_frame(row[0] for row in read_rows(path))
    return matrix.genes[~np.isnan(next(matrix.iter_batches())).all(axis=1)]
