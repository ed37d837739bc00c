"""Ranks, distributions, ScoreRaw, AUROC and the tournament's rule."""
