"""Parsing of one column of identifiers, and tests of whether it names genes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from zoo.data.tokens import is_missing, is_missing_marker
from zoo.genes.l1000 import get_entrez_lookup, load_l1000_genes

# L1000's genes are a fifth of GENCODE's, so any column of human genes exceeds this, and no other column approaches it.
MIN_KNOWN_FRACTION = 0.05
MAX_SAMPLED_ID_COUNT = 2000  # a strided subsample of this size estimates that fraction well enough
MIN_SYMBOL_LENGTH = 3  # T, C3 and F11 are genes, but more often a flag or a well
MIN_ROW_NUMBER_COUNT = 4  # 1, 2 and 3 are Entrez ids, and 4 is not
# Two thirds of the small integers are L1000's Entrez ids. Integers are therefore taken for genes only if nearly all are
# such ids, if more are than a table of samples would have by chance, or if half are and they span orders of magnitude.
MIN_ENTREZ_COUNT, CERTAIN_ENTREZ_FRACTION, CERTAIN_ENTREZ_COUNT = 8, 0.95, 5000
MIN_ENTREZ_QUARTILE_RATIO = 5  # of the upper to the lower quartile; consecutive numbers have at most 3

PROBE_PATTERN = re.compile(r"\S+_at|ilmn_[0-9]+|a_[0-9]+_p[0-9]+")  # Affymetrix, Illumina and Agilent
_ENTREZ = re.compile(r"(?:x|(?:entrez|ncbigene|geneid):)?0*([1-9][0-9]*)(?:\.0)?")  # R puts an X before a number
_ENSEMBL = re.compile(r"(ens[a-z]{0,4}g[0-9]{11})(?:\.[0-9]+)?(?![0-9])", re.IGNORECASE)
_R_PROBE = re.compile(r"X[0-9]+_(?:[a-z]_)?at")
_EMBEDDED_PROBE = re.compile(r"(?<![^\W_])(?:[0-9]+_(?:[a-z]_)?at|ILMN_[0-9]+)(?![^\W_])")
_AFFIX = re.compile(r"^(?:gene-|(?:GRCh3[78]|hg19|hg38)_+)|-mRNA$")  # of NCBI, 10x's mixed genomes and nSolver
_SYMBOL_NUMBER_PAIRS = (
    re.compile(r"(?P<symbol>.+?)(?P<separator>[\W_]+)(?P<number>[0-9]+)[)\].]?"),
    re.compile(r"(?P<number>[0-9]+)(?P<separator>[\W_]+)(?P<symbol>[^\W_].*?)[)\]]?"),
)
_SEPARATORS = " \t|_:;,/.-~+=#@()[]"


class ParsedIds(NamedTuple):
    """The components of each id in a column, with "" where an id lacks one."""

    entrez: Sequence[str]  # a number that is paired with its symbol, and so is certainly an Entrez id
    number: Sequence[str]  # a bare number: an Entrez id, a row number or a platform's id
    ensembl: Sequence[str]
    word: Sequence[str]  # a symbol or a probe id, in its original letter case


@lru_cache(maxsize=64)
def parse_ids(ids: tuple[str, ...]) -> ParsedIds:
    """Split ids such as `TP53 (7157)`, `7157|TP53`, `ENSG00000141510.5_TP53` and TempO-Seq's probe `TP53_7287`."""
    parsed = {name: _parse_id(name) for name in dict.fromkeys(ids)}
    compound_words = {name: word for name, (*_, word) in parsed.items() if word and not word.isalnum()}
    for pattern in _SYMBOL_NUMBER_PAIRS:
        matches = {name: match for name, word in compound_words.items() if (match := pattern.fullmatch(word))}
        entrez_separator = _find_entrez_separator(matches.values())
        are_probes = pattern is _SYMBOL_NUMBER_PAIRS[0] and _are_numbered_probes(matches.values(), len(parsed))
        for name, match in matches.items():
            if match["separator"] == entrez_separator:
                parsed[name] = match["number"], "", parsed[name][2], _clean_word(match["symbol"])
            elif are_probes and match["separator"] == "_":
                parsed[name] = "", "", parsed[name][2], _clean_word(match["symbol"])
    return ParsedIds(*zip(*map(parsed.__getitem__, ids), strict=True)) if ids else ParsedIds((), (), (), ())


