"""Several studies, duplicates, counts and invalid values, through the commands. The data are simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.commands import get_latest_run
from tests.studies import simulate_counts, simulate_study, write_study
from zoo import AutoClassifier

TRAIN_OPTIONS = ("--model", "model", "--resamples", 6)


def test_studies_are_held_out_and_restricted_to_shared_genes(genezoo):
    (a, a_labels), (b, b_labels), (c, c_labels) = (simulate_study(laboratory=number) for number in (1, 2, 3))
    pd.DataFrame({"probe": a.columns.str.replace("g", "p"), "symbol": a.columns}).to_csv("genes.csv", index=False)
    Path("platform.txt").write_text("\n".join(a.columns.drop("g1")))
    other_studies = [
        write_study("b", 2 ** b.drop(columns="g0"), b_labels),
        write_study("c", c.rename(columns=lambda gene: f"p{gene[1:]}"), c_labels),
    ]
    options = [
        *(f"--study={','.join(paths)}" for paths in other_studies),
        "--genes=genes.csv",
        "--limit-to=platform.txt",
    ]
    output = genezoo("classify", "train", *write_study("a", a, a_labels), *options, *TRAIN_OPTIONS).output
    assert "298 genes, 120 samples from 3 studies" in output
    assert "confounded" not in output
    studies, scores = pd.read_csv("model/studies.csv", index_col="study"), pd.read_csv("model/out_of_fold.csv")
    aurocs = {name: roc_auc_score(rows["true class"], rows["ill"]) for name, rows in scores.groupby("study")}
    assert studies["auroc"].to_dict() == pytest.approx(aurocs, abs=1e-3)
    assert f"AUROC {studies['auroc'].mean():.3f}" in output
    assert (studies["balanced_accuracy"] > 0.85).all()
    assert not {"g0", "g1"} & set(pd.read_csv("model/panel.csv")["probe"])
    assert all(f"{name}: AUROC" in Path("model/roc.svg").read_text() for name in aurocs)
    assert len(get_latest_run("classify").inputs.dataset_inputs) == 8


def test_study_offsets_are_not_learned_as_signal(genezoo):
    sizes_by_study = enumerate([(35, 5), (5, 35), (0, 20)], 1)
    studies = [simulate_study(sizes, laboratory=number, effect=0) for number, sizes in sizes_by_study]
    values, labels = map(pd.concat, zip(*studies, strict=True))
    paths = write_study("all", values, labels.to_frame().assign(site=labels.index.str[:4]))
    output = genezoo("classify", "train", *paths, "--studies", f"{paths[1]}:site", *TRAIN_OPTIONS).output
    assert "over 2 held-out studies" in output
    description = get_latest_run("classify").data.tags["mlflow.note.content"]
    for text in (output, Path("model/report.html").read_text(), description):
        assert "study and class are confounded" in text
        assert "no signal beyond chance" in text
    assert pd.read_csv("model/out_of_fold.csv")["label"].isna().all()
    assert not list(Path("model").glob("calibration.*"))


@pytest.mark.usefixtures("placeholder_figures")
def test_duplicates_stay_on_one_side_of_every_split(genezoo):
    duplicated = [pd.concat([table, table.add_suffix("_copy", axis=0)]) for table in simulate_study(effect=0)]
    output = genezoo("classify", "train", *write_study("duplicated", *duplicated), *TRAIN_OPTIONS).output
    assert "lab0_0_0 = lab0_0_0_copy" in output
    assert "no signal beyond chance" in output


@pytest.mark.usefixtures("placeholder_figures")
def test_sequencing_depth_is_not_signal_in_training_or_in_a_tournament(genezoo):
    labels = pd.Series(["deep", "shallow"] * 40, name="label").add_prefix("s")
    counts = pd.DataFrame(simulate_counts(np.where(labels == "deep", 2.5, 1)), labels.index).add_prefix("g").astype(int)
    paths = write_study("counts", counts, labels)
    assert "no signal beyond chance" in genezoo("classify", "train", *paths, *TRAIN_OPTIONS).output
    genezoo("tournament", ",".join(paths), "--families", "blogreg,linear_svm", "--resamples", 6)
    assert pd.read_csv("tournament/standings.csv")["auroc"].max() < 0.68


@pytest.mark.usefixtures("placeholder_figures")
def test_one_varying_value_is_rejected_and_one_varying_gene_suffices(genezoo):
    values, labels = simulate_study()
    values[:] = 5
    values.iloc[3, 4] = 6
    output = genezoo("classify", "train", *write_study("flat", values, labels), *TRAIN_OPTIONS, fails=True).output
    assert "too few distinct samples" in output
    values["g4"] = simulate_study()[0]["g0"]
    genezoo("classify", "train", *write_study("flat", values, labels), *TRAIN_OPTIONS)
    assert pd.read_csv("model/panel.csv")["probe"].tolist() == ["g4"]


@pytest.mark.parametrize(
    ("location", "corrupt_values", "message"),
    [
        (("lab0_0_3", "g9"), lambda _: 1e30, "sample lab0_0_3 has 1e+30 for gene g9"),
        (("lab0_0_3", slice(None)), np.exp2, "the values of lab0_0_3 are unlogged"),
    ],
)
def test_invalid_values_are_rejected_with_their_location(genezoo, location, corrupt_values, message):
    values, labels = simulate_study()
    values.loc[location] = corrupt_values(values.loc[location])
    assert (
        message in genezoo("classify", "train", *write_study("bad", values, labels), *TRAIN_OPTIONS, fails=True).output
    )


@pytest.mark.usefixtures("placeholder_figures")
def test_tournament_across_studies_tests_on_the_other_studies(genezoo):
    values, labels = simulate_study(laboratory=3)
    studies = [write_study(f"s{number}", *simulate_study(laboratory=number)) for number in (1, 2)]
    studies.append(write_study("s3", 2**values, labels.map({"ill": "healthy", "healthy": "ill"})))
    genezoo("tournament", *map(",".join, studies), "--across", "--families", "auto,blogreg", "--resamples", 6)
    aurocs = pd.read_csv("tournament/studies.csv").groupby("study")["auroc"].mean()
    assert aurocs.tolist() == pytest.approx([0.5, 0.5, 0], abs=0.05)


@pytest.mark.parametrize(
    "command",
    [
        ["tournament", "a.csv,a_labels.csv", "--out"],
        ["classify", "predict", "saved", "a.csv", "calls.csv", "--labels", "a_labels.csv", "--report"],
    ],
)
def test_files_of_a_saved_model_are_not_overwritten(genezoo, command):
    def read_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    write_study("a", *simulate_study())
    AutoClassifier().fit(*simulate_study()).save("saved", {"report.html": b"the training report"})
    expected_files, result = read_files(), genezoo(*command, "saved", fails=True)
    assert result.exit_code == 1
    assert result.output.splitlines()[-1].startswith(f"Error: {Path('saved', 'report.html')} ")
    assert read_files() == expected_files
