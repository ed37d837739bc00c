"""The names of the annotation columns that hold gene identifiers and landmark flags."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.messages import format_truncated_list

# Normalised column names by content, in order of preference. Other id columns are recognised by their values.
COLUMNS = {
    "entrez": ("prgeneid", "entrezid", "entrez", "entrezgeneid", "entrezgene", "ncbigeneid", "locuslinkid", "idgeneid"),
    "any id": ("geneid", "geneids", "gene", "geneassignment", "categorycomponent"),
    "ensembl": ("ensemblid", "ensembl", "ensemblgeneid", "featureid"),
    "symbol": (
        *("prgenesymbol", "genesymbol", "genesymbols", "symbol", "hgncsymbol", "hugosymbol", "genename"),
        *("externalgenename", "featurename", "namegenesymbol", "currentsymbol", "symbol2020", "previoussymbol"),
    ),
    "probe": ("prid", "probeid", "probesetid", "probeset", "probe", "arrayprobe", "probename", "designelement"),
    "flag": ("prislm", "prislmark", "islandmark", "islm", "landmark", "featurespace"),
}
ID_TYPES = ("entrez", "ensembl", "any id", "symbol", "probe")

_GENERIC_ID_COLUMNS = ("id", "ids", "idref", "rid", "name", "names", "genes", "targetid", "testid", "primerid")
_OTHER_COLUMNS = (
    *("index", "indexlevel0", "description", "genedescription", "title", "accession", "geneaccessionnumber"),
    *("hybridizationref", "length", "genelength", "chr", "chromosome", "start", "end", "stop", "strand"),
    *("sample", "sampleid", "arrayaddressid", "gi", "probestart", "taxid", "hgncid", "pranalytenum"),
    *("isbing", "prisbing", "prisinf", "isbestinferred"),
)
_ID_COLUMNS = frozenset(_GENERIC_ID_COLUMNS).union(*(COLUMNS[id_type] for id_type in ID_TYPES))
_ANNOTATION_COLUMNS = _ID_COLUMNS.union(_OTHER_COLUMNS, COLUMNS["flag"])
_PUNCTUATION = re.compile(r"[^a-z0-9]+")
_TRUE_VALUES = ("y", "yes", "t", "true", "landmark")
_FALSE_VALUES = ("", "n", "no", "f", "false", "inferred", "best inferred", "not inferred")

log = logging.getLogger("genezoo")


def normalise_column_name(name: str) -> str:
    """Return `name` in lower case and without punctuation."""
    return _PUNCTUATION.sub("", str(name).lower())


def is_id_column(name: str) -> bool:
    """Return whether a column called `name` holds ids of genes or probes."""
    return normalise_column_name(name) in _ID_COLUMNS


def is_annotation_column(name: str) -> bool:
    """Return whether a column called `name` describes the rows, and so is not a sample."""
    return normalise_column_name(name) in _ANNOTATION_COLUMNS


def find_columns(genes: pd.DataFrame, *contents: str) -> list[str]:
    """Return the columns of `genes` whose names are listed in `COLUMNS` under `contents`, in order of preference."""
    keys = {name: normalise_column_name(name) for name in genes.columns}
    return [name for content in contents for key in COLUMNS[content] for name in keys if keys[name] == key]


def get_landmark_flags(genes: pd.DataFrame | None) -> np.ndarray | None:
    """Return a boolean mask of the genes that the annotations flag as landmarks, or None if they flag none."""
    if genes is None:
        return None
    masks = (_match_flag(genes[name], _TRUE_VALUES, 1) for name in find_columns(genes, "flag"))
    return next(filter(np.any, masks), None)


def warn_on_invalid_flags(genes: pd.DataFrame, path: Path) -> None:
    """Log a warning for each column of landmark flags that has values which are neither true nor false."""
    for name in find_columns(genes, "flag"):
        flags = _match_flag(genes[name], _TRUE_VALUES, 1)
        if flags.any() and (invalid := genes[name][~flags & ~_match_flag(genes[name], _FALSE_VALUES, 0)]).size:
            log.warning(
                "%s: %s is neither 1 nor 0 for %s. Such a gene is not a landmark; write 1 if it is one.",
                *(path, name, format_truncated_list(f"{gene} ({value!r})" for gene, value in invalid.items())),
            )


def _match_flag(values: pd.Series, words: tuple[str, ...], number: int) -> np.ndarray:
    return (values.str.lower().isin(words) | (pd.to_numeric(values, errors="coerce") == number)).to_numpy()
