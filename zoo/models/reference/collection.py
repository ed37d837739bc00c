"""Expression and signature files of any size, joined by gene into one store that is read a partition at a time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.cluster import MiniBatchKMeans
from tqdm import tqdm

from zoo.data.annotations import make_annotation_frame
from zoo.data.matrix import Matrix
from zoo.data.stores import FileStore, get_chunk_slices
from zoo.data.temporary_store import open_temporary_store, read_rows
from zoo.errors import InputError
from zoo.genes.columns import get_landmark_flags
from zoo.genes.matching import get_symbols, match_genes
from zoo.genes.table import GeneTable
from zoo.models.reference.study_statistics import compute_column_means, normalise_rows
from zoo.validation.read_options import format_sample
from zoo.validation.scale import Scale, detect_scale

MIN_SAMPLE_COUNT = 40  # fewer give no usable covariance
MIN_GENE_COUNT, MAX_GENE_COUNT = 50, 70_000  # the maximum exceeds any genome's annotation
MIN_EXPRESSION_STUDY_SIZE = 4  # the mean of a smaller study would approximate one sample
# A study's weight is its size to one of these powers, which were selected on held-out studies.
EXPRESSION_SIZE_EXPONENT, SIGNATURE_SIZE_EXPONENT = 0.6, 0.8
SAMPLES_PER_FACTOR = 3  # with far fewer factors than expression samples, no sample can be reconstructed
MAX_PARTITION_SIZE = 600  # the number of samples in memory at once
CLUSTER_SIZE, MAX_CLUSTER_COUNT = 30, 1000  # for unlabelled samples; larger clusters did worse on held-out studies
NORMALISATION_GENE_COUNT = 1000  # in a collection with too few landmarks


@dataclass(frozen=True, eq=False)
class Source:
    """One input file. The same study label in two files denotes two studies, since their platforms may differ."""

    matrix: Matrix
    study_labels: Sequence[str] | None
    has_signatures: bool


@dataclass(frozen=True, eq=False)
class Partition:
    """A study, or an evenly strided part of a study of more than `MAX_PARTITION_SIZE` samples."""

    sample_indices: np.ndarray
    study_size: int
    has_signatures: bool

    @property
    def study_fraction(self) -> float:
        return len(self.sample_indices) / self.study_size

    @property
    def weight(self) -> float:
        exponent = SIGNATURE_SIZE_EXPONENT if self.has_signatures else EXPRESSION_SIZE_EXPONENT
        return self.study_size**exponent * self.study_fraction


@dataclass(frozen=True, eq=False)
class Collection:
    genes: pd.DataFrame
    store: FileStore  # (n_samples, n_store_genes), with every gene of any file
    gene_indices: np.ndarray  # the store's columns that correspond to `genes`
    partitions: list[Partition]  # those of expression come first
    seed: int

    @property
    def expression_partitions(self) -> list[Partition]:
        return [partition for partition in self.partitions if not partition.has_signatures]

    @cached_property
    def normalisation_genes(self) -> np.ndarray:
        return _select_normalisation_genes(self.genes)

    @property
    def max_expression_rank(self) -> int:
        return min(self.get_counts()["samples"] // SAMPLES_PER_FACTOR, len(self.genes) // 2)

    def get_counts(self) -> dict[str, int]:
        sample_count = sum(len(partition.sample_indices) for partition in self.expression_partitions)
        study_count = round(sum(partition.study_fraction for partition in self.partitions))
        return {"samples": sample_count, "signatures": self.store.shape[0] - sample_count, "studies": study_count}

    def read(self, partition: Partition) -> np.ndarray:
        """Return values of shape (n_samples, n_genes), with NaN for genes that were not measured."""
        return read_rows(self.store, partition.sample_indices).take(self.gene_indices, axis=1)

    def iter_values(self, partitions: list[Partition], description: str) -> Iterator[np.ndarray]:
        return map(self.read, self.track(partitions, description))

    @staticmethod
    def track[T](items: Iterable[T], description: str) -> Iterable[T]:
        return tqdm(items, description, disable=None, leave=False)


def compute_weights(partitions: list[Partition]) -> np.ndarray:
    """Return the partitions' weights, normalised to sum to 1."""
    weights = np.array([partition.weight for partition in partitions], np.float32)
    return weights / weights.sum()


