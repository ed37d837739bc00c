"""Each query's top matches and reversals, by signature and by compound."""

import numpy as np
import pandas as pd

from zoo.analysis.connectivity.scoring import ConnectivityScores
from zoo.data.annotations import make_unique

DIRECTIONS = {"match": 1, "reversal": -1}
SUMMARY_QUANTILE = 2 / 3  # the Broad's, for summarising a compound across cell lines
# The columns of `genezoo signatures` that could be mistaken for the significance of a match.
ACTIVITY_COLUMN_NAMES = {"p_value": "activity_p_value", "q_value": "activity_q_value"}
MAX_COMPOUND_ROW_COUNT = 1_000_000  # the most that a spreadsheet opens


def select_top(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest positive values, largest first. NaN is never selected."""
    indices = np.flatnonzero(values > 0)
    if len(indices) > count:
        indices = np.sort(indices[np.argpartition(-values[indices], count)[:count]])
    return indices[np.argsort(-values[indices], kind="stable")]


def compute_percentiles(values: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """Return, for each of `selected`, the percentage of finite `values` of smaller magnitude, with its own sign."""
    magnitudes = np.sort(np.abs(values[np.isfinite(values)]))
    return np.sign(selected) * 100 * np.searchsorted(magnitudes, np.abs(selected)) / max(len(magnitudes), 1)


def build_match_table(
    scores: ConnectivityScores, query_names: pd.Index, metadata: pd.DataFrame, top: int
) -> pd.DataFrame:
    """Return a row for each query's `top` matches and `top` reversals, by normalised score, with their `metadata`."""
    parts = []
    for query_index, query_name in enumerate(query_names):
        normalised = scores.normalise(query_index)
        selections = [select_top(sign * normalised, top) for sign in DIRECTIONS.values()]
        indices, counts = np.concatenate(selections), [len(selection) for selection in selections]
        columns = {
            "query": query_name,
            "direction": np.repeat(list(DIRECTIONS), counts),
            "rank": np.concatenate([np.arange(count) + 1 for count in counts]),
            "signature": metadata.index[indices],
            "score": scores.values[query_index, indices],
            "normalised_score": normalised[indices],
            "percentile": compute_percentiles(normalised, normalised[indices]),
        }
        parts.append(pd.DataFrame(columns).set_axis(indices))
    table = pd.concat(parts)
    metadata = metadata.rename(columns=ACTIVITY_COLUMN_NAMES)
    annotations = metadata.iloc[table.index].set_axis(make_unique([*table, *metadata])[table.shape[1] :], axis=1)
    return pd.concat([table.reset_index(drop=True), annotations.reset_index(drop=True)], axis=1)


def build_compound_table(scores: ConnectivityScores, query_names: pd.Index, design: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each query and compound, from the strongest match to the strongest reversal.

    `design` has each library signature's `compound`, `pert_type`, `cell_line` and `dose`, and in `group` the code of
    its compound. A compound's score is the upper or the lower tertile of its signatures' normalised scores, whichever
    is of larger magnitude. That is robust to one outlier, and to doses or cell lines in which the compound is inactive.
    Where all rows would exceed MAX_COMPOUND_ROW_COUNT, each query keeps its compounds of largest magnitude.
    """
    codes, compounds = design["group"].to_numpy(), design.drop_duplicates("group")
    label_columns = ["compound", "pert_type"] if compounds["pert_type"].nunique() > 1 else ["compound"]
    groups = design.mask(design == "").groupby(codes)
    counts = {
        "signatures": groups.size(),
        "cell_lines": groups["cell_line"].nunique(),
        "doses": groups["dose"].nunique(),
    }
    starts = np.cumsum(np.bincount(codes)) - np.bincount(codes)
    parts = []
    for query_index, query_name in enumerate(query_names):
        normalised = scores.normalise(query_index)
        order = np.lexsort((normalised, codes))  # by compound, then ascending, with NaN last
        ascending, last_offsets = normalised[order], np.bincount(codes, np.isfinite(normalised)).clip(1) - 1
        lower, median, upper = (
            _interpolate(ascending, starts + quantile * last_offsets)
            for quantile in (1 - SUMMARY_QUANTILE, 0.5, SUMMARY_QUANTILE)
        )
        summary = np.where(upper >= -lower, upper, lower)
        selected = np.argsort(-np.abs(summary), kind="stable")[: MAX_COMPOUND_ROW_COUNT // len(query_names)]
        selected = selected[np.isfinite(summary[selected])]
        selected = selected[np.argsort(-summary[selected], kind="stable")]
        strongest = order[starts + np.where(summary >= 0, last_offsets, 0).astype(int)]
        columns = {
            "query": query_name,
            **{name: compounds[name].to_numpy()[selected] for name in label_columns},
            "normalised_score": summary[selected],
            "percentile": compute_percentiles(summary, summary[selected]),
            "median_normalised_score": median[selected],
            **{name: values.to_numpy()[selected] for name, values in counts.items()},
            "strongest_signature": design.index[strongest[selected]],
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _interpolate(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return `values` at fractional `positions`."""
    below, above = values[np.floor(positions).astype(int)], values[np.ceil(positions).astype(int)]
    return below + (above - below) * (positions % 1)
