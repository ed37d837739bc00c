"""The labelled matrix, its stores and annotations, and the training data."""
