"""Queries of a library of signatures: which of them resemble a signature or gene set, and which reverse it."""
