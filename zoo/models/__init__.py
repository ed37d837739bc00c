"""The predictors: one module for each model family, the reference model and the Broad's published weights."""
