"""Expands measured signatures to all genes, one chunk at a time. Matrices have shape (n_genes, n_signatures)."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
from tqdm import tqdm

from zoo.chunks import get_strided_slice
from zoo.data.matrix import Matrix, Selection
from zoo.data.stores import get_chunk_slices
from zoo.diagnostics.noise_floor import is_rank_deficient
from zoo.diagnostics.signature_check import compute_rms, divide_or_zero, is_noise
from zoo.errors import InputError
from zoo.genes.table import GeneTable
from zoo.io.differential import has_effect_cutoff
from zoo.messages import format_count, format_truncated_list
from zoo.models.reference.conditional import ConditionalModel
from zoo.parallel import THREAD_COUNT, limit_blas_threads
from zoo.perturbation.input_validation import validate_signatures
from zoo.perturbation.measured_genes import MeasuredGenes
from zoo.perturbation.models import ExpansionModel

CHECK_TEMPORARY_COUNT = 8  # arrays of a chunk's size that the leave-one-out check allocates
MAX_BATCH_TEST_SIZE = 400  # the number of signatures that are tested together for smoothing

log = logging.getLogger("genezoo")


@dataclass(frozen=True, eq=False)
class Expansion:
    source: Matrix
    measured_genes: MeasuredGenes
    model: ExpansionModel
    conditional_model: ConditionalModel
    signatures: pd.DataFrame  # each signature's metadata, then its strength, self_check and noise
    design_description: dict[str, str]  # how a plate's design was interpreted, by topic
    denoise: bool = False

    @classmethod
    def from_signatures(
        cls, source: Matrix, model: ExpansionModel, table: GeneTable | None, denoise: bool = False
    ) -> Self:
        measured_genes = MeasuredGenes.from_matrix(source, model, table)
        validate_signatures(source, measured_genes.matrix_rows)
        return cls.from_validated(source, measured_genes, model, source.samples_or_numbers, {}, denoise)

    @classmethod
    def from_validated(
        cls,
        source: Matrix,
        measured_genes: MeasuredGenes,
        model: ExpansionModel,
        metadata: pd.DataFrame,
        design_description: dict[str, str],
        denoise: bool = False,
    ) -> Self:
        """Read all signatures once to compute their self-checks, which are written before the values."""
        conditional_model = model.condition_on(measured_genes.model_indices[: measured_genes.input_count])
        checks = _check_signatures(source, measured_genes, conditional_model, model.min_input_count, metadata.index)
        signatures = metadata.assign(**checks)
        return cls(source, measured_genes, model, conditional_model, signatures, design_description, denoise)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.measured_genes.genes), len(self.signatures)

    @cached_property
    def is_measured(self) -> np.ndarray:
        return np.isin(np.arange(self.shape[0]), self.measured_genes.model_indices)

    @cached_property
    def symbols(self) -> np.ndarray:
        return self.measured_genes.genes["pr_gene_symbol"].to_numpy()

    def read_measured(self, columns: Selection) -> np.ndarray:
        """Return the input values, of shape (n_measured, n_columns)."""
        return self.source.read(self.measured_genes.matrix_rows, columns)

    def expand_chunk(self, columns: Selection, bound: int = 0) -> np.ndarray:
        """Return every gene's change. A `bound` of -1 or 1 gives the lower or upper bound of the 90% intervals."""
        return self._expand(self.read_measured(columns), columns, bound)

    def iter_expanded(self, description: str = "Expanding", bound: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each chunk's columns and `expand_chunk` result in order, while threads compute the next chunks."""
        chunks = get_chunk_slices(self.shape[1], self.shape[0])
        results = _map_chunks(partial(self._expand, bound=bound), self.read_measured, chunks, description)
        yield from zip(chunks, results, strict=True)

    def _expand(self, measured: np.ndarray, columns: Selection, bound: int) -> np.ndarray:
        input_count, model_indices = self.measured_genes.input_count, self.measured_genes.model_indices
        inputs, is_usable = _mask_unusable(measured[:input_count], self.model.min_input_count)
        values = self.conditional_model.predict(inputs)
        if bound:
            has_self_check = np.isfinite(self.signatures["self_check"].to_numpy()[columns])
            half_widths = self.conditional_model.compute_interval_half_widths(inputs)
            values += np.where(has_self_check, np.float32(bound), np.nan) * half_widths
        if self.denoise:
            denoised = np.where(is_usable, self.conditional_model.denoise(inputs), measured[:input_count])
            measured = np.vstack([denoised, measured[input_count:]])
        values[:, ~is_usable] = np.nan
        values[model_indices] = np.where(np.isnan(measured), values[model_indices], measured)
        return values

    def compute_linear_weights(self, projection: np.ndarray) -> np.ndarray:
        """Return W, of shape (n_rows, n_measured), such that W @ measured approximates `projection` @ changes.

        `projection` has shape (n_rows, n_genes); a row may be a gene set's indicator, for example.
        """
        left, right = self.conditional_model.factorise_linear_weights()
        weights = projection[:, self.measured_genes.model_indices].astype(np.float32)
        weights[:, : right.shape[1]] += (projection * ~self.is_measured).astype(np.float32) @ left @ right
        return weights

    def compute_eigenvectors(self, count: int) -> np.ndarray:
        """Return at most `count` leading eigenvectors of the measured genes' covariance, as (n_measured, count)."""
        unused_count = len(self.measured_genes.model_indices) - self.measured_genes.input_count
        return np.pad(self.conditional_model.compute_eigenvectors(count), ((0, unused_count), (0, 0)))

    def compute_ranking_scores(self, changes: np.ndarray) -> np.ndarray:
        """Return `changes` with each signature's inferred genes scaled to the root mean square of its measured genes.

        An expected change is shrunk toward zero, so without this the measured genes would fill the top ranks.
        """
        gains = divide_or_zero(compute_rms(changes[self.is_measured]), compute_rms(changes[~self.is_measured]))
        return np.where(self.is_measured[:, None], changes, changes * gains)

    def format_summary(self) -> str:
        checks, measured_count = self.signatures["self_check"].dropna(), len(self.measured_genes.model_indices)
        summary = (
            f"{format_count(self.shape[1], 'signature')}, with {measured_count:,} genes measured"
            f"{' and denoised,' if self.denoise else ''} and {self.shape[0] - measured_count:,} inferred by "
            f"{self.model.name}."
        )
        if len(checks) > 1:
            summary += (
                f" The median self-check is {checks.median():.2f}, from {checks.min():.2f} to {checks.max():.2f}."
            )
        elif len(checks):
            summary += f" The self-check is {checks.median():.2f}."
        return summary

    def warn_about_noise(self) -> None:
        if (names := self.signatures.index[self.signatures["noise"]]).size:
            log.warning(
                f"{len(names):,} of {self.shape[1]:,} signatures are noise: their measured genes do not predict one "
                f"another, so their inferred genes are unreliable ({format_truncated_list(names)})."
            )


def _check_signatures(
    source: Matrix, genes: MeasuredGenes, model: ConditionalModel, min_count: int, names: pd.Index
) -> dict[str, np.ndarray]:
    """Return the columns strength, self_check and noise, and warn about signatures that cannot be checked."""
    columns = np.arange(len(names))[get_strided_slice(len(names), MAX_BATCH_TEST_SIZE)]
    subsample = _mask_unusable(source.read(genes.matrix_rows[: genes.input_count], columns), min_count)[0]
    is_prefiltered = source.is_prefiltered or 2 * sum(map(has_effect_cutoff, subsample.T)) > len(columns)
    is_smoothed_batch = model.is_smoothed_batch(model.check(subsample)) or is_rank_deficient(subsample)

    def check_chunk(measured: np.ndarray, _: slice) -> tuple[np.ndarray, ...]:
        check = model.check(_mask_unusable(measured[: genes.input_count], min_count)[0])
        counts = np.isfinite(measured[: genes.input_count]).sum(axis=0), np.isnan(measured).sum(axis=0)
        return compute_rms(measured), check.compute_correlation(), model.find_smoothed(check), *counts

    chunks = get_chunk_slices(len(names), CHECK_TEMPORARY_COUNT * len(genes.matrix_rows))
    results = _map_chunks(check_chunk, partial(source.read, genes.matrix_rows), chunks, "Checking")
    rms, correlations, is_smoothed, input_counts, missing_counts = map(np.concatenate, zip(*results, strict=True))

    is_usable = input_counts >= min_count
    if not is_usable.any():
        raise InputError(f"{source.path}: no signature has the {min_count} values that inference needs.")
    if not is_usable.all():
        log.warning(f"{source.path}: too few values to infer anything for {format_truncated_list(names[~is_usable])}.")
    if missing_count := missing_counts[is_usable].sum():
        log.warning(f"{source.path}: {missing_count:,} values of measured genes are missing, and were inferred too.")
    correlations = np.where(is_usable & model.has_self_check, correlations, np.nan)

    is_withheld = np.isfinite(correlations) & (is_smoothed | is_smoothed_batch | is_prefiltered)
    if is_withheld.any():
        cause = "lack independent measurement noise, as predicted, denoised or training signatures do"
        if is_prefiltered:
            cause = "have only genes that were selected by their changes, which overstates the inferred changes"
        log.warning(
            f"{source.path}: {is_withheld.sum():,} of {len(names):,} signatures {cause} "
            f"({format_truncated_list(names[is_withheld])}). Their self_check and intervals would be too optimistic, "
            "so they are empty."
        )
    return {
        "strength": rms.astype(float).round(4),
        "self_check": np.where(is_withheld, np.nan, correlations).astype(float).round(4),
        "noise": ~is_usable | is_noise(correlations, input_counts.clip(1)),
    }


def _map_chunks[T](
    function: Callable[[np.ndarray, slice], T],
    read: Callable[[slice], np.ndarray],
    chunks: list[slice],
    description: str,
) -> Iterator[T]:
    """Yield `function(read(chunk), chunk)` in order. `read` runs in the calling thread, and `function` in a pool."""
    with limit_blas_threads(len(chunks) > 1), ThreadPoolExecutor(THREAD_COUNT) as pool:
        results = pool.map(function, map(read, chunks), chunks, buffersize=THREAD_COUNT)
        yield from tqdm(results, description, len(chunks), disable=None, leave=False)


def _mask_unusable(inputs: np.ndarray, min_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `inputs` with zeros in each column that has fewer than `min_count` values, and the other columns' mask."""
    is_usable = np.isfinite(inputs).sum(axis=0) >= min_count
    return np.where(is_usable, inputs, 0), is_usable
