"""Cross-validation, hyperparameter search, per-gene model selection and the fitted ensemble."""
