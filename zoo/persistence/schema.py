"""The entries of a stored schema. Each binds a stored type tag to a class, given as "module:Class".

A class is imported only when a document contains its tag. A document can select among the entries of its schema, but
cannot name a module or a class.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from zoo.persistence.storage import Document

TYPE_KEY = "$type"


class Entry:
    """`names` maps each stored name to its name in code.

    `same_names` are the same in both. As in `namedtuple`, one string can hold several, separated by spaces.
    """

    def __init__(self, tag: str, class_path: str, /, *same_names: str, **names: str) -> None:
        self.tag = tag
        self.class_path = class_path
        self.names = {name: name for name in " ".join(same_names).split()} | names


class Record(Entry):
    """A dataclass, stored field by field. `names` maps stored keys to attributes."""


class Enumeration(Entry):
    """An enum. `names` maps stored values to member names, so that members and their wording can change freely."""


class Plugin(Entry):
    """An object, of any subclass, that is stored as its `name` attribute. The loader's caller resolves the name."""


@dataclass(frozen=True)
class Schema:
    model_type: str  # also the tag of the document's root record
    entries: Sequence[Entry]
    migrations: Mapping[int, Callable[[Document], Document]]  # format n -> the transform of a document to format n + 1
