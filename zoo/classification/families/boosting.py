"""Gradient-boosted trees. The panel consists of the genes on which any tree splits."""

import numpy as np
from xgboost import XGBClassifier

from zoo.classification.base import GeneClassifier, Rule, Samples


class XGBoost(GeneClassifier):
    """Shallow trees on a tenth of the genes each, because studies are small and their genes are redundant."""

    def learn(self, samples: Samples) -> Rule:
        booster = XGBClassifier(
            n_estimators=100,
            max_depth=3,
            learning_rate=0.1,
            colsample_bytree=max(0.1, min(1.0, 100 / samples.values.shape[1])),
            min_child_weight=0.5,
            max_bin=32,
            importance_type="weight",
            random_state=samples.seed,
        ).fit(samples.values, samples.codes)
        return Rule.from_estimator(booster, np.flatnonzero(booster.feature_importances_))
