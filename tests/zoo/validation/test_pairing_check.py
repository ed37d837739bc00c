import numpy as np
import pytest

from zoo import GeneImputer, InputError
from zoo.ensemble.metadata import OutputUnits
from zoo.validation.pairing_check import validate_pairing

RNG = np.random.default_rng(0)


def simulate_prediction(gene_count, signal):
    """Return predicted and observed values of 30 samples."""
    predicted = RNG.normal(size=(gene_count, 30))
    return predicted, signal * predicted + RNG.normal(size=predicted.shape)


def test_unrelated_targets_are_rejected_only_if_landmarks_are_predictable():
    unrelated_targets = simulate_prediction(300, 0)
    validate_pairing(*unrelated_targets, *simulate_prediction(100, 0.02))
    with pytest.raises(InputError, match="is not paired"):
        validate_pairing(*unrelated_targets, *simulate_prediction(100, 1))


def test_real_study_that_few_landmarks_predict_poorly_is_accepted(real_data):
    tumours, arrays = (np.load(real_data / f"{name}.npz") for name in ("tcga_rnaseq", "affymetrix"))
    genes = np.append(tumours["entrez"][:977:40], tumours["entrez"][977::100])
    training, calibration = (
        study["hundredths"][[study["entrez"].tolist().index(gene) for gene in genes]].T / 100
        for study in (tumours, arrays)
    )
    for name in ("GSE19420", "GSE14924", "borovecki"):
        inputs = *np.hsplit(training[::5], [25]), *np.hsplit(calibration[arrays["groups"] == name], [25])
        assert GeneImputer("ridge", any_platform=True).fit(*inputs).ensemble_.metadata.units is OutputUnits.CALIBRATION
