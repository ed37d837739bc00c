"""`zoo.query_library`."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from zoo.analysis.connectivity.scoring import Metric
from zoo.analysis.connectivity.search import check_search_outputs, search_library
from zoo.io.atomic import write_output_set
from zoo.io.layout_options import LayoutOptions
from zoo.io.sample_filter import SampleFilter, Where


class Connectivity(pd.DataFrame):
    """Scores, library signatures x queries, with their tables. A frame derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["matches", "compounds"]

    matches: pd.DataFrame  # each query's top matches and reversals, with their metadata
    compounds: pd.DataFrame | None  # a row for each query and compound; None if the library names no treatments


def query_library(
    query: Any,
    library: Any,
    output: str | Path | None = None,
    *,
    down: Any = None,
    metric: Metric = "whitened",
    top: int = 50,
    genes: Any = None,
    samples: str | Path | Iterable[str] | None = None,
    where: Where = (),
    sample_info: Any = None,
    layer: str | None = None,
    values: str | Sequence[str] | None = None,
    pivot: str | Sequence[str] | None = None,
) -> Connectivity:
    """Return each library signature's similarity to each query, from -1 (reverses it) to 1 (resembles it).

    `query` is signatures (a file, a Series or dictionary of changes by gene, or a DataFrame or AnnData of signatures x
    genes) or gene sets (a GMT file, a list of genes, or a dictionary of names to genes), whose down genes may be in
    `down`. `library` is signatures; a file is streamed.
    `samples`, `where` and `sample_info` apply to the library, and `layer`, `values` and `pivot` to the query. With
    `output`, the matrix and the tables are also written. The other arguments are the options of `genezoo query`.
    """
    sample_filter = SampleFilter(samples, where, sample_info)
    if output is not None:
        check_search_outputs(Path(output), [query, library, down, genes, *sample_filter.files])
    layout = LayoutOptions(layer, values, pivot)
    result = search_library(
        query, library, down=down, metric=metric, top=top, genes=genes, samples=sample_filter, layout=layout
    )
    if output is not None:
        with write_output_set(Path(output)) as files:
            result.write(Path(output), files)
    signature_names = result.library.matrix.samples_or_numbers.index
    scores = Connectivity(result.scores.T, signature_names.rename(None), result.queries.names.rename(None), copy=False)
    scores.matches, scores.compounds = result.matches, result.compounds
    return scores
