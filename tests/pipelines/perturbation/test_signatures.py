import base64
import json
import re
import shlex
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from mlflow.artifacts import list_artifacts

import zoo
from tests.commands import CHECKOUT, get_latest_run, run_command
from tests.plates import GENES, LANDMARKS, make_sample_metadata, simulate_plate, simulate_signatures
from zoo.io.reading import load_matrix

UNSAFE_NAME = "=<b>../up"
SIGNATURES_ARGS = ("signatures", "plate.csv", "out.gctx", "--sample-info", "sheet.csv")


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    """Write a plate with eight controls, three active drugs and an inert one, each at two doses."""
    monkeypatch.chdir(tmp_path)
    treatments = ["DMSO", "DMSO", "a/b", "A:B", UNSAFE_NAME, "inert"]
    sheet = make_sample_metadata(treatment=treatments, dose=[0.5, 5], replicate=[1, 2])
    sheet.to_csv("sheet.csv", index_label="well")
    zoo.write(simulate_plate(sheet[["treatment"]].replace("inert", "DMSO")), "plate.csv")
    zoo.write(simulate_signatures(2)[LANDMARKS], "changes.gct")
    Path("sets.gmt").write_text("\t".join(["=set", "na", *GENES["symbol"][:20]]))


def read_report(path):
    """Return the HTML, the text of each figure by name, and each table's columns and keywords by id."""
    page = Path(path).read_text()
    figures = {
        name: set(ElementTree.fromstring(base64.b64decode(svg)).itertext())
        for svg, name in re.findall(r'src="[^"]*base64,([^"]+).*?download="(\w+)', page, re.DOTALL)
    }
    tables = {}
    for name, text in re.findall(r'class="long-table" id="(\w+)".*?application/json">(.*?)</script>', page, re.DOTALL):
        content = json.loads(text)
        tables[name] = {column["name"]: column["values"] for column in content["columns"]} | content
    return page, figures, tables


def test_plate_gives_matrix_tables_and_ranked_lists(genezoo):
    assert (
        "Controls: 8 wells with treatment=DMSO"
        in genezoo(*SIGNATURES_ARGS, "--rnk", "ranked", "--gene-sets", "sets.gmt").output
    )
    matrix, table = load_matrix("out.gctx"), pd.read_csv("out.signatures.csv")
    is_measured = (matrix.genes["pr_is_lm"] == "1").to_numpy()
    assert (matrix.shape, is_measured.sum()) == ((12328, 8), 120)
    np.testing.assert_allclose(
        matrix.samples[["self_check", "q_value"]].astype(float), table[["self_check", "q_value"]], rtol=1e-5
    )
    assert table["signature"][::2].tolist() == ["a/b_0.5", "A:B_0.5", f"'{UNSAFE_NAME}_0.5", "inert_0.5"]
    assert table["active"].tolist() == [True] * 6 + [False] * 2
    assert pd.read_csv("out.compounds.csv")["lowest_active_dose"].fillna(0).tolist() == [0.5, 0.5, 0.5, 0]
    pathways = pd.read_csv("out.pathways.csv")
    assert pathways[["signature", "gene_set"]].to_numpy().tolist() == [[name, "'=set"] for name in table["signature"]]
    assert pathways["p_value"].between(0, 1).all()

    assert {path.name for path in Path("ranked").glob("*_5*")} == {
        "A_B_5.1.rnk",
        "_b_.._up_5.rnk",
        "a_b_5.rnk",
        "inert_5.rnk",
    }
    ranked = pd.read_csv("ranked/A_B_5.1.rnk", sep="\t", header=None, index_col=0, keep_default_na=False)[1]
    assert ranked.is_monotonic_decreasing
    assert ranked.index.is_unique
    scores, changes = ranked[matrix.genes["pr_gene_symbol"]].to_numpy(), matrix.read()[:, 3]
    np.testing.assert_allclose(scores[is_measured], changes[is_measured], rtol=1e-6)
    assert np.corrcoef(scores[~is_measured], changes[~is_measured])[0, 1] > 0.999


