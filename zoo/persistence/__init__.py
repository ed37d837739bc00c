"""Saved models: the directory layout, one serialiser, the stored schemas and all migrations.

To change what a model stores:

1. Edit its table in `schemas/`. Renaming a class, an attribute or an enum member changes only the import path or the
   attribute there, and never the stored tag, key or value.
2. If a tag, key or value does change, update `tests/zoo/persistence/stored_names/` and make the model's module in
   `migrations/` produce the new document. Increase `FORMAT_VERSION` first if the current format has been released.
"""
