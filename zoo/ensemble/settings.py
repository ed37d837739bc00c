"""The options of an ensemble's fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from zoo.ensemble.selection import STACK_METHODS
from zoo.errors import InputError
from zoo.models.family import Family, Params, resolve_families, validate_params
from zoo.preprocessing.decision import ALIGNMENTS


@dataclass(frozen=True)
class FitSettings:
    families: Any = None  # names, module:Class paths or classes; None selects the defaults for the task's size
    stack: str = "auto"
    align: str = "auto"
    seed: int = 0
    params: Mapping[str, Params] = field(default_factory=dict)  # overrides of the defaults, by family name
    any_platform: bool = False

    def resolve_families(self) -> list[Family]:
        """Return the families, or raise InputError if any setting is invalid."""
        for name, value, choices in (("stack", self.stack, STACK_METHODS), ("align", self.align, ALIGNMENTS)):
            if value not in choices:
                raise InputError(f"`{name}=` is {value!r}. Choose from {', '.join(choices)}.")
        families = {family.name: family for family in resolve_families(self.families)}
        if not (isinstance(self.params, Mapping) and all(isinstance(each, Mapping) for each in self.params.values())):
            raise InputError('`params=` must have a dictionary for each family, as in {"kernel": {"anchors": 500}}.')
        for name, params in self.params.items():
            if name not in families:
                raise InputError(f"`params=` names {name!r}, which is not among the families: {', '.join(families)}.")
            validate_params(families[name], params)
        return list(families.values())
