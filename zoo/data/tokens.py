"""Classification and normalisation of single text values."""

import re
import unicodedata
from decimal import Decimal

MISSING_TOKENS = frozenset({"", "na", "nan", "n/a", "#n/a", "null", "none", "<na>"})
# The Broad's marker of a missing value, which passes through float columns as -666.0 and -666.00.
MISSING_MARKER = "-666"

_NUMBER = re.compile(r"[+-]?(?:(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)
_SCIENTIFIC = re.compile(r"-?\d(?:\.\d*)?e[+-]\d\d?", re.ASCII)
_ATTACHED_UNIT = re.compile(r"^([\d.]+)(?=[mnpu]?[mgl](?:/\w+)?$|h$)")
_MISSING_MARKER = re.compile(rf"{MISSING_MARKER}(?:[.,]0*)?")
_CLINICAL_MISSING = re.compile(
    r"'?---?|not[ _](?:available|reported|evaluated)|"
    r"[\[(<](?:not[ _][a-z ]+|unknown|discrepancy|pending|completed|missing|n/?a)[\])>]",
    re.IGNORECASE,
)


def is_number(token: str) -> bool:
    """Return whether `token` is a number, with either decimal separator."""
    return bool(_NUMBER.fullmatch(token))


def is_decimal(token: str) -> bool:
    """Return whether `token` is a number with a decimal separator."""
    return ("." in token or "," in token) and is_number(token)


def is_text(token: str) -> bool:
    """Return whether `token` is neither a number nor missing."""
    return not is_number(token) and not is_missing(token)


def is_missing(token: str) -> bool:
    """Return whether `token` denotes a missing value, including TCGA's `[Not Available]` and GDC's `'--`."""
    return token.lower() in MISSING_TOKENS or bool(_CLINICAL_MISSING.fullmatch(token))


def is_missing_marker(token: str) -> bool:
    """Return whether `token` is -666, in any notation."""
    return bool(_MISSING_MARKER.fullmatch(token))


def is_missing_label(token: str) -> bool:
    """Return whether a sample's label is missing. `None` is a valid class, as in a treatment of none."""
    return (is_missing(token) and token.lower() != "none") or is_missing_marker(token)


def normalise_name(name: str) -> str:
    """Return `name` without differences of letter case or Unicode form. The micro sign becomes a Greek mu."""
    return unicodedata.normalize("NFKC", name).casefold()


def normalise_value(value: str) -> str:
    """Return a key that is equal for equivalent metadata values, such as DMSO and dmso, or 10 µM and 10.0uM."""
    key = " ".join(normalise_name(value).replace("\N{GREEK SMALL LETTER MU}", "u").split())
    key = f"{Decimal(key):f}" if _SCIENTIFIC.fullmatch(key) else _ATTACHED_UNIT.sub(r"\1 ", key)
    return strip_trailing_zeros(key)


def strip_trailing_zeros(value: str) -> str:
    """Return "10.0 um" as "10 um", and "0.50" as "0.5"."""
    return re.sub(r"^(-?\d+)(?:\.0*|(\.\d*[1-9])0*)(?=$|\s)", r"\1\2", value)
