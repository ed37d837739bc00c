"""A random forest. The panel consists of the genes on which any tree splits."""

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from zoo.classification.base import GeneClassifier, Rule, Samples

TREE_COUNT = 200


class RandomForest(GeneClassifier):
    def learn(self, samples: Samples) -> Rule:
        forest = RandomForestClassifier(TREE_COUNT, random_state=samples.seed).fit(samples.values, samples.codes)
        node_genes = np.concatenate([tree.tree_.feature for tree in forest.estimators_])  # negative at a leaf
        return Rule.from_estimator(forest, np.unique(node_genes[node_genes >= 0]))
