"""Resolution of a model argument, which is a path or an MLflow URI."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path


def resolve_model_path(model: str) -> AbstractContextManager[Path]:
    """Return a context that yields a local path of `model`. MLflow is imported only for a URI."""
    if model.startswith(("models:/", "runs:/")):
        from pipelines import tracking

        return tracking.open_model_directory(model)
    return nullcontext(Path(model))
