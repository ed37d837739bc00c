"""Writing of CSV and TSV, with or without names."""

from itertools import repeat
from typing import IO

import pandas as pd

from zoo.data.annotations import PLATFORM_ROW_COLUMN, fill_placeholder_ids
from zoo.data.stores import FileStore
from zoo.io.numeric_text import write_body
from zoo.io.spreadsheet import escape_formula
from zoo.io.text import join_row


def write_delimited(
    output: IO[bytes], store: FileStore, genes: pd.DataFrame | None, samples: pd.DataFrame | None, separator: str
) -> None:
    if genes is None and samples is None:
        write_body(output, store, repeat(b""), separator)
        return
    genes = fill_placeholder_ids(genes, store.shape[0], "row")
    samples = fill_placeholder_ids(samples, store.shape[1], "column")
    index_name = PLATFORM_ROW_COLUMN if PLATFORM_ROW_COLUMN in genes else "id"
    output.write(join_row([index_name, *map(escape_formula, samples.index)], separator) + b"\n")
    write_body(output, store, (join_row([escape_formula(name), ""], separator) for name in genes.index), separator)
