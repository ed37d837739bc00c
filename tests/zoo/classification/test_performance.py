import numpy as np
import pytest

from zoo import InputError
from zoo.classification.performance import Performance, encode_true_labels


def make_performance(y_true, y_pred, classes=("a", "b"), prevalence=None):
    y_pred = np.array(y_pred)
    return Performance(list(classes), np.array(y_true), np.eye(len(classes))[y_pred], y_pred, prevalence)


def test_rates_count_called_samples_and_auroc_counts_all():
    probabilities = np.array([0.1, 0.3, 0.7, 0.95, 0.9, 0.8, 0.15])
    y_true, y_pred = np.array([0, 0, 0, 0, 1, 1, 1]), np.array([0, 0, 1, -1, 1, 1, 0])
    performance = Performance(["a", "b"], y_true, np.column_stack([1 - probabilities, probabilities]), y_pred)
    assert performance.confusion_table.to_numpy().tolist() == [["a", 2, 1, 1], ["b", 1, 2, 0]]
    assert performance.auroc[0] == pytest.approx(7 / 12)
    rates = performance.class_table.loc[1, ["sensitivity", "specificity", "sensitivity_low", "sensitivity_high"]]
    assert rates.tolist() == pytest.approx([2 / 3, 2 / 3, 0.2077, 0.9385], abs=1e-4)
    assert performance.brier_score == pytest.approx(np.mean((probabilities - y_true)[y_pred >= 0] ** 2))
    assert performance.calibration_table[["count", "observed"]].to_numpy().tolist() == [
        [2, 0.5],
        [1, 0],
        [1, 0],
        [2, 1],
    ]


@pytest.mark.parametrize(
    ("classes", "sensitivity"),
    [(["case", "control"], 0.5), (["Cancer", "Normal"], 0.5), (["normal", "tumour"], 1), (["ALL", "abnormal"], 1)],
)
def test_sensitivity_refers_to_the_class_that_is_not_a_control(classes, sensitivity):
    assert make_performance([0, 0, 1, 1], [0, 1, 1, 1], classes).metrics["sensitivity"] == sensitivity


def test_predictive_values_follow_the_prevalence():
    y_true, y_pred = [0] * 10 + [1] * 20, [0] * 8 + [1] * 2 + [0] * 2 + [1] * 18
    observed = make_performance(y_true, y_pred, ["case", "control"]).metrics
    assert [observed[name] for name in ("prevalence", "ppv", "npv")] == pytest.approx([1 / 3, 8 / 10, 18 / 20])
    rare = make_performance(y_true, y_pred, ["case", "control"], prevalence=0.01).metrics
    assert [rare["ppv"], rare["npv"]] == pytest.approx([0.008 / (0.008 + 0.099), 0.891 / (0.891 + 0.002)])


@pytest.mark.parametrize(("y_true", "y_pred"), [([0, 0, 1, 1], [0, 0, -1, -1]), ([0, 0], [0, 0])])
def test_balanced_accuracy_requires_calls_in_two_classes(y_true, y_pred):
    assert np.isnan(make_performance(y_true, y_pred).balanced_accuracy)


def test_balanced_accuracy_ignores_a_class_with_no_samples():
    assert make_performance([0, 0, 1, 1], [0, 2, 1, 1], "abc").balanced_accuracy == 0.75


def test_samples_of_another_class_count_against_specificity():
    performance = make_performance([0, 0, 1, 1, 2, 2, 2], [0, 0, 1, 1, 1, 1, -1])
    metrics = performance.metrics
    assert [metrics[name] for name in ("specificity", "sensitivity", "auroc", "brier")] == [0.5, 1, 1, 0]
    assert performance.confusion_table.iloc[-1].tolist() == ["(other)", 0, 2, 1]


def test_labels_are_encoded_as_the_classes_of_the_model():
    assert encode_true_labels(["A", "b", "", "c"], ["b", "a"], list("wxyz"), "labels").tolist() == [1, 0, -1, 2]
    with pytest.raises(InputError, match="Its labels are c"):
        encode_true_labels(["c"], ["a", "b"], ["w"], "labels")
