"""The tests against left-out controls, on simulated plates and on real vehicle wells."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import zoo
from tests.plates import LANDMARKS, make_sample_metadata, simulate_plate, simulate_signatures
from zoo.analysis.fdr import adjust_p_values
from zoo.analysis.null_model import NullModel
from zoo.analysis.significance import compute_significance
from zoo.data.matrix import Matrix
from zoo.data.stores import MemoryStore
from zoo.io.sample_filter import SampleFilter
from zoo.perturbation.design import DesignOptions
from zoo.perturbation.plates import read_plates

GENE_COUNT = 150
EIGENVECTORS = np.linalg.qr(np.random.default_rng(0).standard_normal((GENE_COUNT, 30)))[0].astype(np.float32)
SET_WEIGHTS = np.random.default_rng(1).standard_normal((3, GENE_COUNT)).astype(np.float32)


def simulate_noise(count, rng):
    """Return count x genes with a strong part in ten of `EIGENVECTORS`."""
    return 0.2 * rng.standard_normal((count, GENE_COUNT)) + 0.5 * rng.standard_normal((count, 10)) @ EIGENVECTORS.T[:10]


def open_plates(table, values):
    matrix = Matrix(Path("plates"), MemoryStore((8 + values.T).astype(np.float32)), None, table.astype(str))
    return read_plates(matrix, np.arange(GENE_COUNT), DesignOptions(), SampleFilter())


def compute_null_p_values(replicate_count, plate_count, control_count, block_size, experiment_count=150):
    """Return activity and gene-set p-values of two inert treatments in each of many independent experiments."""
    rng = np.random.default_rng(replicate_count + plate_count)
    treatments = ["DMSO"] * control_count + ["a"] * replicate_count + ["b"] * replicate_count
    table = make_sample_metadata(cell=range(experiment_count), plate=range(plate_count), well=range(len(treatments)))
    table["plate"] += plate_count * table["cell"]
    table["treatment"] = np.array(treatments)[table["well"]]
    position_effects = simulate_noise(experiment_count * len(treatments), rng)
    values = simulate_noise(len(table), rng) + position_effects[table["cell"] * len(treatments) + table["well"]]
    if block_size:  # neighbouring wells share an effect, and blocks of them lie apart
        values += position_effects[(table["cell"] * len(treatments) + table["well"]) // block_size]
        table["well"] += 2 * (table["well"] // block_size)
    names = pd.RangeIndex(2 * experiment_count)
    with open_plates(table, values) as plates, compute_significance(plates, names, EIGENVECTORS, SET_WEIGHTS) as result:
        return result.activity["p_value"], result.read_gene_set_p_values(names.to_numpy()).ravel()


@pytest.mark.parametrize(
    "design", [(1, 1, 16, 0), (3, 1, 16, 0), (10, 1, 16, 0), (1, 3, 16, 0), (2, 2, 6, 0), (3, 1, 24, 3)], ids=str
)
def test_p_values_are_uniform_under_correlated_noise_and_position_effects(design):
    for p_values in compute_null_p_values(*design):
        assert stats.kstest(p_values, "uniform").statistic < 0.11
        assert 0.005 < np.mean(p_values < 0.05) < 0.085


@pytest.mark.parametrize(("has_positions", "expected_df"), [(True, 5), (False, 10)])
def test_null_sample_estimates_the_variance_of_the_contrast(has_positions, expected_df):
    table = make_sample_metadata(plate=[1, 2], well=range(8))
    table["treatment"] = np.where(table["well"] < 6, "DMSO", "a")
    with open_plates(
        table if has_positions else table.drop(columns="well"), simulate_noise(16, np.random.default_rng(0))
    ) as plates:
        model = NullModel(plates, EIGENVECTORS)
        sample = model.build_null_sample(model.get_layout(plates.design.replicates.groups[0]))
        controls = ((plates.read(np.arange(16)).reshape(2, 8, -1) - model.medians[:, None]) / model.scales[:, None])[
            :, :6
        ]
    controls = controls.clip(-3, 3)
    unit_variance = (
        controls.mean(axis=0).var(axis=0, ddof=1) if has_positions else controls.var(axis=1, ddof=1).mean(axis=0) / 2
    )
    np.testing.assert_allclose(sample.weights @ sample.contrasts**2, unit_variance * (1 / 2 + 1 / 6), rtol=1e-4)
    assert sample.degrees_of_freedom == pytest.approx(expected_df)


def test_coordinated_and_uncoordinated_effects_are_both_active():
    table = make_sample_metadata(treatment=["DMSO"] * 4 + ["coordinated", "random", "inert"], replicate=[1, 2, 3])
    rng = np.random.default_rng(0)
    wells = pd.DataFrame(rng.normal(8, 0.3, (len(table), 978)), table.index, LANDMARKS)
    effect = simulate_signatures(1, noise=0)[LANDMARKS].to_numpy()
    wells[table["treatment"] == "coordinated"] += 0.15 * effect / effect.std()
    wells[table["treatment"] == "random"] += rng.normal(0, 0.3, 978)
    result = zoo.signatures(wells, sample_info=table)
    assert result.table["active"].to_dict() == {"coordinated": True, "random": True, "inert": False}
    assert result.table.loc["inert", ["coordinated_change", "residual_change"]].tolist() == pytest.approx(
        [1, 1], abs=0.2
    )
    assert result.pathways.query("q_value < 0.05")["signature"].unique().tolist() == ["coordinated"]


@pytest.mark.parametrize(("control_count", "options"), [(4, {}), (8, {"controls": "plate"})])
def test_too_few_controls_leave_the_columns_empty(control_count, options, caplog):
    table = make_sample_metadata(treatment=["DMSO"] * control_count + ["a"] * 2)
    result = zoo.signatures(simulate_plate(table), sample_info=table, **options)
    assert result.table[["p_value", "q_value", "active"]].isna().all(axis=None)
    assert result.pathways["p_value"].isna().all()
    assert result.pathways["score"].notna().all()
    assert "5 control wells" in caplog.text


def test_lower_sequencing_depth_is_not_activity():
    table = make_sample_metadata(treatment=["DMSO"] * 4 + list("abcd"), replicate=[1, 2, 3])
    rng = np.random.default_rng(0)
    depths = np.where(table["treatment"] == "DMSO", 1, 0.4)
    counts = pd.DataFrame(rng.poisson(np.outer(depths, rng.lognormal(3, 2, 400))), table.index, LANDMARKS[:400])
    counts.iloc[-3:, :80] *= 2
    result = zoo.signatures(counts, sample_info=table)
    assert result.table["active"].tolist() == [False, False, False, True]
    reversed_result = zoo.signatures(counts[::-1], sample_info=table)
    np.testing.assert_allclose(reversed_result.table["p_value"][::-1], result.table["p_value"], rtol=1e-2)


def test_identical_controls_give_no_p_value():
    table = make_sample_metadata(treatment=["DMSO"] * 6 + ["a"] * 2)
    wells = simulate_plate(table)
    wells.iloc[:6] = wells.iloc[0]
    assert zoo.signatures(wells, sample_info=table).table["p_value"].isna().all()


def test_q_values_match_scipy_and_skip_nan():
    p_values = np.random.default_rng(0).random((3, 20)) ** 3
    q_values = adjust_p_values(np.insert(p_values, 4, np.nan, axis=1))
    np.testing.assert_allclose(np.delete(q_values, 4, axis=1), stats.false_discovery_control(p_values, axis=1))
    assert np.isnan(q_values[:, 4]).all()


def test_real_plates_show_known_biology_and_spare_relabelled_vehicles(real_data):
    plates = zoo.read_anndata(real_data / "formats" / "ljp005_mcf7_four_plates.gctx")
    positions = plates.obs["det_well"]
    is_relabelled = positions.isin(positions[plates.obs["pert_type"] == "ctl_vehicle"].unique()[::4])
    plates.obs.loc[is_relabelled, "pert_type"] = "trt_cp"
    plates.obs.loc[is_relabelled, "pert_id"] = positions[is_relabelled]
    result = zoo.signatures(plates)
    is_vehicle = result.obs["pert_iname"] == "DMSO"
    assert result.obs["active"][is_vehicle].sum() <= 1
    assert result.obs["active"][~is_vehicle].mean() > 0.55
    pathways = result.uns["pathways"]
    for compound, gene_set in [("CGP-60474", "E2F_TARGETS"), ("torin-2", "MTORC1_SIGNALING")]:
        doses = pathways[pathways["signature"].str.startswith(compound) & pathways["gene_set"].str.endswith(gene_set)]
        assert len(doses) == 6
        assert ((doses["score"] < 0) & (doses["q_value"] < 0.05)).sum() >= 4


@pytest.mark.parametrize(("failure", "outlier_count"), [("contaminated", 1), ("contaminated", 3), ("noisy", 1)])
def test_outlying_controls_give_the_p_values_of_a_plate_without_them(failure, outlier_count, caplog):
    table = make_sample_metadata(well=range(76))
    table["treatment"] = ["DMSO"] * 16 + [f"drug{index}" for index in range(60)]
    rng, effects = np.random.default_rng(0), simulate_signatures(13, noise=0)[LANDMARKS].to_numpy()
    effects = effects / effects.std(axis=1, keepdims=True)
    wells = pd.DataFrame(rng.normal(8, 0.3, (len(table), 978)), table.index, LANDMARKS)
    wells.iloc[-10:] += 0.15 * effects[:10]
    wells.iloc[:outlier_count] += 0.6 * effects[-outlier_count:] if failure == "contaminated" else rng.normal(0, 2, 978)
    expected = zoo.signatures(wells[outlier_count:], sample_info=table[outlier_count:])
    assert "outlier" not in caplog.text

    result = zoo.signatures(wells, sample_info=table)
    assert result.table["active"][-10:].all()
    np.testing.assert_allclose(np.log(result.table["p_value"]), np.log(expected.table["p_value"]), rtol=0.1, atol=0.3)
    actual_p_values, expected_p_values = (
        each.pathways.set_index(["signature", "gene_set"])["p_value"].sort_index() for each in (result, expected)
    )
    np.testing.assert_allclose(np.log(actual_p_values), np.log(expected_p_values), rtol=0.2, atol=0.3)
    assert f"({', '.join(table.index[:outlier_count])})" in caplog.text


def test_large_group_of_outlying_controls_stays_in_the_null(caplog):
    table = make_sample_metadata(well=range(60))
    table["treatment"] = ["DMSO"] * 40 + ["a"] * 20
    values = 0.2 * np.random.default_rng(0).standard_normal((len(table), GENE_COUNT))
    values[:11] += 2 * np.random.default_rng(1).standard_normal((11, GENE_COUNT))
    with open_plates(table, values) as plates:
        assert len(NullModel(plates, EIGENVECTORS).controls[0]) == 40
    assert "11 control wells" in caplog.text


def test_contaminated_vehicle_of_a_real_plate_is_excluded_and_no_other(real_data, caplog):
    plate = zoo.read_anndata(real_data / "formats" / "cpc006_a375.gct")
    expected = zoo.signatures(plate).obs
    assert "outlier" not in caplog.text
    vehicle = np.flatnonzero(plate.obs["pert_type"].str.lower() == "ctl_vehicle")[0]
    plate.X[vehicle] = plate[expected.query("wells == 1").nlargest(1, "coordinated_change")["well_ids"]].X[0]
    assert zoo.signatures(plate).obs["active"].sum() == pytest.approx(expected["active"].sum(), rel=0.05)
    assert f"({plate.obs_names[vehicle]})" in caplog.text
