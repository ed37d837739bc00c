"""Restoration of gene symbols that a spreadsheet has converted to dates."""

import logging
import re
from pathlib import Path

import pandas as pd

from zoo.data.annotations import make_unique
from zoo.genes.columns import find_columns
from zoo.messages import format_truncated_list

_PREFIXES = {"feb": "FEB", "mar": "MARCH", "apr": "APR", "sep": "SEPT", "sept": "SEPT", "oct": "OCT", "dec": "DEC"}
_MONTH = f"(?P<month>{'|'.join(_PREFIXES)})"
_DATE_PATTERNS = [
    re.compile(rf"(?P<day>\d\d?)(?:-|\. ?){_MONTH}(?:-\d\d|-\d{{4}})?", re.IGNORECASE),
    re.compile(rf"{_MONTH}-(?P<day>\d\d)", re.IGNORECASE),
    re.compile(r"20\d\d-(?P<month>03|09|12)-(?P<day>[01]\d)(?: 00:00:00)?"),
]

log = logging.getLogger("genezoo")


def restore_date_symbols(genes: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return `genes` with dates such as 2-Sep replaced by their symbols, in the index and the symbol columns."""
    symbols = dict[str, str | None]()

    def restore_column(names: list[str]) -> list[str]:
        symbols.update({name: symbol for name in names if (symbol := _parse_date_symbol(name)) != name})
        # Two rows called 1-Mar are different genes, so they get different names.
        ambiguous = iter(make_unique(name for name in names if symbols.get(name, name) is None))
        return [next(ambiguous) if (symbol := symbols.get(name, name)) is None else symbol for name in names]

    index = pd.Index(restore_column(genes.index.tolist()), dtype=object, name="id")
    columns = {name: restore_column(genes[name].tolist()) for name in find_columns(genes, "symbol", "any id")}
    if restored := format_truncated_list(f"{date} as {symbol}" for date, symbol in symbols.items() if symbol):
        log.warning("%s: a spreadsheet has converted gene symbols to dates. Reading %s.", path, restored)
    if dates := format_truncated_list(date for date, symbol in symbols.items() if not symbol):
        log.warning("%s: %s may be a MARCH or a MARC gene, and matches neither. Restore the symbol.", path, dates)
    return genes.set_axis(index).assign(**columns) if symbols else genes


def _parse_date_symbol(name: str) -> str | None:
    """Return the symbol for a date, `name` if it is not a date, or None for 1-Mar and 2-Mar (MARCHn or MARCn)."""
    if name.isalnum() or not (date := next(filter(None, (each.fullmatch(name) for each in _DATE_PATTERNS)), None)):
        return name
    month = {"03": "mar", "09": "sep", "12": "dec"}.get(date["month"], date["month"].lower())
    symbol = f"{_PREFIXES[month]}{int(date['day'])}"
    return {"SEPT15": "SEP15", "MARCH1": None, "MARCH2": None}.get(symbol, symbol)
