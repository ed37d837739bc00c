"""The report of a query of a signature library."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from pipelines.reports import page
from zoo.analysis.connectivity.search import SearchResult

MAX_TABLE_ROW_COUNT = 5000  # on the page; the CSV files have every row
MAX_FIGURE_COUNT, BAR_COUNT = 6, 8  # a figure for each of the first queries, with this many bars in each direction
MAX_METADATA_COLUMN_COUNT, MAX_METADATA_LENGTH = 8, 40
RESULT_COLUMN_COUNT = 7  # of the match table; the library's metadata follows them


def render_query_report(result: SearchResult, facts: Mapping[str, object]) -> bytes:
    """Return the page. `facts` are the labelled values that describe the job."""
    names, matches = result.queries.names, result.matches
    ranking, label_column = (matches, "signature") if result.compounds is None else (result.compounds, "compound")
    metadata = matches.iloc[:, RESULT_COLUMN_COUNT:].astype(str)
    metadata_columns = [
        name
        for name, values in metadata.items()
        if values.nunique() > 1 and values.str.len().max() <= MAX_METADATA_LENGTH
    ][:MAX_METADATA_COLUMN_COUNT]
    matches = matches[[*matches.columns[:RESULT_COLUMN_COUNT], *metadata_columns]]
    return page.render(
        "query.html",
        summary=result.format_summary(),
        facts=facts,
        metric=result.metric,
        query_count=len(names),
        charts=[
            _build_chart(name, ranking[ranking["query"] == name], label_column) for name in names[:MAX_FIGURE_COUNT]
        ],
        matches=_select_strongest(matches, "signature"),
        match_count=len(matches),
        compounds=None if result.compounds is None else _select_strongest(result.compounds, "compound"),
        compound_count=0 if result.compounds is None else len(result.compounds),
    )


def _select_strongest(table: pd.DataFrame, first_column: str) -> pd.DataFrame:
    """Return at most MAX_TABLE_ROW_COUNT rows, the strongest of each query, in their order in `table`."""
    ranks = table["normalised_score"].abs().groupby(table["query"]).rank(method="first", ascending=False)
    rows = table.loc[ranks.sort_values(kind="stable").index[:MAX_TABLE_ROW_COUNT].sort_values()]
    return rows[[first_column, *rows.columns.drop(first_column)]].rename(columns=lambda name: name.replace("_", " "))


def _build_chart(query_name: str, rows: pd.DataFrame, label_column: str) -> dict[str, Any]:
    """Return the bars of one query's strongest matches and reversals, as (label, normalised score), highest first."""
    labels = rows[label_column]
    if label_column == "compound" and "pert_type" in rows:
        labels = labels.where(rows["pert_type"].isin(["trt_cp", ""]), labels + " (" + rows["pert_type"] + ")")
    scores = rows["normalised_score"].set_axis(labels).sort_values(ascending=False)
    scores = pd.concat([scores[scores > 0].head(BAR_COUNT), scores[scores < 0].tail(BAR_COUNT)])
    return {"query": query_name, "bars": list(scores.items()), "limit": scores.abs().max()}
