"""Escaping of users' text in files that a spreadsheet may open, so that it is not evaluated as a formula."""

import re

import pandas as pd

_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\Z"
_FORMULA = re.compile(rf"'*(?!{_NUMBER})[=+\-@\t\r].", re.DOTALL)
_GENOTYPE = re.compile(r"[+\-][+\-/ ]*")  # such as -/-, which no spreadsheet evaluates
_CONDITION = re.compile(r"[+\-][^\W\d][\w+\-/. ]*")  # such as +Dox, which calls no function


def escape_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would evaluate it."""
    return f"'{text}" if _FORMULA.match(text) and not _GENOTYPE.fullmatch(text) else text


def escape_function_call(text: str) -> str:
    """Return `escape_formula(text)` only if it could call a function: other readers of a GCT keep the apostrophe."""
    return text if _CONDITION.fullmatch(text) else escape_formula(text)


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text[1:]) else text


def to_csv(table: pd.DataFrame, separator: str = ",") -> bytes:
    """Return a result table as escaped CSV, without its index."""
    escaped = table.rename(columns=lambda name: escape_formula(str(name)))
    for index, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            escaped.isetitem(
                index, table.iloc[:, index].map(lambda value: escape_formula(str(value)), na_action="ignore")
            )
    return escaped.to_csv(sep=separator, index=False, float_format="%.7g", lineterminator="\n").encode()
