"""Transforms between the units of a batch of landmarks and those of a model, and the choice among them."""
