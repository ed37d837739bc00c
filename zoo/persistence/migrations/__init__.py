"""Migrations of stored documents, one module for each model type. They import none of the model classes."""
