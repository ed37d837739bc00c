"""Diagnostics of predictions: the leave-one-out check, intervals and outlier detection."""
