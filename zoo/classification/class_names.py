"""The roles of classes, inferred from their names: which is the control class, and which is the positive one."""

import re
from collections.abc import Sequence

_CONTROL_NAME = re.compile(
    r"(?<![a-z])(control|ctrl|normal|healthy|benign|untreated|negative|wt|wild.?type|non?)s?(?![a-z])|^(0|0\.0|false)$",
    re.IGNORECASE,
)


def find_control_classes(classes: Sequence[str]) -> list[int]:
    """Return the indices of the classes that are named like a control."""
    return [code for code, name in enumerate(classes) if _CONTROL_NAME.search(name)]


def get_positive_class(classes: Sequence[str]) -> int | None:
    """Return the index of the second of two classes, unless only it is named like a control. None for more classes."""
    return int(find_control_classes(classes) != [1]) if len(classes) == 2 else None


def get_reported_classes(classes: Sequence[str]) -> list[int]:
    """Return the indices of the classes that get weights and curves: the positive one of two, otherwise all."""
    positive_code = get_positive_class(classes)
    return list(range(len(classes))) if positive_code is None else [positive_code]
