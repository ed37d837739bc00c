"""Conclusions from signatures: activity, gene sets, dose response and connectivity."""
