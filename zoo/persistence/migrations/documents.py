"""Builds the tagged values of a format 3 document."""

from collections.abc import Mapping
from typing import Any

from zoo.persistence.schema import TYPE_KEY
from zoo.persistence.storage import Document


def make_record(tag: str, fields: Mapping[str, Any], /, **previous_keys: str) -> Document:
    """Return `fields` as a record of type `tag`. Each keyword is a new key, and its value is the key to rename."""
    new_keys = {previous: new for new, previous in previous_keys.items()}
    return {TYPE_KEY: tag} | {new_keys.get(key, key): value for key, value in fields.items()}


def make_enum_member(tag: str, value: str) -> Document:
    return {TYPE_KEY: tag, "value": value}


def make_gene_table(ids: list[str], annotations: Mapping[str, list[str]]) -> Document:
    return {TYPE_KEY: "gene_table", "columns": [["id", ids], *map(list, annotations.items())]}
