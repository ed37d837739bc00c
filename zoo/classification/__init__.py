"""Classifiers for labelled expression studies. Each is a scikit-learn classifier with `get_support()`.

Unless a docstring says otherwise, matrices have shape (n_samples, n_genes), and `codes`, `groups` and `studies` are
integer arrays of shape (n_samples,) that number the classes, groups and studies from 0.
"""

from zoo.registry import Registry

CLASSIFIERS = Registry(
    "classifier",
    "genezoo.classifiers",
    [
        ("auto", "zoo.classification.auto:AutoClassifier"),
        ("l1_logistic", "zoo.classification.families.logistic:L1Logistic"),
        ("elastic_net", "zoo.classification.families.logistic:ElasticNetLogistic"),
        ("blogreg", "zoo.classification.families.blogreg:BLogReg"),
        ("shrunken_centroids", "zoo.classification.families.centroids:ShrunkenCentroids"),
        ("linear_svm", "zoo.classification.families.svm:LinearSVM"),
        ("svm_rfe", "zoo.classification.families.svm:RecursiveSVM"),
        ("top_pairs", "zoo.classification.families.pairs:TopScoringPairs"),
        ("random_forest", "zoo.classification.families.forest:RandomForest"),
        ("xgboost", "zoo.classification.families.boosting:XGBoost"),
    ],
)
