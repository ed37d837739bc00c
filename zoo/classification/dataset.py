"""Labelled expression files, validated and combined into the dataset of `classify train` or `tournament`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.classification import input_validation
from zoo.classification.array_inputs import get_sample_names
from zoo.classification.estimator import TrainingData
from zoo.classification.gene_lookup import match_probes
from zoo.classification.splits import OUTER_FOLD_COUNT, count_independent_samples
from zoo.classification.statistics import find_varying_genes
from zoo.data.matrix import Matrix
from zoo.data.tokens import is_number
from zoo.errors import InputError
from zoo.genes.table import GeneTable
from zoo.io.labels import encode_classes
from zoo.messages import format_truncated_list

MAX_SAMPLE_COUNT = 10_000
MAX_VALUE_COUNT = 600_000_000
MAX_CLASS_COUNT = 50
MAX_RARE_LABEL_COUNT = 5  # more labels than this, with under two samples each, are identifiers or measurements

type PlatformGenes = tuple[Path, pd.DataFrame]  # a file, and the genes of the platform that it describes

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class LabelledMatrix:
    """One expression file, with a label and optionally a group and a study for each sample. "" is a missing value."""

    name: str
    matrix: Matrix
    label_source: str
    labels: Sequence[str]
    groups: Sequence[str] | None = None
    studies: Sequence[str] | None = None


@dataclass(frozen=True)
class Dataset:
    """One or more studies, restricted to the genes that they share."""

    name: str
    data: TrainingData
    genes: pd.DataFrame | None
    sample_names: list[str]
    classes: list[str]
    study_names: list[str]

    def format_summary(self) -> str:
        """Return the numbers of genes, samples, groups and studies, and the class sizes."""
        (sample_count, gene_count), groups = self.data.values.shape, self.data.groups
        summary = f"{gene_count:,} genes, {sample_count:,} samples"
        summary += "" if groups is None else f" in {groups.max() + 1:,} groups"
        summary += f" from {len(self.study_names)} studies" if len(self.study_names) > 1 else ""
        return f"{summary}: {_format_class_sizes(self.classes, np.bincount(self.data.codes))}"


def build_dataset(
    parts: Sequence[LabelledMatrix],
    requested_classes: Sequence[str] | None = None,
    table: GeneTable | None = None,
    platform: PlatformGenes | None = None,
) -> Dataset:
    """Return the labelled samples of `requested_classes` (default: all), on the genes of every part and `platform`."""
    name = ", ".join(part.name for part in parts[:3]) + (f" and {len(parts) - 3} more" if len(parts) > 3 else "")
    label_source = format_truncated_list(dict.fromkeys(part.label_source for part in parts), 3)
    classes, codes = encode_classes([label for part in parts for label in part.labels], requested_classes, label_source)
    codes_by_part = np.split(codes, np.cumsum([len(part.labels) for part in parts])[:-1])
    columns = list(map(_select_labelled_samples, parts, codes_by_part, strict=True))
    metadata = pd.concat(map(_make_sample_metadata, parts, columns, strict=True))
    codes, sample_names = codes[codes >= 0], metadata["sample"].tolist()
    studies, study_names = pd.factorize(metadata["study"])
    groups = pd.factorize(metadata["group"])[0] if any(part.groups is not None for part in parts) else None
    _check_class_count(label_source, classes, len(codes))
    _check_class_sizes(label_source, classes, codes, groups, "samples" if groups is None else "groups")
    input_validation.check_confounding(codes, studies, list(study_names), name)

    rows = _find_shared_rows([part.matrix for part in parts], table, platform)
    if len(codes) > MAX_SAMPLE_COUNT or len(codes) * rows.shape[1] > MAX_VALUE_COUNT:
        raise InputError(
            f"{name} has {len(codes):,} labelled samples of {rows.shape[1]:,} genes. The limits are "
            f"{MAX_SAMPLE_COUNT:,} samples and {MAX_VALUE_COUNT:,} values. Label a random subset of the samples."
        )
    # In row-major order, because every resample copies rows.
    values = np.empty((len(codes), rows.shape[1]), np.float32)
    blocks = np.split(values, np.cumsum(list(map(len, columns)))[:-1])
    for part, block, part_rows, part_columns in zip(parts, blocks, rows, columns, strict=True):
        block[:] = part.matrix.read(part_rows, part_columns).T
    genes = None if parts[0].matrix.genes is None else parts[0].matrix.genes.iloc[rows[0]]
    input_validation.check_values(values, sample_names, genes, studies, name)
    if not find_varying_genes(values).any():
        raise InputError(f"{name}: no gene varies among the labelled samples. Check the step that produced it.")
    groups = input_validation.merge_duplicate_groups(values, groups, studies, sample_names, name)
    _check_class_sizes(name, classes, codes, groups, "distinct samples")

    dataset = Dataset(
        name, TrainingData(values, codes, groups, studies), genes, sample_names, classes, list(study_names)
    )
    log.info("%s: %s.", name, dataset.format_summary())
    return dataset


def _select_labelled_samples(part: LabelledMatrix, codes: np.ndarray) -> np.ndarray:
    """Return the column indices of the samples that have a class."""
    unlabelled = [name for name, label in zip(get_sample_names(part.matrix), part.labels, strict=True) if not label]
    input_validation.warn_of_unlabelled(unlabelled, part.label_source)
    if not (codes >= 0).any():
        raise InputError(
            f"{part.label_source} assigns no sample of {part.name} to a class: every label is missing, or is not "
            "in `classes=`."
        )
    return np.flatnonzero(codes >= 0)


def _make_sample_metadata(part: LabelledMatrix, columns: np.ndarray) -> pd.DataFrame:
    """Return the sample, group and study of the `columns`. Different files never share a group."""
    metadata = pd.DataFrame({"sample": get_sample_names(part.matrix)})
    metadata["group"] = metadata.index if part.groups is None else list(part.groups)
    metadata["study"] = part.name if part.studies is None else list(part.studies)
    metadata = metadata.iloc[columns]
    for column in ("group", "study"):
        if (names := metadata["sample"][metadata[column] == ""]).size:
            raise InputError(f"{part.name}: {format_truncated_list(names)} have no {column}. Give one to each sample.")
    return metadata.assign(
        group=[(part.name, str(group).casefold()) for group in metadata["group"]],
        study=metadata["study"].groupby(metadata["study"].str.casefold()).transform("first"),
    )


def _find_shared_rows(matrices: list[Matrix], table: GeneTable | None, platform: PlatformGenes | None) -> np.ndarray:
    """Return the row index of each shared gene in each matrix, with shape (n_matrices, n_shared_genes)."""
    first, *others = matrices
    rows = np.array([np.arange(first.shape[0]), *(_match_rows(first, other, table) for other in others)])
    is_shared = (rows >= 0).all(axis=0)
    if platform:
        if first.genes is None:
            raise InputError(f"{first.path} has no gene names, so it cannot be limited to the genes of {platform[0]}.")
        is_shared &= match_probes(first.genes, platform[1], table)[0] >= 0
    if not is_shared.any():
        files = [(matrix.path, matrix.genes) for matrix in matrices] + ([platform] if platform else [])
        examples = (f"{path} has {format_truncated_list(genes.index, 2)}" for path, genes in files if genes is not None)
        raise InputError(f"No gene is in every file: {'; '.join(examples)}. Give `genes=` a table that maps the ids.")
    if not is_shared.all():
        log.info("Using the %s genes of %s that every file has.", f"{is_shared.sum():,}", first.path)
    return rows[:, is_shared]


def _match_rows(first: Matrix, other: Matrix, table: GeneTable | None) -> np.ndarray:
    if first.genes is not None and other.genes is not None:
        return match_probes(first.genes, other.genes, table)[0]
    if first.shape[0] != other.shape[0]:
        raise InputError(
            f"{first.path} has {first.shape[0]:,} genes and {other.path} has {other.shape[0]:,}. Name the genes."
        )
    log.warning("%s or %s has no gene names, so their genes are assumed in the same order.", other.path, first.path)
    return np.arange(first.shape[0])


def _check_class_count(source: str, classes: list[str], sample_count: int) -> None:
    if len(classes) < 2:
        raise InputError(f"{source} gives these samples only one class, {classes[0]}. A classifier needs two or more.")
    if len(classes) > max(MAX_RARE_LABEL_COUNT, sample_count / 2):
        is_numeric = all(map(is_number, classes))
        raise InputError(
            f"{source} has {len(classes):,} distinct labels for {sample_count:,} samples "
            f"({format_truncated_list(classes)}). They appear to be "
            + ("continuous. Bin them into classes." if is_numeric else "identifiers. Check the label column.")
        )
    if len(classes) > MAX_CLASS_COUNT:
        raise InputError(
            f"{source} has {len(classes)} classes; the limit is {MAX_CLASS_COUNT}. Select with `classes=`."
        )


def _check_class_sizes(
    source: str, classes: list[str], codes: np.ndarray, groups: np.ndarray | None, unit: str
) -> None:
    sizes = count_independent_samples(codes, groups, np.arange(len(codes)))
    if (is_small := sizes < OUTER_FOLD_COUNT).any():
        small_classes = _format_class_sizes(np.array(classes)[is_small], sizes[is_small])
        alternative = ", or name the other classes in `classes=`" if (~is_small).sum() > 1 else ""
        raise InputError(
            f"{source}: too few {unit} in a class: {small_classes}. "
            f"Cross-validation needs {OUTER_FOLD_COUNT} or more in each class. Add {unit}{alternative}."
        )


def _format_class_sizes(classes: Sequence[str] | np.ndarray, sizes: np.ndarray) -> str:
    return ", ".join(f"{name} ({size})" for name, size in zip(classes, sizes, strict=True))
