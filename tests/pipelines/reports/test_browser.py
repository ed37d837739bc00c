"""Tests the reports in Chromium, as files and inside MLflow's frame."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

import zoo
from pipelines import tracking
from pipelines.inference.simulation import Simulation
from tests.commands import get_free_port, get_latest_run, is_listening, read_headerless_csv, start_process, wait_until
from tests.plates import make_sample_metadata, simulate_plate

LANDMARKS = [f"LM{number}" for number in range(40)]
MARKUP = "</script><b>x"
TARGETS = [MARKUP, *(f"T{number}" for number in range(259, 0, -1))]
PHONE = {"width": 390, "height": 844}
PAPER = {"width": 680, "height": 1000}  # A4 less its margins
REPORTS = ["tune/", "prediction/", "classifier/", "validation/", "tournament/", "plate.", "query."]
UI_TIMEOUT_MILLISECONDS = 90_000  # MLflow's page loads many megabytes of script


@pytest.fixture(scope="module")
def report_directory(genezoo, browser, tmp_path_factory):
    """One report of each kind. The last 30 genes are noise, and one sample is scrambled."""
    report_directory, rng = tmp_path_factory.mktemp("reports"), np.random.default_rng(0)
    Simulation(len(LANDMARKS), len(TARGETS), 240, 10, 30, seed=16).write(report_directory)
    training, test = (
        read_headerless_csv(report_directory / "training.csv"),
        read_headerless_csv(report_directory / "testData.csv"),
    )
    training[-30:] = rng.permuted(training[-30:], axis=1)
    test[:, 7] = rng.permutation(test[:, 7])
    make_long_name = "a_sample_with_a_name_far_longer_than_any_phone_is_wide_{}".format
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(report_directory)
        pd.DataFrame(training, LANDMARKS + TARGETS).rename(columns="s{}".format).to_csv("training.csv")
        pd.DataFrame(test, LANDMARKS).rename(columns=make_long_name).to_csv("test.csv")
        tune_options = ("--training", "training.csv", "--n-landmarks", len(LANDMARKS), "--families", "ols,ridge,knn")
        genezoo("tune", *tune_options, "--trials", 1, "--model", "tune")
        Path("prediction").mkdir()
        genezoo("predict", "tune", "test.csv", "out.csv", "--report", "prediction/report.html")

        study, classes = pd.read_csv("training.csv", index_col=0).iloc[:20, :48], np.arange(48) % 4
        (study + 3 * (np.arange(20)[:, None] // 5 == classes)).to_csv("study.csv")
        pd.DataFrame({"sample": study.columns, "label": map(make_long_name, classes)}).to_csv("labels.csv", index=False)
        genezoo("classify", "train", "study.csv", "labels.csv", "--model", "classifier", "--resamples", 6)
        validation = ("--labels", "labels.csv", "--report", "validation")
        genezoo("classify", "predict", "classifier", "study.csv", "calls.csv", *validation)
        entrants = ("--families", "shrunken_centroids", "--command", f"{make_long_name(0)[:30]}=false")
        genezoo("tournament", "study.csv,labels.csv", *entrants, "--resamples", 6)

        sheet = make_sample_metadata(treatment=["DMSO", make_long_name(1), make_long_name(2)], replicate=[1, 2, 3])
        sheet.to_csv("sheet.csv", index_label="well")
        zoo.write(simulate_plate(sheet), "plate.csv")
        genezoo("signatures", "plate.csv", "plate.gctx", "--sample-info", "sheet.csv")
        genezoo("query", "plate.gctx", "plate.gctx", "query.gctx")
    return report_directory


@pytest.fixture(scope="module")
def mlflow_ui(report_directory):
    """The address of `mlflow ui` on the tests' store, and the tune's run."""
    port, run = get_free_port(), get_latest_run("tune").info.run_id
    server = (
        "mlflow",
        "ui",
        "--backend-store-uri",
        tracking.store.get_tracking_uri(),
        "--host",
        "127.0.0.1",
        "--port",
        port,
    )
    with start_process(*server, "--workers", 1, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"):
        wait_until(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}", run


class Table:
    """Operates a long table through its controls."""

    def __init__(self, root):
        self.root = root

    def read_column(self, name):
        names = self.root.locator("th").all_text_contents()
        return self.root.locator(f"tbody td:nth-child({names.index(name) + 1})").all_text_contents()

    def click_button(self, name):
        self.root.get_by_role("button", name=re.compile(f"^{name}")).click()

    def search(self, text):
        self.root.get_by_role("searchbox").fill(text)
        return self.read_column("gene"), self.root.get_by_role("status").text_content()


def assert_table_is_interactive(table, genes):
    assert table.read_column("gene") == TARGETS[:25]
    table.click_button("Next")
    assert table.read_column("gene") == TARGETS[25:50]

    table.click_button("ScoreRaw")
    assert list(map(float, table.read_column("ScoreRaw"))) == pytest.approx(sorted(genes["score_raw"])[:25], abs=1e-4)
    table.click_button("ScoreRaw")
    assert float(table.read_column("ScoreRaw")[0]) == pytest.approx(genes["score_raw"].max(), abs=1e-4)
    table.root.get_by_label("Rows on a page").select_option(label="All rows")
    table.click_button("gene")
    assert table.read_column("gene") == [MARKUP, *TARGETS[:0:-1]]

    table.root.get_by_label("Filter by well inferred").select_option("no")
    assert set(table.read_column("gene")) == set(genes.index[~genes["well_inferred"]]) != set()
    table.root.get_by_label("Filter by well inferred").select_option("")
    table.root.get_by_label("Filter by correlation").fill(">0.3 <=0.7")
    assert set(table.read_column("gene")) == set(genes.index[genes["correlation"].round(4).between(0.3, 0.7, "right")])
    table.root.get_by_label("Filter by correlation").fill("")

    assert table.search("t25")[0] == ["T25", *(f"T25{digit}" for digit in range(10))]
    table.click_button("gene")
    assert table.search("t25")[0] == ["T25", *(f"T25{digit}" for digit in range(9, -1, -1))]
    table.click_button("gene")
    assert table.search("T2, t31 T200")[0] == ["T2", "T31", "T200"]
    assert table.search("lm7") == ([], "lm7 is a landmark: it is measured, not inferred.")
    assert table.search(genes["model"].iloc[0]) == ([], f"No gene here is called {genes['model'].iloc[0]}.")


def test_the_gene_table_works_in_a_file(page, report_directory):
    page.goto((report_directory / "tune/report.html").as_uri())
    assert_table_is_interactive(
        Table(page.locator("#genes")), pd.read_csv(report_directory / "tune/genes.csv", index_col=0)
    )


def test_the_printed_link_leads_to_an_interactive_gene_table(page, report_directory, mlflow_ui):
    address, run = mlflow_ui
    page.context.set_default_timeout(UI_TIMEOUT_MILLISECONDS)
    page.context.route(
        lambda url: url.startswith("http") and not url.startswith(address), lambda request: request.abort()
    )
    page.goto(f"{address}/#/experiments/0/runs{tracking.job.RUNS_PAGE_QUERY}")
    page.locator(f"a[href*='{run}']").first.click()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="report.html").click()
    table = Table(opened.value.frame_locator("iframe").locator("#genes"))
    expect(table.root.locator("tbody tr")).to_have_count(25, timeout=UI_TIMEOUT_MILLISECONDS)
    assert_table_is_interactive(table, pd.read_csv(report_directory / "tune/genes.csv", index_col=0))


def test_the_prediction_report_lists_the_outlier(page, report_directory):
    page.goto((report_directory / "prediction/report.html").as_uri())
    assert "1 of 30 samples" in page.get_by_label("Warnings").text_content()
    page.get_by_label("Filter by outlier").select_option("yes")
    assert [name.rpartition("_")[2] for name in Table(page.locator("#samples")).read_column("sample")] == ["7"]


def measure_smallest_figure_text(page):
    """Return the font size, in CSS pixels as displayed, of the smallest text in any figure."""
    sizes = []
    for url, width in page.locator("figure img").evaluate_all("all => all.map(image => [image.src, image.width])"):
        svg = base64.b64decode(url.partition(",")[2]).decode()
        view_width = float(re.search(r'viewBox="\S+ \S+ (\S+)', svg)[1])
        font_sizes = re.findall(r'font(?:-size)?(?:: ?|=")(?:\w+ )*?([\d.]+)(?:px|")', svg)
        sizes.append(min(map(float, font_sizes)) * width / view_width)
    return min(sizes)


@pytest.mark.parametrize("report", REPORTS)
def test_a_report_fits_a_phone_and_paper_with_legible_figures(page, report_directory, report):
    seven_points = 7 * 96 / 72
    page.set_viewport_size(PHONE)
    page.goto((report_directory / f"{report}report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert measure_smallest_figure_text(page) >= seven_points
    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    right_edges = page.locator("table, img").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    assert max(right_edges) <= PAPER["width"]
    assert measure_smallest_figure_text(page) >= seven_points


def test_a_printed_table_has_every_row_and_repeats_its_header(page, report_directory):
    page.goto((report_directory / "tune/report.html").as_uri())
    texts = [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    genes_by_page = {text: genes for text in texts if (genes := re.findall(r"^T\d+", text, re.MULTILINE))}
    assert sorted(gene for genes in genes_by_page.values() for gene in genes) == sorted(TARGETS[1:])
    assert len(genes_by_page) > 2
    for text in genes_by_page:
        assert re.search(r"^gene\s", text, re.MULTILINE)
    assert len(Table(page.locator("#genes")).read_column("gene")) == 25


def test_the_first_column_stays_in_view_on_a_phone(page, report_directory):
    page.set_viewport_size(PHONE)
    page.goto((report_directory / "prediction/report.html").as_uri())
    table = page.locator("#samples")
    expect(table.get_by_text("Scroll sideways")).to_be_visible()
    assert table.locator(".scroll").evaluate("element => (element.scrollLeft = 1e4, element.scrollLeft)") > 0
    box = table.locator("tbody td").first.bounding_box()
    assert 0 <= box["x"] < box["x"] + box["width"] < PHONE["width"] / 2
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(table.get_by_text("Scroll sideways")).to_be_hidden()


def test_a_long_report_links_to_its_sections_and_figures(page, report_directory):
    page.goto((report_directory / "tune/report.html").as_uri())
    links = page.get_by_role("navigation").get_by_role("link")
    assert links.all_text_contents() == page.locator("h2").all_text_contents()
    links.last.click()
    expect(page.locator("h2").last).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_role("link", name="leaderboard.svg").click()
    assert download.value.path().read_bytes() == (report_directory / "tune/leaderboard.svg").read_bytes()
