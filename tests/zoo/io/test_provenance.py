"""Results from different inputs never take the same file name."""

from tests.layouts import LANDMARKS


def test_rnk_names_differ_between_inputs_and_are_stable_on_rerun(genezoo, write_file, tmp_path):
    for name, effect in (("a", 1.5), ("b", 2.5), ("b", 3.5), ("a", 4.5)):
        rows = "".join(f"{gene},{effect - index / 8},0.5\n" for index, gene in enumerate(LANDMARKS["symbol"].iloc[:40]))
        source = write_file("gene,logFC,FDR\n" + rows, f"{name}/results.csv")
        genezoo("expand", source, tmp_path / "out.tsv", "--rnk", tmp_path / "ranked")
    changes = {
        path.name: dict(map(str.split, path.read_text().splitlines())) for path in (tmp_path / "ranked").iterdir()
    }
    assert {name: float(values["AARS1"]) for name, values in changes.items()} == {
        "results.rnk": 4.5,
        "b_results.rnk": 3.5,
    }
