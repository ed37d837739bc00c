"""Signatures from plates: the formulas, excluded wells and invalid values."""

import anndata
import numpy as np
import pandas as pd
import pytest

from tests.plates import compute_expected_consensus, compute_z_scores, make_sample_metadata, simulate_plate
from zoo import InputError, expand, signatures


@pytest.mark.parametrize("measure", ["z", "logfc"])
def test_signatures_follow_the_broad_formulas_within_each_plate(metadata, wells, measure):
    result = signatures(wells, sample_info=metadata, measure=measure)
    assert result.index.tolist() == ["a_1", "a_10", "b_1", "b_10"]
    compute_changes = compute_z_scores if measure == "z" else lambda wells, controls: wells - controls.median()
    changes = pd.concat(
        compute_changes(plate, plate[metadata["Drug"][plate.index] == "DMSO"])
        for _, plate in wells.groupby(metadata["Plate"])
    )
    replicates = changes[(metadata["Drug"] == "b") & (metadata["Dose (uM)"] == 10)]
    np.testing.assert_allclose(result.loc["b_10", wells.columns], compute_expected_consensus(replicates), atol=1e-4)
    correlations = replicates.T.corr("spearman").to_numpy()[np.triu_indices(4, 1)].clip(0)
    row = result.table.loc["b_10"]
    assert row[["wells", "plates"]].tolist() == [4, 2]
    assert row["agreement"] == pytest.approx(np.quantile(correlations, 0.75, method="hazen"), abs=1e-4)
    assert ("tas" in row) == (measure == "z")
    np.testing.assert_allclose(result, expand(result[wells.columns]), atol=1e-4)


def test_result_is_invariant_to_order_spelling_and_container(metadata, wells):
    expected = signatures(wells, sample_info=metadata)
    np.testing.assert_array_equal(signatures(metadata.join(wells)), expected)
    respelled = metadata.astype(str).rename(columns={"Drug": "COMPOUND", "Plate": "plate id"})
    respelled.iloc[1::2] = respelled.iloc[1::2].replace({"DMSO": "dmso", "10": "10.0", "a": "A", "p1": "P1"})
    order = np.random.default_rng(0).permutation(len(metadata))
    result = signatures(anndata.AnnData(wells.iloc[order], respelled.iloc[order])).to_df().rename(index=str.lower)
    np.testing.assert_allclose(result.loc[expected.index], expected, atol=1e-3)


def test_empty_control_wells_do_not_count_toward_the_minimum():
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(6))
    wells = simulate_plate(metadata)
    wells.iloc[:5] = np.nan
    with pytest.raises(InputError, match="1 control well"):
        signatures(wells, sample_info=metadata)


def test_gene_with_too_few_control_values_is_inferred():
    metadata = make_sample_metadata(treatment=["DMSO", "a"], replicate=range(6))
    wells = simulate_plate(metadata)
    wells.iloc[:5, 0] = np.nan
    gene = wells.columns[0]
    expected = signatures(wells.drop(columns=gene), sample_info=metadata).loc["a", gene]
    assert signatures(wells, sample_info=metadata).loc["a", gene] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("cause", ["empty", "qc_pass"])
def test_empty_and_failed_wells_are_excluded(metadata, wells, cause):
    excluded = ["well0", "well5"]  # a control and a treated well
    expected = signatures(wells.drop(excluded), sample_info=metadata)
    if cause == "empty":
        wells = wells.drop(excluded).reindex(wells.index)
    else:
        metadata = metadata.assign(qc_pass=np.where(metadata.index.isin(excluded), "0.0", "1"))
    result = signatures(wells, sample_info=metadata)
    assert result.table["wells"].tolist() == [3, 4, 4, 4]
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("corrupt_well", [lambda well: 0 * well, lambda well: well - 9, lambda well: 2**well])
def test_well_on_another_scale_is_rejected_by_name(metadata, wells, corrupt_well):
    wells = wells.copy()
    wells.loc["well5"] = corrupt_well(wells.loc["well5"])
    with pytest.raises(InputError, match="sample well5"):
        signatures(wells, sample_info=metadata)
    assert len(signatures(wells, sample_info=metadata, samples=metadata.index.drop("well5"))) == 4


@pytest.mark.parametrize(
    ("corrupt_values", "message"),
    [
        (lambda wells: wells - wells.median(), "genezoo expand"),
        (lambda wells: 2**wells, "unlogged"),
        (lambda wells: wells.mask(wells == wells.max(axis=None), 9999), "9999"),
        (lambda wells: wells * np.nan, "no values"),
    ],
)
def test_values_that_are_not_expression_are_rejected(metadata, wells, corrupt_values, message):
    with pytest.raises(InputError, match=message):
        signatures(corrupt_values(wells), sample_info=metadata)
