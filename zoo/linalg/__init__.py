"""Solvers, kernels and Gram matrices, as functions of arrays."""
