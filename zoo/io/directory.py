"""A directory with one file, or one subdirectory, per sample, read as one matrix."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame
from zoo.data.matrix import Matrix, check_size
from zoo.data.stores import MemoryStore
from zoo.errors import InputError
from zoo.io.compression import get_uncompressed_name
from zoo.io.dialects import UNIT_ROLES, parse_columns
from zoo.messages import format_truncated_list

MIN_SHARED_FRACTION = 0.5  # files with fewer genes in common were quantified against different annotations
MIN_DISTINCT_VALUE_COUNT = 10  # fewer values may all be integers by chance
MAX_LOG_VALUE, MIN_UNLOGGED_MAXIMUM = 25, 1000  # a sample whose maximum lies between these could be either
# The file with a sample's genes among the others that its tool writes, in order of preference.
SAMPLE_FILE_SUFFIXES = (
    *("quant.genes.sf", "genes.results", "readspergene.out.tab", "rna_seq.augmented_star_gene_counts.tsv"),
    *("rsem.genes.normalized_results", "quant.sf", "abundance.tsv", ".rcc"),
)
_OTHER_FILE = re.compile(
    r"readme|manifest|md5|annotations|metadata|(^|data_)clinical|(clinical|labels)(\.|$)|sample_?sheet|^samples\."
    r"|\.(summary|log|html?|pdf|png|jpe?g|svg|json|docx?|pptx?|md|sh|r|py|ipynb)$"
)
# What operating systems, editors and office programs leave in a directory.
_SYSTEM_FILE = re.compile(
    r"(?i)(^|/)(\.|~\$|__macosx/|(eh)?thumbs\.db|desktop\.ini|icon\r)|(~|\.(bak|tmp|swp|lnk)|:zone\.identifier)$"
)


def read_directory(directory: Path, open_file: Callable[[Path], Matrix]) -> Matrix:
    files, others = _find_sample_files(directory)
    samples = make_annotation_frame(_get_sample_names(directory, files))
    matrix = join_samples(directory, _check_quantities(directory, map(open_file, files)), samples)
    return (
        matrix.record_dropped(f"the files {format_truncated_list(path.name for path in others)}") if others else matrix
    )


def join_samples(path: Path, matrices: Iterator[Matrix], samples: pd.DataFrame) -> Matrix:
    """Return the outer join, by gene id, of matrices of one sample each."""
    first = next(matrices)
    genes, columns, is_prefiltered = _index_by_occurrence(first), [], False
    check_size(path, len(genes), len(samples), in_memory=True)
    for name, matrix in zip(samples.index, chain([first], matrices), strict=True):
        sample_genes, values = _index_by_occurrence(matrix), matrix.read()
        rows, is_prefiltered = genes.index.get_indexer(sample_genes.index), is_prefiltered or matrix.is_prefiltered
        if (is_new := rows < 0).any():
            if (~is_new).sum() < MIN_SHARED_FRACTION * min(len(rows), first.shape[0]) and not is_prefiltered:
                raise InputError(f"{path}: {name} and {samples.index[0]} list different genes. Separate them.")
            rows[is_new] = len(genes) + np.arange(is_new.sum())
            genes = pd.concat([genes, sample_genes[is_new]]).fillna("")
        columns.append(np.full(len(genes), np.nan, values.dtype))
        columns[-1][rows] = values[:, 0]
    values = np.full((len(genes), len(columns)), np.nan, columns[0].dtype)
    for index, column in enumerate(columns):
        values[: len(column), index] = column
    return replace(
        first,
        path=path,
        store=MemoryStore(values),
        genes=genes.droplevel(1),
        sample_table=samples,
        row_to_gene=None,
        is_oriented=True,
        is_prefiltered=is_prefiltered,
    )


def get_sample_name(path: Path) -> str:
    """Return the name of a file's only sample: the file's stem or, if its tool fixes that, its directory's name."""
    name = get_uncompressed_name(path)
    suffix = next((suffix for suffix in SAMPLE_FILE_SUFFIXES if name.lower().endswith(suffix)), Path(name).suffix)
    is_number_part = suffix[1:2].isdecimal()  # drug_0.5uM has no suffix
    return (name if is_number_part else name[: len(name) - len(suffix)]).rstrip("._-") or path.resolve().parent.name


