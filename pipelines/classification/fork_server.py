"""The module that the tournament's fork server preloads. No other process imports it.

A fork of a server that has imported the classifiers starts in milliseconds, whereas a new interpreter takes seconds.
A fork is safe only in a single-threaded process, so nothing that is imported here may start a thread. Polars does.
"""

import os
from importlib import import_module

# pandas imports PyArrow, whose allocator starts a background thread by default.
os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"

for module_name in ("pipelines.classification.methods", "sklearn.ensemble", "xgboost"):
    import_module(module_name)
