"""Which wells are controls, which are replicates, and when the design is ambiguous."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.plates import make_sample_metadata
from zoo import InputError
from zoo.perturbation.design import DesignOptions, PlateDesign
from zoo.perturbation.metadata import WellMetadata


def build_design(table, is_selected=None, **options):
    """Return {signature name: (its wells, their controls)}, with wells as sorted row numbers."""
    options = DesignOptions(**options)
    metadata = WellMetadata(Path("plate"), table.astype(str), options.ignore_fields)
    design = PlateDesign(metadata, options, np.ones(len(table), bool) if is_selected is None else np.array(is_selected))
    return {
        name: (
            wells.tolist(),
            [design.comparisons[index].controls.tolist() for index in design.comparison_indices[wells]],
        )
        for name, wells in zip(
            design.replicates.build_table(design.plates).index, design.replicates.groups, strict=True
        )
    }


def test_each_plate_has_its_own_controls(metadata):
    assert build_design(metadata)["a_10"] == ([6, 7, 18, 19], [[0, 1, 2, 3]] * 2 + [[12, 13, 14, 15]] * 2)


@pytest.mark.parametrize("vehicle", ["DMSO_2", "0.1% DMSO", "DMSO (0,1 %)", "Vehicle control"])
def test_vehicle_spellings(metadata, vehicle):
    assert build_design(metadata.replace("DMSO", vehicle)) == build_design(metadata)


@pytest.mark.parametrize("column", ["cell_line", "genotype"])
def test_cell_lines_and_times_have_their_own_controls(column):
    table = make_sample_metadata(**{column: ["x", "y"]}, time=[6, 24], treatment=["vehicle", "a"], replicate=[1, 2, 3])
    assert build_design(table)["a_y_24"] == ([21, 22, 23], [[18, 19, 20]] * 3)


def test_options_name_controls_replicates_and_plates(metadata):
    renamed = metadata.set_axis(["chip", "siRNA", "amount", "replicate"], axis=1).replace("DMSO", "scrambled")
    options = {"controls": "sirna=Scrambled", "by": "siRNA, AMOUNT", "plate_field": "chip"}
    assert build_design(renamed, **options, ignore_fields="amount") == build_design(metadata)
    assert build_design(renamed, **options, measure="logfc")["a_10"][1][0] == [2, 3]
    assert list(build_design(metadata, by="id")) == metadata.index[metadata["Drug"] != "DMSO"].tolist()


def test_selection_keeps_all_controls_unless_it_includes_some(metadata):
    assert build_design(metadata, metadata["Drug"] == "b")["b_1"] == build_design(metadata)["b_1"]
    assert build_design(metadata, metadata.index != "well0")["b_1"][1][0] == [1, 2, 3]


def test_plate_with_many_treatments_is_its_own_control(caplog):
    table = make_sample_metadata(treatment=range(50))
    assert build_design(table)["7"] == ([7], [list(range(50))])
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert build_design(table, controls="plate") == build_design(table)


def test_genotype_may_be_the_treatment():
    table = make_sample_metadata(genotype=["WT", "KO"], replicate=[1, 2, 3])
    assert build_design(table, controls="genotype=WT") == {"KO": ([3, 4, 5], [[0, 1, 2]] * 3)}


def test_controls_come_from_one_column():
    table = make_sample_metadata(drug=["DMSO", "a"], group=["control", "patient"])
    assert build_design(table, by="drug,group", measure="logfc") == {
        "a_control": ([2], [[0]]),
        "a_patient": ([3], [[1]]),
    }
    table = pd.DataFrame({"drug": ["", "b"], "group": ["control", "patient"]}, ["x", "y"])
    assert build_design(table, measure="logfc") == {"b": ([1], [[0]])}


def test_genetic_perturbations_take_vector_controls():
    table = make_sample_metadata(pert_id=["DMSO", "empty", "drug", "sh1"], det_well=[1, 2, 3])
    table["pert_type"] = np.repeat(["ctl_vehicle", "ctl_vector", "trt_cp", "trt_sh.cgs"], 3)
    assert {name: controls[0] for name, (_, controls) in build_design(table).items()} == {
        "drug": [0, 1, 2],
        "sh1": [3, 4, 5],
    }
    assert build_design(table[3:])["drug"][1][0] == [0, 1, 2]


@pytest.mark.parametrize(
    "columns",
    [
        {"pert_dose": ["-666", "9.98", "10.01", "10", "1"], "pert_idose": ["-666", "10 uM", "10 µM", "10 um", "-666"]},
        {"dose": ["", "10", "10.0", "10000", "1"], "dose_unit": ["", "uM", "\N{GREEK SMALL LETTER MU}M", "nM", "um"]},
        {"dose": ["", "0,5uM", "0.50 µM", "500 nM", "5 uM"]},
        {"time": ["", "24h", "24 hr", "24.0 hours", "6h"]},
        {"dose": ["", "-666", "-666.0", "", "1"]},
        {"cell": ["Caf\u00e9", "Cafe\u0301", "CAF\u00c9", "Caf\u00e9", "Caf\u00e9"], "time": [6, 6, 6, 6, 24]},
    ],
)
def test_equivalent_values_are_replicates(columns):
    table = pd.DataFrame({"pert_id": ["DMSO", *"aaaa"], **columns}, list("vwxyz"))
    assert [wells for wells, _ in build_design(table, measure="logfc").values()] == [[1, 2, 3], [4]]


@pytest.mark.parametrize(
    ("column", "fix"),
    [("Plate", {"plate_field": "unknown"}), ("Dose (uM)", {"by": "Drug,unknown", "ignore_fields": "unknown"})],
)
def test_unknown_column_that_splits_wells_is_rejected_until_an_option_names_it(metadata, column, fix):
    renamed = metadata.rename(columns={column: "unknown"})
    with pytest.raises(InputError, match=r"column unknown .*`plate_field=`.*`by=`.*`ignore_fields=`"):
        build_design(renamed)
    assert build_design(renamed, **fix) == build_design(metadata)


def test_unknown_column_that_splits_only_controls_is_rejected():
    table = make_sample_metadata(chemical=["a", "b"], solvent_control=[True, False], replicate=[1, 2, 3])
    assert build_design(table)["b"][1][0] == [0, 1, 2, 6, 7, 8]
    with pytest.raises(InputError, match="column incubator"):
        build_design(table.assign(incubator=table["chemical"]), by="chemical")


def test_unknown_dose_column_is_rejected_even_if_most_of_its_values_are_unique():
    table = pd.DataFrame({"drug": ["DMSO"] * 3 + ["a"] * 6, "amount": [0, 0, 0, 1, 2, 4, 8, 16, 32]}, list("rstuvwxyz"))
    with pytest.raises(InputError, match="column amount"):
        build_design(table)


def test_ids_positions_and_quality_figures_are_not_design(metadata):
    annotations = {
        "tube": [f"T{index}" for index in range(24)],
        "spot": [f"{row}{column}" for row in "ABC" for column in range(4)] * 2,
        "row": list("AB") * 12,
        "RIN": [9.8, 10, 10] * 8,
        "yield": np.random.default_rng(0).uniform(20, 60, 24).round(1),
        "notes": [""] * 23 + ["bubble"],
        "run_date": metadata["Plate"],
        "target": metadata["Drug"].replace({"DMSO": "", "a": "MEK", "b": "MEK"}),
    }
    assert build_design(metadata.assign(**annotations)) == build_design(metadata)


@pytest.mark.parametrize("column", ["serum_percent", "cell_count", "rna_source", "well_coating", "pool_id", "lane"])
def test_factor_that_is_named_like_an_annotation_is_rejected(column):
    with pytest.raises(InputError, match=f"column {column} "):
        build_design(make_sample_metadata(treatment=["DMSO", "a"], **{column: [1, 10]}, replicate=[1, 2, 3]))


def test_donor_is_rejected_even_if_some_have_only_controls():
    table = make_sample_metadata(treatment=["DMSO", "a"], patient=list("ABCDEF"))[:9]
    with pytest.raises(InputError, match="column patient "):
        build_design(table)


@pytest.mark.parametrize("flag", [{"type": ["control"] * 6 + ["sample"] * 3}, {"is_control": [1] * 6 + [0] * 3}])
def test_positive_controls_are_not_pooled_with_vehicles(flag):
    table = make_sample_metadata(treatment=["DMSO", "TSA", "a"], replicate=[1, 2, 3]).assign(**flag)
    with pytest.raises(InputError, match=r"column treatment .*`controls=`"):
        build_design(table)
    assert list(build_design(table, controls="treatment=DMSO")) == ["TSA", "a"]


def test_treatment_takes_the_controls_of_its_vehicle():
    table = make_sample_metadata(pert_id=["DMSO", "PBS", "a", "b"], replicate=[1, 2, 3])
    table["pert_type"], table["pert_vehicle"] = (
        np.repeat(["ctl_vehicle", "trt_cp"], 6),
        np.repeat(["", "", "PBS", "DMSO"], 3),
    )
    assert [controls[0] for _, controls in build_design(table).values()] == [[3, 4, 5], [0, 1, 2]]


def test_repeated_positions_show_that_there_are_several_plates(metadata):
    positions = [f"A{index % 12:02}" for index in range(24)]
    without_plates = metadata.drop(columns="Plate")
    assert build_design(without_plates.set_axis(metadata["Plate"] + "_" + positions)) == build_design(metadata)
    with pytest.raises(InputError, match="column well has A00 twice"):
        build_design(without_plates.assign(well=positions))


def test_treated_wells_without_matching_controls_get_a_warning(caplog):
    build_design(make_sample_metadata(time=[6, 24], treatment=["a", "DMSO"], replicate=[1, 2, 3])[:9])
    assert "time=24 are compared with controls that have time=6" in caplog.text


def test_time_course_may_have_controls_at_time_zero(caplog):
    table = make_sample_metadata(time=[0, 6, 24], replicate=[1, 2, 3]).assign(treatment=["DMSO"] * 3 + ["a"] * 6)
    assert [controls[0] for _, controls in build_design(table).values()] == [[0, 1, 2]] * 2
    assert "time=24, 6 are compared with controls that have time=0" in caplog.text


@pytest.mark.parametrize("column", ["tissue", "genotype"])
def test_controls_from_another_context_are_rejected_until_an_option_names_it(column):
    table = make_sample_metadata(treatment=["DMSO", "a", "b"], replicate=[1, 2, 3])
    table[column] = ["x"] * 6 + ["y"] * 3
    with pytest.raises(InputError, match=f"`by=` treatment,{column}.*`ignore_fields=` {column}"):
        build_design(table)
    assert list(build_design(table, by=f"treatment,{column}")) == ["a_x", "b_y"]
    assert list(build_design(table, ignore_fields=column)) == ["a", "b"]


@pytest.mark.parametrize(
    ("texts", "expected", "unit"),
    [
        (["100", "1,000", "10,000"], [100, 1000, 10000], ""),
        (["0,125", "1,000", "10,000"], [0.125, 1, 10], ""),
        (["100 nM", "1,000 nM", "1,000,000 nM"], [0.1, 1, 1000], "uM"),
        (["100 nmol/L", "1 µmol/L", "10 micromolar"], [0.1, 1, 10], "uM"),
        (["100 ng/ml", "1 µg/mL", "10 mg/L"], [100, 1000, 10000], "ng/ml"),
        (["-8", "\N{MINUS SIGN}7", "-6,5"], [-8, -7, -6.5], ""),
        (["-8 M", "-7 log M", "-6 log10(M)"], [0.01, 0.1, 1], "uM"),
    ],
)
def test_doses_are_parsed_to_one_unit(texts, expected, unit):
    doses, units = WellMetadata(Path("plate"), pd.DataFrame({"dose": texts}, list("xyz"))).parse_doses("dose")
    assert (doses.tolist(), set(units)) == (expected, {unit})


def test_distinct_reagents_keep_distinct_names():
    table = pd.DataFrame(
        {"pert_id": ["DMSO", "1.1", "1.10", "sh1", "sh2"], "pert_iname": ["DMSO", "", "", "MYC", "MYC"]}, list("vwxyz")
    )
    assert list(build_design(table, measure="logfc")) == ["1.1", "1.10", "MYC_sh1", "MYC_sh2"]


ANNOTATION_VALUES = st.one_of(
    st.lists(st.sampled_from(["", "x", "y", "1", "2.5", "DMSO"]), min_size=24, max_size=24),
    st.lists(st.floats(0, 100), min_size=24, max_size=24),
    st.builds(np.tile, st.permutations(list("abcdefghijkl")), st.just(2)),
    st.builds(np.repeat, st.lists(st.sampled_from("xyz"), min_size=12, max_size=12), st.just(2)),
)
ANNOTATION_NAMES = st.from_regex(r"[b-df-hj-np-tv-z]{5,8}", fullmatch=True) | st.sampled_from(
    ["lane", "donor", "sex", "notes", "sample_name", "lot", "n_reads", "moa", "well"]
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(ANNOTATION_NAMES, ANNOTATION_VALUES, min_size=1, max_size=3))
def test_annotation_columns_give_the_same_design_or_an_error_that_names_one(metadata, annotations):
    try:
        design = build_design(metadata.assign(**annotations))
    except InputError as error:
        assert any(f"column {name} " in str(error) for name in annotations)
        design = build_design(metadata.assign(**annotations), ignore_fields=list(annotations))
    assert design == build_design(metadata)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore_fields": "Drug"}, "no control well was found"),
        ({"controls": "Drug=water"}, "Drug=water.*DMSO, a, b"),
        ({"controls": "DMSO"}, "FIELD=VALUE"),
        ({"controls": {"Drug": "DMSO", "replicate": 1}}, "p1 has 2 control wells.*logfc"),
        ({"controls": {"Plate": "p1"}}, "p2: no control well"),
        ({"controls": "Drug=DMSO,a,b"}, "every selected well is a control"),
        ({"by": "colour"}, "'colour'"),
        ({"ignore_fields": "colour"}, "'colour'"),
        ({"measure": "t"}, "`measure=` is 't'"),
    ],
)
def test_invalid_design_is_rejected(metadata, options, message):
    with pytest.raises(InputError, match=message):
        build_design(metadata, **options)
