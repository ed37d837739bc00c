"""A mapping from names to classes that imports each class on first use."""

import pkgutil
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from zoo.errors import InputError


class Registry:
    """The `built_in` (name, "module:Class") pairs, and the entry points of installed packages in `group`.

    `description` names the registered classes in error messages, such as "model family".
    """

    def __init__(self, description: str, group: str, built_in: Iterable[tuple[str, str]]) -> None:
        self.description = description
        self._paths = dict(built_in)
        self.built_in = tuple(self._paths)
        for entry_point in entry_points(group=group):
            self.register(entry_point.name, entry_point.value)

    def register(self, name: str, path: str) -> None:
        if self._paths.setdefault(name, path) != path:
            raise InputError(
                f"Two classes have the {self.description} name {name!r}: {self._paths[name]} and {path}. Rename one."
            )

    def check_name(self, name: str, user_class: type[Any]) -> None:
        """Raise `InputError` if `name` is registered for a class other than `user_class`."""
        if name in self._paths and self.get(name) is not user_class:
            self.register(name, f"{user_class.__module__}:{user_class.__qualname__}")

    def list_names(self) -> list[str]:
        return list(self._paths)

    def get(self, name: str) -> type[Any]:
        """Return the class registered as `name`. It imports only registered modules, so `name` may be untrusted."""
        if name not in self._paths:
            raise InputError(
                f"There is no {self.description} named {name!r}. Choose from {', '.join(self._paths)}, "
                "or install the package that provides it."
            )
        return self._import_class(self._paths[name])

    def resolve(self, spec: str) -> type[Any]:
        """Return the class for a registered name or a `module:Class` path, also searching the working directory."""
        if ":" not in spec:
            return self.get(spec if spec in self._paths else spec.lower())
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        return self._import_class(spec)

    def _import_class(self, path: str) -> type[Any]:
        try:
            return pkgutil.resolve_name(path)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot load the {self.description} {path}: {error}. "
                "Install its package, or add its directory to PYTHONPATH."
            ) from error
