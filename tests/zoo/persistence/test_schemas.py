import json
import pkgutil
from dataclasses import fields
from pathlib import Path

import pytest

from zoo.persistence.schema import Enumeration, Plugin
from zoo.persistence.schemas.classifier import CLASSIFIER_SCHEMA
from zoo.persistence.schemas.ensemble import ENSEMBLE_SCHEMA
from zoo.persistence.schemas.reference import REFERENCE_SCHEMA

pytestmark = pytest.mark.parametrize(
    "schema", [ENSEMBLE_SCHEMA, REFERENCE_SCHEMA, CLASSIFIER_SCHEMA], ids=lambda schema: schema.model_type
)


def test_schema_covers_every_field_and_enum_member(schema):
    for entry in schema.entries:
        cls = pkgutil.resolve_name(entry.class_path)
        assert f"{cls.__module__}:{cls.__qualname__}" == entry.class_path
        if not isinstance(entry, Plugin):
            expected = cls.__members__ if isinstance(entry, Enumeration) else [field.name for field in fields(cls)]
            assert sorted(entry.names.values()) == sorted(expected), entry.class_path


def test_stored_names_are_unchanged(schema):
    """A change to the pinned names is a change of format, and needs a migration."""
    expected = json.loads((Path(__file__).with_name("stored_names") / f"{schema.model_type}.json").read_text())
    assert {entry.tag: " ".join(sorted(entry.names)) for entry in schema.entries} == expected
    assert len(schema.entries) == len(expected)