@contextmanager
def open_collection(sources: Sequence[Source], seed: int) -> Iterator[Collection]:
    """Copy the sources to a temporary store, which is deleted on exit.

    The collection has the genes that the expression files measure often enough, or else those of the signature files.
    """
    sources = sorted(sources, key=lambda source: source.has_signatures)
    genes, gene_indices = _join_genes(sources)
    has_expression = not sources[0].has_signatures
    sample_count = sum(source.matrix.shape[1] for source in sources if source.has_signatures != has_expression)
    unit = "expression samples" if has_expression else "signatures"
    if sample_count < MIN_SAMPLE_COUNT:
        raise InputError(f"A reference needs at least {MIN_SAMPLE_COUNT} {unit}, but the files have {sample_count}.")
    with open_temporary_store(_iter_batches(sources, gene_indices, len(genes)), len(genes)) as store:
        selected = _find_informative_genes(store, sample_count)
        if len(selected) < MIN_GENE_COUNT:
            raise InputError(
                f"Only {len(selected):,} genes vary and have values in {MIN_SAMPLE_COUNT} {unit}, but a reference "
                f"needs {MIN_GENE_COUNT}. Use a larger collection, with the same gene identifiers in every file."
            )
        genes, partitions, offset = genes.iloc[selected], list[Partition](), 0
        for source, indices in zip(sources, gene_indices, strict=True):
            if (shared_count := np.isin(indices, selected).sum()) < MIN_GENE_COUNT:
                raise InputError(
                    f"{source.matrix.path} has {shared_count} of the genes that have values in {MIN_SAMPLE_COUNT} "
                    f"{unit}, but needs {MIN_GENE_COUNT}. Use the same gene identifiers in every file."
                )
            for study in _group_studies(source, offset, store, selected[_select_normalisation_genes(genes)], seed):
                count = math.ceil(len(study) / MAX_PARTITION_SIZE)
                partitions += [
                    Partition(study[part::count], len(study), source.has_signatures) for part in range(count)
                ]
            offset += source.matrix.shape[1]
        yield Collection(genes, store, selected, partitions, seed)


