import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest

from zoo.data.annotations import make_annotation_frame
from zoo.errors import InputError
from zoo.io import hdf5, sample_filter
from zoo.io.reading import load_matrix
from zoo.io.sample_filter import SampleFilter, match_values
from zoo.io.writing import write_matrix

VALUES = np.arange(18, dtype=np.float32).reshape(3, 6) + 0.5
IDS = [f"P-{i}" for i in range(6)]
SAMPLES = make_annotation_frame(
    IDS, [("dose", ["1", "10.0", "10", "", "1", "10"]), ("drug", ["a", "2,4-D", "b", "b", "a", "c"])]
)
INFO = "cell_id\tinst_id\tpert_time\nPC3\tother\t6\n" + "".join(
    f"{'MCF7' if i % 2 else 'A375'}\tP-{i}\t{-666 if i == 5 else 24}\n" for i in reversed(range(6))
)


@pytest.fixture(params=["gctx", "gct"])
def plate(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_matrix(
        path := f"plate.{request.param}", [VALUES], VALUES.shape, make_annotation_frame(["TP53", "MYC", "FOS"]), SAMPLES
    )
    (tmp_path / "info.txt").write_text(INFO)
    (tmp_path / "mangled.txt").write_text(INFO.replace("P-", "P."))
    (tmp_path / "headings.txt").write_text("\tDesign\t\n" + INFO)
    (tmp_path / "twice.txt").write_text(INFO + "PC3\tP-1\t6\n")
    (tmp_path / "ids.grp").write_text("# wells\ninst_id\nP-4\np-1\nP-4\n")
    return path


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"ids": ["P-5", "P-0"]}, [5, 0]),
        ({"ids": "ids.grp"}, [4, 1]),
        ({"ids": "info.txt"}, [5, 4, 3, 2, 1, 0]),
        ({"where": ["Dose=10"]}, [1, 2, 5]),
        ({"where": ["dose=1.00E+01"]}, [1, 2, 5]),
        ({"where": ["cell_id=MCF7"], "sample_info": "headings.txt"}, [1, 3, 5]),
        ({"where": ["drug=2,4-D"]}, [1]),
        ({"where": ["drug=A, b", "dose=1,10"]}, [0, 2, 4]),
        ({"where": {"dose": 10, "drug": ["b", "c"]}}, [2, 5]),
        ({"where": ["cell_id=mcf7", "dose=10"], "sample_info": "info.txt"}, [1, 5]),
        ({"where": ["cell_id=MCF7"], "sample_info": "mangled.txt", "ids": "ids.grp"}, [1]),
        ({"where": {"arm": "x"}, "sample_info": pd.DataFrame({"arm": ["x", "y"]}, index=["P-3", "P-2"])}, [3]),
    ],
)
def test_samples_are_selected_with_their_metadata(plate, options, columns):
    matrix = load_matrix(plate, samples=SampleFilter(**options))
    np.testing.assert_array_equal(matrix.read(), VALUES[:, columns])
    assert matrix.samples[["dose", "drug"]].equals(SAMPLES.iloc[columns])


def test_long_sheet_is_joined_in_chunks(plate, monkeypatch):
    monkeypatch.setattr(sample_filter, "SHEET_CHUNK_ROW_COUNT", 1)
    samples = load_matrix(plate, samples=SampleFilter(sample_info="info.txt")).samples
    assert samples["cell_id"].tolist() == ["A375", "MCF7"] * 3
    assert samples["pert_time"].tolist() == ["24"] * 5 + [""]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ids": ["Q1"]}, "none of the requested samples .* look like P-0"),
        ({"where": ["dose"]}, "takes FIELD=VALUE"),
        ({"where": ["cell=A375"], "sample_info": "info.txt"}, "no field 'cell'. The fields are: dose, drug, cell_id"),
        ({"where": ["drug=z"]}, "has drug = z. Its values are: 2,4-D, a, b, c"),
        ({"where": ["cell_id=PC3"], "sample_info": "info.txt"}, "Its values are: A375, MCF7"),
        ({"sample_info": pd.DataFrame({"id": ["Q1"], "arm": ["x"]})}, "names none of the samples"),
        ({"sample_info": "twice.txt"}, "differing rows for P-1"),
    ],
)
def test_unsatisfiable_filter_is_rejected(plate, options, message):
    with pytest.raises(InputError, match=message):
        load_matrix(plate, samples=SampleFilter(**options))


def test_absent_id_is_reported(plate, caplog):
    assert load_matrix(plate, samples=SampleFilter(["P-1", "Q"])).shape == (3, 1)
    assert "lacks 1 of the requested samples: Q" in caplog.text


def test_only_selected_samples_are_read(tmp_path, monkeypatch):
    n_samples, selected = 40_000, np.arange(0, 40_000, 400)[::-1]
    with h5py.File(tmp_path / "big.gctx", "w") as file:
        file.create_dataset("0/DATA/0/matrix", (n_samples, 978), np.float32, chunks=(1, 978))[selected[::-1], 0] = (
            selected[::-1]
        )
        file["0/META/ROW/id"] = np.arange(978) + 10
        file["0/META/COL/id"] = np.char.add(b"s", np.arange(n_samples).astype(bytes))
        file["0/META/COL/note"] = np.full(n_samples, b"x" * 1000)
    counts, slab = [], hdf5._read_slab
    monkeypatch.setattr(
        hdf5, "_read_slab", lambda *arguments: counts.append(len(slab_values := slab(*arguments))) or slab_values
    )
    tracemalloc.start()
    matrix = load_matrix(tmp_path / "big.gctx", samples=SampleFilter([f"s{i}" for i in selected]))
    values, peak = matrix.read(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (values[0].tolist(), sum(counts), len(matrix.samples["note"])) == (selected.tolist(), 100, 100)
    assert peak < 30e6  # the values are 156 MB, and the notes 40 MB


def test_spellings_of_a_dose_match():
    doses = ["10 \N{MICRO SIGN}M", "10 \N{GREEK SMALL LETTER MU}M", "10uM", "10.0 um", "10 nM", "100 uM"]
    assert match_values(doses, ["10 uM"]).tolist() == [True] * 4 + [False] * 2