def _find_sample_files(directory: Path) -> tuple[list[Path], list[Path]]:
    """Return the files of the samples, and the other visible files."""
    paths = (path for path in sorted([*directory.glob("*"), *directory.glob("*/*")]) if path.is_file())
    names = {
        path: get_uncompressed_name(path).lower()
        for path in paths
        if not _SYSTEM_FILE.search(str(path.relative_to(directory)))
    }
    by_tool = ([path for path in names if names[path].endswith(suffix)] for suffix in SAMPLE_FILE_SUFFIXES)
    files = next(filter(None, by_tool), [path for path in names if not _OTHER_FILE.search(names[path])])
    if not files:
        raise InputError(f"{directory} is a directory with no expression files. It needs one file for each sample.")
    return files, sorted(names.keys() - set(files))


def _check_quantities(directory: Path, matrices: Iterator[Matrix]) -> Iterator[Matrix]:
    """Yield `matrices`, and raise `InputError` once two of them hold different quantities.

    The quantity comes from the column name or the file name. Where neither states one, integers differ from decimals,
    and logs from values in the thousands.
    """
    examples, number_types, scales = dict[str, Path](), dict[str, Path](), dict[str, Path]()
    for matrix in matrices:
        role = parse_columns([get_sample_name(matrix.path)])[0].role
        quantity = matrix.quantity or (role.name.lower() if role in UNIT_ROLES else "")
        examples.setdefault("effects" if matrix.is_differential else quantity, matrix.path)
        values = np.unique(np.nan_to_num(matrix.read(columns=slice(1))))
        if len(values) >= MIN_DISTINCT_VALUE_COUNT:
            is_integer = (values == values.round()).all()
            number_types.setdefault("integers" if is_integer else "decimals", matrix.path)
            if not is_integer and not MAX_LOG_VALUE < values[-1] < MIN_UNLOGGED_MAXIMUM:
                scales.setdefault("logs" if values[-1] <= MAX_LOG_VALUE else "unlogged values", matrix.path)
        stated = {name: path for name, path in examples.items() if name}
        for kinds in (stated, number_types, scales) if "" in examples else (stated,):
            if len(kinds) > 1:
                contents = " and ".join(f"{path.relative_to(directory)} holds {name}" for name, path in kinds.items())
                raise InputError(f"{directory} mixes quantities: {contents}. Use one directory for each quantity.")
        yield matrix


def _index_by_occurrence(matrix: Matrix) -> pd.DataFrame:
    """Return the genes, indexed by id and by the number of earlier rows with that id."""
    if matrix.genes is None or matrix.shape[1] != 1:
        raise InputError(
            f"{matrix.path} is not one sample: it has {matrix.shape[1]:,} columns of numbers"
            f"{' and no ids' if matrix.genes is None else ''}. Move it out of the directory."
        )
    return matrix.genes.set_index(matrix.genes.groupby(level=0, sort=False).cumcount(), append=True)


def _get_sample_names(directory: Path, files: list[Path]) -> list[str]:
    """Return each file's stem without the suffixes that all share, or its directory's name if stems are equal."""
    parts = [re.split(r"(?<!\d)\.|\.(?!\d)", get_sample_name(path)) for path in files]  # not at a decimal point
    while len(files) > 1 and min(map(len, parts)) > 1 and len({part[-1] for part in parts}) == 1:
        if parts[0][-1].isdecimal():
            break
        parts = [part[:-1] for part in parts]
    names = [".".join(part) for part in parts]
    counts = Counter(names)
    return [
        path.parent.name if counts[name] > 1 and path.parent != directory else name
        for name, path in zip(names, files, strict=True)
    ]