def _join_genes(sources: Sequence[Source]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Return the union of the genes, L1000 genes first under their Entrez ids, and each file's indices in it."""
    l1000 = GeneTable.load_builtin().genes
    genes, gene_indices = _annotate_genes(l1000), []
    for source in sources:
        matrix = source.matrix
        if matrix.genes is None:
            raise InputError(f"{matrix.path} has no gene identifiers, which a reference needs to match genes.")
        if not source.has_signatures and matrix.shape[1] < MIN_EXPRESSION_STUDY_SIZE:
            raise InputError(
                f"{matrix.path} has {matrix.shape[1]} samples, but the minimum is {MIN_EXPRESSION_STUDY_SIZE}. "
                "Pass each study as one file or directory."
            )
        indices = match_genes(matrix.genes, genes)
        is_new = (indices < 0) | pd.Series(indices).duplicated().to_numpy()
        indices[is_new] = len(genes) + np.arange(is_new.sum())
        genes = pd.concat([genes, _annotate_genes(matrix.genes[is_new])])
        gene_indices.append(indices)
        if len(genes) > MAX_GENE_COUNT + len(l1000):
            raise InputError(f"{matrix.path} raises the gene count above {MAX_GENE_COUNT:,}. Use one row per gene.")
    return genes, gene_indices


def _annotate_genes(genes: pd.DataFrame) -> pd.DataFrame:
    flags = get_landmark_flags(genes)
    flags = np.zeros(len(genes), bool) if flags is None else flags
    columns = {"symbol": get_symbols(genes), "is_landmark": np.where(flags, "1", "0").tolist()}
    return make_annotation_frame(genes.index, columns.items())


def _iter_batches(sources: Sequence[Source], gene_indices: list[np.ndarray], gene_count: int) -> Iterator[np.ndarray]:
    for source, indices in zip(sources, gene_indices, strict=True):
        matrix = source.matrix
        for chunk in Collection.track(get_chunk_slices(matrix.shape[1], gene_count), f"Reading {matrix.path.name}"):
            batch = np.full((chunk.stop - chunk.start, gene_count), np.nan, np.float32)
            batch[:, indices] = matrix.read(columns=chunk).T
            for column, sample in enumerate(batch, chunk.start):
                _validate_sample(sample[~np.isnan(sample)], source, column)
            yield batch


def _validate_sample(values: np.ndarray, source: Source, column: int) -> None:
    if len(values) < MIN_GENE_COUNT or not np.ptp(values):
        cause = f"it has {len(values)} values, but needs at least {MIN_GENE_COUNT} that are not all equal. Exclude it."
    elif not source.has_signatures and (scale := detect_scale(values)) != Scale.LOG:
        cause = (
            f"the values look like {scale}, but a reference needs log2 expression. `genezoo convert --log` transforms "
            "counts and intensities, and --signatures takes changes."
        )
    else:
        return
    raise InputError(f"{source.matrix.path}, {format_sample(source.matrix.samples, column)}: {cause}")


def _find_informative_genes(store: FileStore, sample_count: int) -> np.ndarray:
    """Return the indices of the genes that vary, and have enough values, in the first `sample_count` rows."""
    counts, minimum, maximum = 0, np.inf, -np.inf
    for chunk in get_chunk_slices(sample_count, store.shape[1]):
        batch = read_rows(store, np.arange(chunk.start, chunk.stop))
        counts += np.isfinite(batch).sum(axis=0)
        minimum, maximum = np.fmin(minimum, np.fmin.reduce(batch)), np.fmax(maximum, np.fmax.reduce(batch))
    return np.flatnonzero(np.logical_and(counts >= MIN_SAMPLE_COUNT, maximum > minimum))


def _select_normalisation_genes(genes: pd.DataFrame) -> np.ndarray:
    """Return the indices of the landmarks, or of evenly spaced genes if there are too few landmarks."""
    landmarks = np.flatnonzero(genes["is_landmark"] == "1")
    if len(landmarks) >= MIN_GENE_COUNT:
        return landmarks
    return np.arange(0, len(genes), max(len(genes) // NORMALISATION_GENE_COUNT, 1))


def _group_studies(
    source: Source, offset: int, store: FileStore, gene_indices: np.ndarray, seed: int
) -> list[np.ndarray]:
    """Return the store rows of each of a file's studies. Samples without a large enough study are clustered."""
    rows = offset + np.arange(source.matrix.shape[1])
    labels = np.array([""] * len(rows) if source.study_labels is None else source.study_labels, object)
    min_size = 1 if source.has_signatures else MIN_EXPRESSION_STUDY_SIZE
    is_labelled = (labels != "") & (pd.Series(labels).groupby(labels).transform("size").to_numpy() >= min_size)
    studies = [study.to_numpy() for _, study in pd.Series(rows[is_labelled]).groupby(labels[is_labelled])]
    if (unlabelled := rows[~is_labelled]).size:
        chunks = get_chunk_slices(len(unlabelled), store.shape[1])
        values = np.vstack([read_rows(store, unlabelled[chunk])[:, gene_indices] for chunk in chunks])
        values -= compute_column_means(values.T)[:, None]
        values = normalise_rows(values) if source.has_signatures else values - compute_column_means(values)
        cluster_count = np.clip(len(unlabelled) // CLUSTER_SIZE, 1, MAX_CLUSTER_COUNT)
        studies += [unlabelled[each] for each in cluster_rows(np.nan_to_num(values, copy=False), cluster_count, seed)]
    studies.sort(key=len)
    while len(studies[0]) < min_size:
        studies = sorted([np.concatenate(studies[:2]), *studies[2:]], key=len)
    return studies


def cluster_rows(rows: np.ndarray, max_count: int, seed: int) -> list[np.ndarray]:
    """Return the row indices of each of at most `max_count` k-means clusters."""
    if len(rows) <= max_count:
        return list(np.arange(len(rows))[:, None])
    labels = MiniBatchKMeans(max_count, random_state=seed).fit_predict(rows)
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]
