"""Sample columns are distinguished from annotations and other quantities."""

import pytest

from tests.layouts import LANDMARKS, LAYOUTS, assert_matches_study
from zoo.io.reading import load_matrix


def test_samples_named_after_genes_or_quantities_are_kept(write_file, study):
    for samples in (
        [*LANDMARKS["symbol"][100:111], "MAX"],
        [f"{word}_{i}" for word in ("mean", "full") for i in range(5)] + ["full_length", "wake_up_call"],
    ):
        assert_matches_study(load_matrix(write_file(LAYOUTS["entrez"](study[0], samples))), study[0], samples)


@pytest.mark.parametrize(
    ("header", "row", "samples"),
    [
        ("spot,1,call,2,call", "10,P,20,A", ["1", "2"]),
        ("gene,AVG_Signal,Detection,AVG_Signal.1,Detection.1", "10,0.5,20,0.5", ["AVG_Signal", "AVG_Signal.1"]),
        ("gene,Signal-a 1,Detection-a 1,Signal-b,Detection-b", "10,0.5,20,0.5", ["a 1", "b"]),
        ("gene,a_count,a_TPM,b_count,b_TPM", "7,10,8,20", ["a", "b"]),
        ("gene,FC_1,FC_2", "10,20", ["FC_1", "FC_2"]),
        ("gene,SD_1,GC_1", "10,20", ["SD_1", "GC_1"]),
        ("marker,s1,s2", "10,20,fine", ["s1", "s2"]),
        ("s1,s2,remarks", "10,20,fine", ["s1", "s2"]),
        ("gene,a,b,cds_len,tx.length", "10,20,900,1200", ["a", "b"]),
        ("gene,a.Signal,a.Detection,b.Signal,b.Detection,score", "10,0.5,20,0.5,7", ["a", "b"]),
        ("gene,liver,note,lung", "10,fine,20", ["liver", "lung"]),
        ("gene,taxon,biotype,liver,lung", "9606,coding,10,20", ["liver", "lung"]),
    ],
)
def test_samples_are_distinguished_from_other_numeric_columns(write_file, header, row, samples):
    matrix = load_matrix(write_file(f"{header}\nTP53,{row}\nMYC,{row}\n"))
    assert (list(matrix.samples.index), matrix.read().tolist()) == (samples, [[10, 20], [10, 20]])