@lru_cache(maxsize=1 << 17)  # a job parses the same genes in many lists
def _parse_id(name: str) -> tuple[str, str, str, str]:
    """Return the fields of `ParsedIds` that one id shows without the rest of its column."""
    if name.isascii() and name.isalnum() and name[0] not in "0Xx" and "ENS" not in name.upper():  # the usual cases
        return ("", name, "", "") if name.isdecimal() else ("", "", "", _clean_word(name))
    name = _AFFIX.sub("", name.partition("///")[0].strip())  # GEO lists every gene that a probe may measure
    if len(fields := name.split(" // ")) > 1:  # Affymetrix: transcript // symbol // title // band // Entrez id
        return fields[-1] if fields[-1].isdecimal() else "", "", "", _clean_word(fields[1])
    if number := _ENTREZ.fullmatch(name.lower()):
        return "", number[1], "", ""
    ensembl = _ENSEMBL.search(name)
    rest = (name[: ensembl.start()] + name[ensembl.end() :]).strip(_SEPARATORS) if ensembl else name
    entrez, word = _parse_delimited_id(rest, bool(ensembl)) if "|" in rest or ":" in rest else ("", rest)
    if ensembl:
        return entrez, "", ensembl[1].lower(), "" if word.isdecimal() or word in ("at", "gene") else _clean_word(word)
    if "_" in word and (symbol := _EMBEDDED_PROBE.sub("", word).strip(_SEPARATORS)).lower() in get_entrez_lookup():
        word = symbol
    return entrez, "", "", word[1:] if _R_PROBE.fullmatch(word) else _clean_word(word)


def _parse_delimited_id(name: str, has_ensembl_id: bool) -> tuple[str, str]:
    """Return the Entrez id and symbol of `TP53|7157|protein_coding` or `201746_at:TP53`. A plain pair is not split."""
    parts, lookup = [part.strip() for part in re.split(r"[|:]+", name)], get_entrez_lookup()
    probes = [part for part in parts if PROBE_PATTERN.fullmatch(part.lower())]
    symbol = next((part for part in parts if part.lower() in lookup and part not in probes), "")
    if not symbol or not (probes or name.count("|") > 1 or has_ensembl_id):
        return "", name
    return lookup[symbol.lower()] if lookup[symbol.lower()] in parts else "", symbol


def _clean_word(word: str) -> str:
    return "" if is_missing_id(word) or word == "0" else word


def is_missing_id(name: str) -> bool:
    """Return whether `name` is one of the placeholders that annotations use for a row without a symbol."""
    return is_missing(name) or name.lower() in ("-", ".", "?", "unknown") or is_missing_marker(name)


def _find_entrez_separator(matches: Iterable[re.Match[str]]) -> str | None:
    """Return the separator between symbol and Entrez id in a column. NKX2-1 and TP53.1 are not such pairs."""
    votes = Counter[str]()
    for match in matches:
        if entrez_id := get_entrez_lookup().get(match["symbol"].lower()):
            votes[match["separator"]] += 1 if entrez_id == match["number"] else -1
        if match["separator"].strip() in ("|", "("):  # no symbol contains these, so they work for other species too
            votes[match["separator"]] += 2
    return next((separator for separator, count in votes.most_common(1) if count > 0), None)