def test_report_shows_activity_doses_pathways_and_genes(genezoo):
    genezoo(*SIGNATURES_ARGS)
    page, figures, tables = read_report("out.report.html")
    assert "<b>" not in page
    assert "6 of 8 treatments are active" in page
    assert list(figures) == ["activity", "dose_response_1", "pathways", "top_genes"]
    assert "left-out control" in figures["activity"]
    assert {UNSAFE_NAME, "inert"} <= figures["dose_response_1"]
    assert {"Measured", "Inferred"} <= figures["top_genes"]
    assert tables["signatures"]["Active"] == ["yes"] * 6 + ["no"] * 2
    genes = tables["genes"]
    assert len(genes["Signature"]) == 6
    changes = zoo.read("out.gctx").loc[genes["Signature"][0], LANDMARKS[:120]]
    symbol = GENES["current_symbol"][changes.idxmax()]
    assert genes["Up, measured"][0].split(",")[0].split() == [symbol, f"{changes.max():+.2g}"]
    assert {symbol, genes["Signature"][0].rpartition("_")[0]} <= set(genes["keywords"][0])


@pytest.mark.parametrize(
    ("where", "figure_names"), [("treatment=inert", ["activity", "dose_response_1"]), ("replicate=1", None)]
)
def test_report_without_active_or_tested_treatments(genezoo, where, figure_names):
    genezoo(*SIGNATURES_ARGS, "--where", where)
    assert list(read_report("out.report.html")[1]) == (
        figure_names or ["strength", "dose_response_1", "pathways", "top_genes"]
    )


def test_text_output_has_flags_intervals_and_pathways_beside_it(genezoo):
    genezoo(*SIGNATURES_ARGS[:2], "out.tsv.gz", *SIGNATURES_ARGS[3:], "--where", "treatment=inert")
    genezoo("expand", "changes.gct", "out.tsv.gz", "--intervals")
    lower, expected, upper = (zoo.read(f"out{part}.tsv.gz") for part in (".lower", "", ".upper"))
    is_inferred = ~pd.read_csv("out.genes.csv")["measured"].to_numpy()
    assert (((lower < expected) & (expected < upper)).to_numpy() == is_inferred).all()
    assert pd.read_csv("out.pathways.csv")[["score", "p_value"]].count().tolist() == [100, 0]
    assert not Path("out.compounds.csv").exists()


def test_denoise_changes_values_but_no_p_value(genezoo):
    genezoo(*SIGNATURES_ARGS, "--denoise")
    raw = zoo.signatures("plate.csv", sample_info="sheet.csv")
    denoised = zoo.signatures("plate.csv", sample_info="sheet.csv", denoise=True)
    np.testing.assert_allclose(zoo.read("out.gctx"), denoised, atol=1e-5)
    assert not np.allclose(denoised[LANDMARKS[:120]], raw[LANDMARKS[:120]], atol=0.01)
    assert denoised.table["p_value"].equals(raw.table["p_value"])


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, encoding="utf-8-sig", lineterminator="\r\n", quoting=1),
        lambda table, path: table.to_csv(path, sep=";", decimal=","),
        lambda table, path: path.write_text(f"Experiment 7\n\n{table.to_csv(sep='\t')}\t\t\t\n"),
        lambda table, path: table.to_excel(path, engine="openpyxl"),
    ],
    ids=["windows", "decimal_comma", "title", "workbook"],
)
def test_plate_and_sheet_as_spreadsheets_save_them(save, request):
    Path("sheet.csv").write_text(Path("sheet.csv").read_text().replace(UNSAFE_NAME, "Café"))  # not a formula
    expected = zoo.signatures("plate.csv", sample_info="sheet.csv")
    paths = [Path(f"{name}.{'xlsx' if 'workbook' in request.node.name else 'txt'}") for name in ("plate", "sheet")]
    for path in paths:
        save(pd.read_csv(path.with_suffix(".csv"), index_col=0), path)
    result = zoo.signatures(paths[0], sample_info=paths[1])
    pd.testing.assert_frame_equal(result.table.astype({"dose": float}), expected.table.astype({"dose": float}))
    pd.testing.assert_frame_equal(result.compounds, expected.compounds)


