"""Gene expression inference and classification. The public names load on first use, to keep start-up short."""

import importlib
from typing import Any

__version__ = "0.3.0"

_PUBLIC_MODULES = {
    "AutoClassifier": "zoo.classification.auto",
    "Family": "zoo.models.family",
    "GeneImputer": "zoo.imputer",
    "InputError": "zoo.errors",
    "expand": "zoo.analysis.api",
    "query_library": "zoo.analysis.connectivity.api",
    "read": "zoo.io.public",
    "read_anndata": "zoo.io.public",
    "score_gene_sets": "zoo.analysis.api",
    "score_raw": "zoo.metrics.contest",
    "signatures": "zoo.analysis.api",
    "write": "zoo.io.public",
}
__all__ = list(_PUBLIC_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC_MODULES:
        raise AttributeError(f"module 'zoo' has no attribute {name!r}")
    return getattr(importlib.import_module(_PUBLIC_MODULES[name]), name)
