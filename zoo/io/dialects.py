"""The role of each column name, according to the table of other tools' dialects in dialects.toml."""

import re
import tomllib
from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from zoo.genes.columns import normalise_column_name


class Role(IntEnum):
    """What a column holds. Of several quantities of one sample, the lowest is read."""

    UNKNOWN, VALUE, TPM, FPKM, CPM, NORMALISED, SIGNAL, COUNT = range(8)  # expression
    EFFECT, RATIO, SUMMARY = range(8, 11)  # a log fold change, a linear one, or a mean: read if there is no expression
    P_VALUE, ADJUSTED_P_VALUE, SIGNIFICANCE, DETECTION, STATISTIC, ABUNDANCE, DETAIL = range(11, 18)  # never read
    CONTRAST, SAMPLE_ID, DESIGN, COVARIATE, NOTE = range(18, 23)  # labels of the rows


class Column(NamedTuple):
    """A column name split into sample and quantity: `S1.AVG_Signal`, `log2FC_drug`, `TPM` (no sample) or `S1`."""

    name: str
    sample: str
    quantity: str = ""
    role: Role = Role.UNKNOWN


UNIT_ROLES = frozenset({Role.TPM, Role.FPKM, Role.CPM, Role.NORMALISED, Role.COUNT})
P_VALUE_ROLES = frozenset({Role.P_VALUE, Role.ADJUSTED_P_VALUE, Role.SIGNIFICANCE})
KEY_ROLES = frozenset({Role.CONTRAST, Role.SAMPLE_ID, Role.DESIGN})  # these name the samples of a long table
SAMPLE_ROLES = KEY_ROLES | {Role.COVARIATE}
MAX_QUANTITY_WORD_COUNT = 4
DIALECTS = tomllib.loads(Path(__file__).with_name("dialects.toml").read_text()).values()
DIRECTION_PATTERN = r"(?i)(up|down)(\b.*|_?regulated)|n\.?s\.?|stable|(not?|non|un)?[\W_]?(sig\w*nt|sig|changed?|de)?"

_WORD = re.compile(r"[^\W_]+")
_LOG_WORD = re.compile(r"[\s_.]*\(?(?<![^\W_])((?i:log[ _]?(base ?)?)\d*|ln)(?![^\W_])\)?")
_LAST_SEPARATOR = re.compile(r"(\s+\W\s+|[\s_.(\[]+|\W)$")
_NUMBERING = re.compile(r"(?<!log)(?<![0-9])[0-9]+(?!fc)", re.IGNORECASE)


def select_dialects(names: Collection[str]) -> list[dict[str, Any]]:
    """Return the dialects that apply to a table with the columns `names`."""
    keys = {"", *map(normalise_column_name, names)}
    dialects = [each for each in DIALECTS if re.search(each.get("pattern", ""), "\n".join(names))]
    return [each for each in dialects if not keys.isdisjoint(map(normalise_column_name, each.get("requires", [""])))]


def find_implicit_header(rows: list[list[str]]) -> list[str] | None:
    """Return the column names of a table without a header, if its first `rows` match a dialect that writes none."""
    dialects = [each for each in DIALECTS if len(each.get("header", ())) == len(rows[0])]
    text = "".join("\t".join(row) + "\n" for row in rows) if dialects else ""
    return next((each["header"] for each in dialects if re.match(each["first_rows"], text)), None)


def _collect_roles(names: Collection[str]) -> dict[str, Role]:
    entries = [(role, dialect.get(role.name.lower(), ())) for dialect in select_dialects(names) for role in Role]
    return {normalise_column_name(name): role for role, role_names in entries for name in role_names}


_COMMON_ROLES = _collect_roles([])


def get_role(name: str) -> Role:
    """Return the role of a complete name, in the dialects that apply to every table."""
    return _COMMON_ROLES.get(normalise_column_name(name), Role.UNKNOWN)


def mask_numbers(name: str) -> str:
    """Return `name` with every number replaced by 1, which is equal for the samples of one series."""
    return _NUMBERING.sub("1", name)


def parse_columns(names: Sequence[str]) -> list[Column]:
    """Return the sample, quantity and role of each name in a header."""
    patterns = {name: mask_numbers(name) for name in names}  # a wide header has few, so only those are looked up
    roles = _collect_roles(set(patterns.values()))
    known_patterns = {pattern for pattern in set(patterns.values()) if _parse_column(pattern, roles).role}
    return [_parse_column(n, roles) if patterns[n] in known_patterns else Column(n, n or " ") for n in names]


def _parse_column(name: str, roles: dict[str, Role]) -> Column:
    if role := roles.get(key := normalise_column_name(name)):
        return Column(name, name, "", role) if role > Role.DETAIL else Column(name, "", key, role)
    role = roles.get(key := normalise_column_name(re.sub(r"\.\d+$", "", name)))  # R and pandas number repeated names
    if role and role <= Role.DETECTION and role is not Role.SUMMARY:
        return Column(name, "", key, role)
    if (linear_name := _LOG_WORD.sub("", name).strip()) != name.strip() and linear_name:
        linear = _parse_column(linear_name, roles)
        if linear.role is Role.RATIO:  # as in "Fold change (log2)"
            return Column(name, linear.sample, "logfc", Role.EFFECT)
    words, matches = list(_WORD.finditer(name)), []
    for count in range(min(MAX_QUANTITY_WORD_COUNT, len(words) - 1), 0, -1):
        head, tail = _LAST_SEPARATOR.sub("", name[: words[-count].start()]), name[words[count].start() :]
        for sample, quantity_words in ((head, words[-count:]), (tail, words[:count])):
            if roles.get(key := "".join(word[0].lower() for word in quantity_words), Role.NOTE) <= Role.DETAIL:
                matches.append(Column(name, sample if "(" in sample else sample.rstrip(")"), key, roles[key]))
    # In `log2FC_total` and `logFC.B`, the last word names the contrast. In `log2FC_SE` it names the quantity.
    if matches and matches[0].role not in P_VALUE_ROLES and matches[0].quantity not in ("se", "sd"):
        matches.sort(key=lambda match: match.role is not Role.EFFECT)
    return matches[0] if matches else Column(name, name or " ")
