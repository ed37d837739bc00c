import numpy as np
import pytest

from tests.studies import simulate_study
from zoo import AutoClassifier, InputError


@pytest.mark.parametrize(
    ("transform", "transform_outlier", "scale"), [(np.asarray, np.exp2, "unlogged"), (np.exp2, np.asarray, "logged")]
)
def test_sample_on_another_scale_is_identified(transform, transform_outlier, scale, caplog):
    logs, labels = simulate_study((27, 27))
    values = logs.apply(transform)
    model = AutoClassifier().fit(values, labels)
    values.iloc[7] = transform_outlier(logs.iloc[7])
    with pytest.raises(InputError, match=f"values of lab0_0_7 are {scale}"):
        AutoClassifier().fit(values, labels)
    assert np.flatnonzero(model.predict(values) == "").tolist() == [7]
    assert "(lab0_0_7): the values are on another scale" in caplog.text


def test_out_of_range_value_is_rejected_with_its_location(classifier):
    (values, labels), gene = simulate_study(), classifier.get_feature_names_out()[0]
    values.loc["lab0_0_3", gene] = 1e30
    for operation in (lambda: AutoClassifier().fit(values, labels), lambda: classifier.predict(values)):
        with pytest.raises(InputError, match=f"sample lab0_0_3 has 1e.30 for gene {gene},"):
            operation()


def test_placeholder_among_logs_is_rejected_but_a_long_tail_is_logged():
    values, labels = simulate_study()
    fpkm = (2 ** (values - 13)).assign(g50=2 ** values["g50"] + 200)
    assert AutoClassifier().fit(fpkm, labels).model_.preprocessors[0].pseudocount == 0
    values.loc["lab0_0_3", "g9"] = -9999
    with pytest.raises(InputError, match="sample lab0_0_3 has -9999 for gene g9,"):
        AutoClassifier().fit(values, labels)


def test_duplicates_do_not_inflate_probabilities(caplog):
    values, labels = simulate_study(effect=0)
    model = AutoClassifier().fit(np.vstack([values, values.round(2)]), [*labels, *labels])
    assert "1 = 41" in caplog.text
    assert np.median(model.predict_proba(simulate_study(effect=0, seed=1)[0].to_numpy()).max(axis=1)) < 0.7


def test_single_class_studies_are_rejected():
    values, labels = simulate_study()
    with pytest.raises(InputError, match="completely confounded"):
        AutoClassifier().fit(values, labels, studies=labels)
