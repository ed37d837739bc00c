"""Fits a reference on a collection, with one partition in memory at a time."""

import numpy as np

from zoo.models.reference.collection import Collection
from zoo.models.reference.differential_fitting import fit_differential_model
from zoo.models.reference.expression_fitting import fit_expression_model
from zoo.models.reference.fingerprints import SampleFingerprints
from zoo.models.reference.model import ReferenceModel


def fit_reference(collection: Collection) -> ReferenceModel:
    expression, study_means, fingerprints = None, np.empty(0), None
    if partitions := collection.expression_partitions:
        expression, study_means = fit_expression_model(collection)
        batches = collection.iter_values(partitions, "Computing fingerprints")
        fingerprints = SampleFingerprints.from_partitions(batches, collection.normalisation_genes)
    differential = fit_differential_model(collection, expression, study_means)
    return ReferenceModel(collection.genes, differential, expression, fingerprints, collection.get_counts())
