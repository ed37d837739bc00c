"""Fits the built-in reference with `genezoo reference`, from the collections in ../shared/data.

python -m benchmarks.reference zoo/models/reference/builtin
python -m benchmarks.reference DIRECTORY --exclude affymetrix fold2    without these collections, folds or studies
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.data.annotations import make_annotation_frame
from zoo.io.writing import write_matrix

DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
EXPRESSION_COLLECTIONS = ("tcga_rnaseq", "affymetrix", "studies")
INDEPENDENT_FOLD = 4  # of the treatments; never fitted on


def write_collection(name: str, excluded: Sequence[str], directory: Path) -> Path | None:
    """Write a collection as GCTX with a `study` column, or return None if all of it is excluded.

    `excluded` holds names of collections, folds and prefixes of studies.
    """
    archive = np.load(DATA_DIRECTORY / f"{name}.npz")
    if name == "treatments":
        samples = pd.read_csv(DATA_DIRECTORY / "treatments.tsv", sep="\t", index_col="signature")
        is_held_out = ("fold" + samples["fold"].astype(str)).isin([*excluded, f"fold{INDEPENDENT_FOLD}"])
        studies, is_selected = samples["study"], samples["may_ship"] & ~is_held_out
    else:  # a cancer's tumours and normal samples form one study
        studies = pd.Series(archive["groups"], archive["samples"]).str.removesuffix("_normal")
        is_selected = pd.Series(True, studies.index)
    is_selected &= ~studies.str.startswith(tuple(excluded))
    if name in excluded or not is_selected.any():
        return None
    values = archive["values"].astype(np.float32) if "values" in archive else archive["hundredths"] / np.float32(100)
    values, studies, path = values[:, is_selected.to_numpy()], studies[is_selected], directory / f"{name}.gctx"
    samples = make_annotation_frame(studies.index, [("study", studies.tolist())])
    write_matrix(path, [values], values.shape, make_annotation_frame(archive["entrez"].tolist()), samples)
    return path


def fit_reference(model_directory: Path, excluded: Sequence[str] = ()) -> None:
    command = [Path(sys.executable).with_name("genezoo"), "reference", "--studies", "field:study"]
    with tempfile.TemporaryDirectory() as directory:
        for name in (*EXPRESSION_COLLECTIONS, "treatments"):
            if path := write_collection(name, excluded, Path(directory)):
                command += [path] if name in EXPRESSION_COLLECTIONS else ["--signatures", path]
        subprocess.run([*map(str, command), "--model", model_directory], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--exclude", nargs="+", default=[], metavar="NAME")
    arguments = parser.parse_args()
    fit_reference(arguments.directory, arguments.exclude)
