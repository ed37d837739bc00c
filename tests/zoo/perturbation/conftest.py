import pytest

from tests.plates import make_sample_metadata, simulate_plate


@pytest.fixture(scope="module")
def metadata():
    """Two plates, each with four vehicle wells and two replicates of two drugs at two doses."""
    doses = {"Dose (uM)": [1, 10]}
    return make_sample_metadata(Plate=["p1", "p2"], Drug=["DMSO", "a", "b"], **doses, replicate=[1, 2])


@pytest.fixture(scope="module")
def wells(metadata):
    return simulate_plate(metadata)