def _are_numbered_probes(matches: Iterable[re.Match[str]], id_count: int) -> bool:
    """Return whether most ids are SYMBOL_number, for many symbols. Samples such as PC_1, PC_2 repeat a few."""
    symbols = [match["symbol"].lower() for match in matches if match["separator"] == "_"]
    if 2 * len(symbols) <= id_count:
        return False
    known_count = sum(len(symbol) >= MIN_SYMBOL_LENGTH and symbol in get_entrez_lookup() for symbol in set(symbols))
    return known_count > 1 and known_count >= 0.2 * len(symbols)


def count_known_genes(names: Iterable[str]) -> int:
    """Estimate how many distinct genes `names` identify, or return 0 if too few do. Bare numbers do not count."""
    names = tuple(names)
    stride = 1 + len(names) // MAX_SAMPLED_ID_COUNT
    ids, lookup = parse_ids(names[::stride]), get_entrez_lookup()
    words = (word.lower() if len(word) >= MIN_SYMBOL_LENGTH else "" for word in ids.word)
    known_words = [word if word in lookup or PROBE_PATTERN.fullmatch(word) else "" for word in words]
    count = len(set(coalesce([ids.ensembl, known_words])) - {""})
    return count * stride if count >= MIN_KNOWN_FRACTION * len(known_words) else 0


def count_genes(names: Iterable[str]) -> int:
    """Return `count_known_genes(names)`, or the number of bare numbers if they are the majority and are Entrez ids."""
    names = tuple(names)
    subsample = parse_ids(names[:: 1 + len(names) // MAX_SAMPLED_ID_COUNT]).number
    numbers = list(filter(None, parse_ids(names).number)) if any(subsample) else []
    return len(numbers) if 2 * len(numbers) > len(names) and are_entrez_ids(numbers) else count_known_genes(names)


def are_entrez_ids(numbers: Sequence[str]) -> bool:
    """Return whether integers are Entrez ids on their own evidence, with no other identifiers to confirm it."""
    distinct = set(filter(str.isdecimal, numbers))
    if len(distinct) < MIN_ENTREZ_COUNT or are_row_numbers(list(distinct)):
        return False
    known_count = _count_l1000_ids(distinct)
    lower, upper = np.quantile(list(map(float, distinct)), [0.25, 0.75])
    is_dispersed = upper > MIN_ENTREZ_QUARTILE_RATIO * lower and upper > 100 * len(distinct)
    min_count = 0.5 * len(numbers) if is_dispersed else CERTAIN_ENTREZ_FRACTION * len(numbers)
    return known_count >= min(min_count, CERTAIN_ENTREZ_COUNT)


def are_row_numbers(numbers: Sequence[str]) -> bool:
    """Return whether `numbers` are all the integers from 0 or 1 up to some maximum, in any order."""
    distinct = {int(number) for number in numbers if number}
    return len(numbers) >= MIN_ROW_NUMBER_COUNT and len(numbers) - 1 <= len(distinct) == max(distinct)


def are_filtered_row_numbers(names: Sequence[str]) -> bool:
    """Return whether integers are the row numbers of a table from which some rows were removed.

    Like those, they start low and stay under 100,000, the length of any annotation. Entrez ids of that range come from
    a list of well-known genes, nearly all of which L1000 has, whereas it has at most two thirds of arbitrary integers.
    """
    if len(names) < 20 or not all(map(str.isdecimal, names)):
        return False
    numbers = list(map(float, names))
    is_in_range = min(numbers) < 5000 and max(numbers) < 100_000
    return min(numbers) == 0 or (is_in_range and _count_l1000_ids(set(names)) < 0.8 * len(set(names)))


def _count_l1000_ids(numbers: set[str]) -> int:
    return int(load_l1000_genes().index.isin(numbers).sum())


def coalesce(columns: Iterable[Sequence[str]]) -> list[str]:
    """Return the first non-empty value in each row of `columns`."""
    result, *others = columns
    for column in filter(any, others):
        result = [value or fallback for value, fallback in zip(result, column, strict=True)]
    return list(result)
