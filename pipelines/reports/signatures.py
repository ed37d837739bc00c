"""The report of `signatures` and `expand`: activity, dose response, pathways and genes."""

import numpy as np
import pandas as pd

from pipelines.reports import page, signature_figures
from zoo.analysis.fdr import FDR
from zoo.analysis.outputs import SignatureFiles
from zoo.analysis.results import Analysis
from zoo.analysis.top_genes import find_top_genes
from zoo.perturbation.metadata import Role, WellMetadata

MAX_SIGNATURE_COUNT = 1000  # the CSV files have them all
MAX_HEAT_MAP_SIGNATURES, MAX_HEAT_MAP_SETS, MAX_HEAT_MAP_GENES = 28, 25, 15  # genes: measured, and again inferred
LISTED_SET_COUNT = 3  # per signature
LISTED_GENE_COUNT = 5  # per signature, direction and type

ACTIVITY_COLUMNS = {
    "active": "Active",
    "q_value": "q-value",
    "coordinated_change": "Coordinated change",
    "wells": "Wells",
    "agreement": "Agreement",
    "tas": "TAS",
    "strength": "Strength",
    "self_check": "Self-check",
    "noise": "Noise",
}
COMPOUND_COLUMNS = {
    "signatures": "Signatures",
    "active_signatures": "Active",
    "lowest_active_dose": "Lowest active dose",
    "trend": "Trend",
}
PATHWAY_COLUMNS = {
    "signature": "Signature",
    "gene_set": "Gene set",
    "score": "Score",
    "q_value": "q-value",
    "leading_genes": "Leading genes",
}


def render_signatures_report(analysis: Analysis, outputs: SignatureFiles) -> bytes:
    """Return the HTML page. Treatments that were tested and are inactive get no pathways or genes."""
    expansion, table = analysis.expansion, analysis.signatures
    is_inactive = analysis.find_inactive()
    keys = (-table["coordinated_change"], is_inactive) if analysis.is_tested else (-table["strength"], table["noise"])
    order = np.lexsort(keys)[:MAX_SIGNATURE_COUNT]
    rows, listed = table.iloc[order], order[~is_inactive[order]]
    changes = expansion.expand_chunk(listed) if len(listed) else np.empty((expansion.shape[0], 0), np.float32)
    compound_ids = _get_compound_ids(rows, analysis)

    # The heat maps show each dose series once, at its strongest dose.
    series = analysis.dose_response.points["series"].to_numpy()[listed] if analysis.dose_response else listed
    mapped = np.flatnonzero(~pd.Index(series).duplicated() & np.isfinite(changes).all(axis=0))[:MAX_HEAT_MAP_SIGNATURES]
    pathways = analysis.build_pathway_table(listed, changes, LISTED_SET_COUNT)
    pathways = pathways[~(pathways["q_value"] >= FDR)]
    gene_table, symbols = _build_gene_table(analysis, changes)
    unit = expansion.design_description.get("Changes", "the input's units")
    columns = [column for column in ACTIVITY_COLUMNS if column in rows and rows[column].notna().any()]
    if analysis.significance is None:  # other columns are the input's own metadata
        columns = ["strength", "self_check", "noise"]
    elif analysis.is_tested:
        columns.remove("strength")
    ids_by_name = dict(zip(rows.index, compound_ids, strict=True))
    pathway_keywords = [ids_by_name[row.signature] + row.leading_genes.split() for row in pathways.itertuples()]
    return page.render(
        "signatures.html",
        source=expansion.source.path.name,
        headline=analysis.format_headline(),
        summary=expansion.format_summary(),
        facts=expansion.design_description | {"Gene sets": analysis.gene_sets.description},
        files=[path.name for path in outputs.paths],
        signature_count=len(table),
        is_tested=analysis.is_tested,
        unit=unit,
        scatter=signature_figures.build_scatter(rows, analysis.significance if analysis.is_tested else None),
        activity_table=rows[columns].rename(columns=ACTIVITY_COLUMNS).reset_index(names="Signature"),
        compound_ids=compound_ids,
        **_build_dose_context(analysis),
        pathway_map=_build_pathway_map(analysis, listed[mapped], changes[:, mapped], unit),
        pathway_table=pathways[list(PATHWAY_COLUMNS)].rename(columns=PATHWAY_COLUMNS).dropna(axis=1, how="all"),
        pathway_keywords=pathway_keywords,
        gene_map=_build_gene_map(analysis, table.index[listed[mapped]], changes[:, mapped], unit),
        gene_table=gene_table.set_axis(table.index[listed]).reset_index(names="Signature"),
        gene_keywords=[ids + genes for ids, genes in zip(compound_ids, symbols, strict=False)],
        inactive_names=rows.index[len(listed) :].tolist(),
    )