def test_invalid_input_keeps_the_old_output_and_no_input_is_overwritten(genezoo, tmp_path):
    genezoo("expand", "changes.gct", "out.gctx")
    Path("sets.gmt").rename("new.pathways.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "genezoo signatures" in genezoo("expand", "plate.csv", "out.gctx", fails=True).output
    assert "genezoo expand" in genezoo("signatures", "changes.gct", "out.gctx", fails=True).output
    conflict = genezoo("expand", "changes.gct", "new.gct", "--gene-sets", "new.pathways.csv", fails=True)
    assert "both an input and the output" in conflict.output
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_tracked_job_logs_its_results(genezoo, session_store):
    genezoo(*SIGNATURES_ARGS, "--track")
    run = get_latest_run("signatures")
    assert run.data.metrics["self_check"] == pytest.approx(pd.read_csv("out.signatures.csv")["self_check"].median())
    assert (run.data.metrics["active_signatures"], run.data.metrics["active_compounds"]) == (6, 3)
    artifacts = {artifact.path for artifact in list_artifacts(run_id=run.info.run_id)}
    assert {"report.html", "signatures.csv", "pathways.csv", "compounds.csv"} <= artifacts


def test_job_imports_no_slow_library():
    call = f"main({SIGNATURES_ARGS}, standalone_mode=False)"
    script = f"import sys; from pipelines.cli import main; {call}; print(*sys.modules)"
    modules = set(run_command(sys.executable, "-c", script).stdout.split())
    assert not {"mlflow", "matplotlib", "sklearn", "scipy.stats"} & modules


def test_manual_examples_run(genezoo):
    sheet = make_sample_metadata(pert_id=["DMSO", "a"], det_well=range(6))
    sheet["pert_type"] = sheet["pert_id"].map({"DMSO": "ctl_vehicle", "a": "trt_cp"})
    zoo.write(AnnData(simulate_plate(sheet), sheet), "plate.gct")
    page, namespace = (CHECKOUT / "docs" / "signatures.md").read_text().partition("## Other models")[0], {}
    for line in re.findall(r"^genezoo (.*)", page, re.MULTILINE):
        genezoo(*shlex.split(line))
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    assert namespace["result"].shape == (1, 12328)


@pytest.mark.parametrize(
    ("case", "files", "expected"),
    [
        ("lincs2020-qc-pass", ("plate.tsv", "instinfo.txt"), [1, 1]),
        ("sheet-sample-plate", ("plate.tsv", "sheet.txt"), [1, 1]),
        ("counts-depth-read-as-change", ("counts.tsv", "sheet.csv"), [0, 0]),
        ("temposeq-probe-ids", ("plate.tsv", "sheet.csv"), [1, -1]),
    ],
)
def test_layouts_from_the_field(genezoo, real_data, case, files, expected):
    plate, sheet = (real_data.parent / "cases" / case / name for name in files)
    genezoo("signatures", plate, "out.gctx", "--sample-info", sheet, "--measure", "logfc")
    result = zoo.signatures(plate, sample_info=sheet, measure="logfc")
    np.testing.assert_allclose(zoo.read("out.gctx"), result, atol=1e-5)
    np.testing.assert_allclose(
        result.set_axis(result.genes["symbol"], axis=1)[["AARS1", "ABCF1"]], [expected] * len(result), atol=0.01
    )


def test_mek_inhibitors_lower_their_known_targets(real_data):
    changes = zoo.signatures(real_data / "formats" / "test_l1000.gct", by="pert_iname").rename(columns=GENES["symbol"])
    inhibitors = ["trametinib", "PD-0325901", "PD-184352", "AZD-8330"]
    assert (changes.loc[inhibitors, ["SPRY2", "SPRY4", "ETV4", "ETV5", "DUSP5"]] < -1).all(axis=None)


def test_level_5_signature_with_probe_ids_needs_no_option(real_data):
    result = zoo.expand(real_data / "formats" / "trichostatin_level5.gct")
    assert result.genes["measured"].sum() == 978
    assert result.self_check.iloc[0] > 0.3
