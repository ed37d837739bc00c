"""The whole analysis of plates or of signatures, from which the files, the report and the Python result are built."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from zoo.analysis.dose_response import INPUT_COLUMN_PREFIX, DoseResponse
from zoo.analysis.fdr import FDR
from zoo.analysis.gene_sets import GeneSets, GeneSetSource
from zoo.analysis.top_genes import find_top_genes, join_symbols
from zoo.data.matrix import Matrix, Selection
from zoo.genes.table import GeneTable
from zoo.io.sample_filter import SampleFilter
from zoo.messages import format_count
from zoo.perturbation.design import DesignOptions, PlateDesign
from zoo.perturbation.expansion import Expansion
from zoo.perturbation.measured_genes import MeasuredGenes
from zoo.perturbation.models import ExpansionModel
from zoo.perturbation.plates import read_plates

if TYPE_CHECKING:
    from zoo.analysis.significance import Significance

RESULT_COLUMNS = ("strength", "self_check", "noise", "up_measured", "down_measured", "up_inferred", "down_inferred")
PLATE_RESULT_COLUMNS = (
    *("wells", "plates", "well_ids", "agreement", "ss_ngene", "tas"),
    *("coordinated_change", "residual_change", "p_value", "q_value", "active"),
    *RESULT_COLUMNS,
)

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class AnalysisOptions:
    """What `expand` and `signatures` have in common."""

    model: ExpansionModel
    gene_table: GeneTable | None = None
    gene_sets: GeneSetSource = None
    denoise: bool = False


class ResultChunk(NamedTuple):
    columns: slice
    changes: np.ndarray  # genes x signatures
    signatures: pd.DataFrame  # with their top genes
    pathways: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Analysis:
    """`significance` and `dose_response` need control wells, so they are None if the input is signatures."""

    expansion: Expansion
    gene_sets: GeneSets
    significance: Significance | None = None
    dose_response: DoseResponse | None = None

    @property
    def signatures(self) -> pd.DataFrame:
        return self.expansion.signatures

    @property
    def is_tested(self) -> bool:
        """Whether any signature has a p-value."""
        return self.significance is not None and bool(self.signatures["active"].notna().any())

    def find_inactive(self) -> np.ndarray:
        """Return a mask of the signatures that were tested and are not active."""
        if self.significance is None:
            return np.zeros(len(self.signatures), bool)
        return ~self.signatures["active"].to_numpy(bool, na_value=True)

    def build_pathway_table(
        self, columns: Selection, changes: np.ndarray, max_set_count: int | None = None
    ) -> pd.DataFrame:
        """Return `GeneSets.build_table` for the signatures `columns`, whose expanded values are `changes`."""
        indices = np.arange(len(self.signatures))[columns]
        p_values = self.significance.read_gene_set_p_values(indices) if self.significance else None
        return self.gene_sets.build_table(changes, self.signatures.index[indices], p_values, max_set_count)

    def iter_chunks(self, max_set_count: int | None = None) -> Iterator[ResultChunk]:
        for columns, changes in self.expansion.iter_expanded():
            top_genes = find_top_genes(changes, self.expansion.is_measured)
            lists = {name: join_symbols(self.expansion.symbols, indices) for name, indices in top_genes.items()}
            signatures = self.signatures[columns].assign(**lists)
            yield ResultChunk(columns, changes, signatures, self.build_pathway_table(columns, changes, max_set_count))

    def format_headline(self) -> str:
        """Return the number of active treatments as a sentence, or "" if none was tested."""
        if not self.is_tested:
            return ""
        active = self.signatures["active"]
        verb = "is" if 1 in (active.sum(), active.count()) else "are"
        untested = f" {active.isna().sum():,} more could not be tested." if active.hasnans else ""
        return (
            f"{active.sum():,} of {format_count(active.count(), 'treatment')} {verb} "
            f"active at a false discovery rate of {FDR:.0%}.{untested}"
        )

    def format_summary(self) -> str:
        return f"{self.format_headline()} {self.expansion.format_summary()}".lstrip()

    def log_summary(self) -> None:
        log.info(self.format_summary())
        if self.signatures["noise"][~self.find_inactive()].any():  # inactive treatments are expected to be noise
            self.expansion.warn_about_noise()


def analyse_signatures(matrix: Matrix, options: AnalysisOptions) -> Analysis:
    """Return the analysis of measured changes, genes x signatures."""
    gene_sets = GeneSets.load(options.gene_sets, options.model.genes)
    return Analysis(Expansion.from_signatures(matrix, options.model, options.gene_table, options.denoise), gene_sets)


@contextmanager
def analyse_plates(
    matrix: Matrix, design_options: DesignOptions, sample_filter: SampleFilter, options: AnalysisOptions
) -> Iterator[Analysis]:
    """Yield the analysis of expression, genes x wells. It reads temporary files, which last until the block ends."""
    from zoo.analysis.significance import compute_significance, count_eigenvectors  # imports SciPy

    gene_sets = GeneSets.load(options.gene_sets, options.model.genes)
    genes = MeasuredGenes.from_matrix(matrix, options.model, options.gene_table)
    with (
        read_plates(matrix, genes.matrix_rows, design_options, sample_filter) as plates,
        plates.compute_signatures() as changes,
    ):
        description, names = plates.describe(), changes.samples_or_numbers.index
        log.info("\n".join(f"{topic}: {text}." for topic, text in description.items()))
        genes = replace(genes, matrix_rows=np.arange(changes.shape[0]))
        expansion = Expansion.from_validated(
            changes, genes, options.model, changes.samples_or_numbers, description, options.denoise
        )
        eigenvectors = expansion.compute_eigenvectors(count_eigenvectors(changes.shape[0]))
        gene_set_weights = np.vstack(list(map(expansion.compute_linear_weights, gene_sets.iter_projections())))
        with compute_significance(plates, names, eigenvectors, gene_set_weights) as significance:
            signatures = _restore_design_columns(expansion.signatures.assign(**significance.activity), plates.design)
            dose_response = DoseResponse.from_signatures(plates.design, signatures)
            yield Analysis(replace(expansion, signatures=signatures), gene_sets, significance, dose_response)


def _restore_design_columns(signatures: pd.DataFrame, design: PlateDesign) -> pd.DataFrame:
    """Return `signatures` with each column that defines the replicates and has a result's name, under a prefix."""
    columns = {
        INPUT_COLUMN_PREFIX + column: design.metadata.get_values(column)[design.replicates.first_wells]
        for column in design.replicates.columns
        if column in PLATE_RESULT_COLUMNS
    }
    return pd.concat([pd.DataFrame(columns, signatures.index, dtype=object), signatures], axis=1)
