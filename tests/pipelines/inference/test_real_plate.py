import numpy as np
import pytest

from zoo.data.annotations import make_annotation_frame
from zoo.io.reading import load_matrix
from zoo.io.writing import write_matrix


@pytest.mark.usefixtures("session_store", "placeholder_figures")
def test_prediction_of_real_plate_is_independent_of_row_order(genezoo, real_data, tmp_path):
    study = np.load(real_data / "tcga_rnaseq.npz")
    values = study["hundredths"][:1300, ::8] / 100
    names = make_annotation_frame(study["entrez"][:1300].astype(str)), make_annotation_frame(study["samples"][::8])
    write_matrix(tmp_path / "tcga.tsv", [values], values.shape, *names)
    plate = load_matrix(real_data / "formats" / "test_l1000.gct")
    order = np.random.default_rng(0).permutation(978)
    write_matrix(tmp_path / "shuffled.gct", [plate.read(order)], plate.shape, plate.genes.iloc[order], plate.samples)
    for source, name in ((plate.path, "a.gctx"), (tmp_path / "shuffled.gct", "b.gctx")):
        output = genezoo("run", tmp_path / "tcga.tsv", source, tmp_path / name, "--families", "ridge,kernel").output
        assert "Another platform" in output
    first, second = (load_matrix(tmp_path / name) for name in ("a.gctx", "b.gctx"))
    assert first.shape == (1300 - 977, 377)
    assert first.samples.drop(columns="self_check").equals(plate.samples)
    np.testing.assert_array_equal(first.read(), second.read())
