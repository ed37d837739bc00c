"""The scoring rule of the ICMLA 2008 microarray challenge.

A results table has one row for each study, method (the column "entrant") and resample, with the columns "auroc",
"genes" and "seconds". A method without rows for a study failed on it.
"""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy.stats import rankdata, wilcoxon

SIGNIFICANCE_LEVEL = 0.05  # Two-sided.
MIN_RESAMPLE_COUNT = 6  # Five differences of the same sign have p = 2 / 2**5, which is not significant.
TIE_DECIMALS = 9  # Values that differ only by the order of a floating-point sum must tie.


def compare_pair(results: pd.DataFrame, other_results: pd.DataFrame) -> tuple[float, str]:
    """Return the first method's points (0, .5 or 1) and the deciding criterion. The rows must be the same resamples.

    The method with the significantly higher AUROC wins, or else the method with significantly fewer genes.
    """
    if results.empty or other_results.empty:
        return float(not results.empty), "failure"
    for criterion, column, sign in (("auroc", "auroc", 1), ("sparsity", "genes", -1)):
        margins = sign * (results[column].to_numpy(float) - other_results[column].to_numpy(float)).round(TIE_DECIMALS)
        margins = margins[margins != 0]
        if len(margins) >= MIN_RESAMPLE_COUNT:
            is_better = rankdata(np.abs(margins)) @ np.sign(margins) > 0
            if wilcoxon(margins, alternative="greater" if is_better else "less").pvalue < SIGNIFICANCE_LEVEL / 2:
                return float(is_better), criterion
    return 0.5, "tie"


def compare_all_pairs(results: pd.DataFrame, studies: list[str], methods: list[str]) -> pd.DataFrame:
    """Return a row of points for each study and each ordered pair of `methods`."""
    rows = []
    for study in studies:
        study_results = results[results["study"] == study].sort_values("resample")
        by_method = {method: study_results[study_results["entrant"] == method] for method in methods}
        outcomes = {}
        for first, second in combinations(methods, 2):
            points, criterion = outcomes[first, second] = compare_pair(by_method[first], by_method[second])
            outcomes[second, first] = 0.0 if by_method[second].empty else 1 - points, criterion
        rows += [(study, *pair, *outcomes[pair]) for pair in permutations(methods, 2)]
    return pd.DataFrame(rows, columns=["study", "entrant", "rival", "points", "decided_by"])


def summarise_by_study(results: pd.DataFrame, pairwise: pd.DataFrame) -> pd.DataFrame:
    """Return the mean points, mean AUROC, median gene count and mean fit time of each method on each study."""
    keys = ["study", "entrant"]
    metrics = results.groupby(keys).agg({"auroc": "mean", "genes": "median", "seconds": "mean"})
    return pairwise.groupby(keys, sort=False).agg(score=("points", "mean")).join(metrics).reset_index()


def compute_ranking(study_summaries: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `summarise_by_study` averaged over studies, best method first."""
    table = study_summaries.drop(columns="study").groupby("entrant", sort=False).mean()
    table["failed"] = study_summaries["auroc"].isna().groupby(study_summaries["entrant"]).sum()
    table = table.reset_index()
    table.insert(0, "rank", table["score"].round(TIE_DECIMALS).rank(method="min", ascending=False).astype(int))
    return table.sort_values(["rank", "auroc"], ascending=[True, False], ignore_index=True)
