import pytest

from tests.studies import simulate_study
from zoo import AutoClassifier
from zoo.classification.cross_validation import CrossValidationResult, CrossValidationSplits, FoldPrediction
from zoo.classification.estimator import TrainingData
from zoo.classification.splits import make_resamples


@pytest.fixture(scope="session")
def classifier():
    """An AutoClassifier fitted to `simulate_study()`."""
    return AutoClassifier().fit(*simulate_study())


@pytest.fixture(scope="session")
def cross_validate():
    def compute_result(values, codes, groups=None, seed=0, family=AutoClassifier, count=8):
        data = TrainingData(values, codes, groups, 0 * codes)
        cv, predictions = CrossValidationSplits(data, make_resamples(codes, groups, count, seed)), []
        for fold in cv.iter_folds():
            model = family().fit_validated(fold.train)
            predictions.append(FoldPrediction(model.predict_proba(fold.test_values), model.panel_))
        return CrossValidationResult(cv, predictions)

    return compute_result