def _get_compound_ids(rows: pd.DataFrame, analysis: Analysis) -> list[list[str]]:
    """Return each signature's ids and names of its treatment, as search terms."""
    columns = WellMetadata(analysis.expansion.source.path, rows.select_dtypes([object, "str"])).find_columns(
        Role.TREATMENT
    )
    return rows[columns].to_numpy().tolist()


def _build_dose_context(analysis: Analysis) -> dict[str, object]:
    """Return the dose curves and the table of compounds, most potent first. Both are empty without a dose series."""
    dose_response = analysis.dose_response
    if dose_response is None or not (dose_response.points.groupby("series")["dose"].nunique() > 1).any():
        return {"dose_figures": [], "compound_table": None}
    compounds = dose_response.compounds.assign(series=np.arange(len(dose_response.compounds)))
    compounds = compounds.dropna(subset="lowest_dose").sort_values(
        ["lowest_active_dose", "trend"], ascending=[True, False]
    )
    compounds = compounds[:MAX_SIGNATURE_COUNT]
    table = compounds[list(COMPOUND_COLUMNS)].rename(columns=COMPOUND_COLUMNS).assign(Unit=compounds["dose_unit"])
    id_columns = compounds.columns[: compounds.columns.get_loc("signatures")][:2]
    return {
        "dose_figures": signature_figures.build_dose_curves(compounds, dose_response),
        "compound_table": table.dropna(axis=1, how="all").reset_index(names="Compound"),
        "compound_keywords": compounds[id_columns].to_numpy().tolist(),
    }


def _build_pathway_map(
    analysis: Analysis, indices: np.ndarray, changes: np.ndarray, unit: str
) -> signature_figures.HeatMap | None:
    """Return the heat map of each signature's top gene sets, taken in turn until there are enough."""
    if not len(indices) or not len(analysis.gene_sets.names):
        return None
    pathways = analysis.build_pathway_table(indices, changes)
    pathways["column"] = np.repeat(np.arange(len(indices)), len(analysis.gene_sets.names))
    set_names = (
        pathways["gene_set"]
        .iloc[np.argsort(pathways.groupby("column").cumcount(), stable=True)]
        .unique()[:MAX_HEAT_MAP_SETS]
    )
    scores, q_values = (
        pathways.pivot(index="gene_set", columns="column", values=name).loc[set_names] for name in ("score", "q_value")
    )
    return signature_figures.build_heat_map(
        {"": scores}, analysis.signatures.index[indices], f"Score ({unit})", is_marked=(q_values < FDR).to_numpy()
    )


def _build_gene_map(
    analysis: Analysis, names: pd.Index, changes: np.ndarray, unit: str
) -> signature_figures.HeatMap | None:
    """Return the heat map of each signature's top measured and inferred genes, taken in turn until there are enough."""
    if not len(names):
        return None
    expansion, blocks = analysis.expansion, {}
    for title, mask in (("Measured", expansion.is_measured), ("Inferred", ~expansion.is_measured)):
        if mask.any():
            genes = np.flatnonzero(mask)[
                pd.unique(np.argsort(-np.abs(changes[mask]), axis=0).ravel())[:MAX_HEAT_MAP_GENES]
            ]
            blocks[title] = pd.DataFrame(changes[genes], expansion.symbols[genes])
    return signature_figures.build_heat_map(blocks, names, f"Change ({unit})")


def _build_gene_table(analysis: Analysis, changes: np.ndarray) -> tuple[pd.DataFrame, list[list[str]]]:
    """Return each signature's top genes with their values, and a longer list of their symbols for the search."""
    expansion, columns = analysis.expansion, {}
    symbols: list[list[str]] = [[] for _ in changes.T]
    for name, indices in find_top_genes(changes, expansion.is_measured).items():
        gene_lists = [genes[genes >= 0] for genes in indices]
        columns[name.capitalize().replace("_", ", ")] = [
            ", ".join(
                f"{expansion.symbols[gene]}\N{NO-BREAK SPACE}{values[gene]:+.2g}" for gene in genes[:LISTED_GENE_COUNT]
            )
            for genes, values in zip(gene_lists, changes.T, strict=True)
        ]
        for signature_symbols, genes in zip(symbols, gene_lists, strict=True):
            signature_symbols += expansion.symbols[genes].tolist()
    return pd.DataFrame(columns, dtype=object), symbols
