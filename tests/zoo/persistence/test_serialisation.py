import json
import pickle
import sys
from enum import StrEnum
from functools import reduce
from operator import getitem
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.saved_models import SAVED_DIRECTORY, edit_manifest
from zoo import AutoClassifier, GeneImputer, InputError
from zoo.data.annotations import make_annotation_frame
from zoo.persistence.schema import Enumeration, Record, Schema
from zoo.persistence.serialisation import MAX_INLINE_GENE_COUNT, load_model, save_model
from zoo.validation.scale import Scale

SCHEMA = Schema(
    "example",
    [
        Record("example", "types:SimpleNamespace", stored_key="attribute"),
        Enumeration("scale", f"{Scale.__module__}:Scale", stored_value="COUNTS"),
    ],
    migrations={},
)


def round_trip(value, directory):
    save_model(directory, SCHEMA, SimpleNamespace(attribute=value))
    return load_model(directory, SCHEMA).attribute


def test_document_contains_only_declared_names(tmp_path):
    assert round_trip(Scale.COUNTS, tmp_path) is Scale.COUNTS
    document = json.loads((tmp_path / "model.json").read_text())["content"]
    assert document == {"$type": "example", "stored_key": {"$type": "scale", "value": "stored_value"}}


@pytest.mark.parametrize("value", [StrEnum("Colour", "RED").RED, SCHEMA])
def test_undeclared_type_is_not_saved(tmp_path, value):
    with pytest.raises(TypeError):
        round_trip(value, tmp_path)


@pytest.mark.parametrize("mapping", [{"$type": "scale"}, {"$array": 3}, {"nested": [{"$type": None}]}])
def test_reserved_keys_in_user_data_round_trip(tmp_path, mapping):
    assert round_trip(mapping, tmp_path) == mapping


@pytest.mark.parametrize("gene_count", [0, 3, MAX_INLINE_GENE_COUNT + 1])
def test_gene_table_round_trips(tmp_path, gene_count):
    genes = make_annotation_frame(
        map(str, range(gene_count)), [("$type", ["x"] * gene_count), ("symbol", [""] * gene_count)]
    )
    pd.testing.assert_frame_equal(round_trip(genes, tmp_path), genes)


@pytest.mark.parametrize("tag", ["colorsys:rgb_to_hls", "colorsys"])
def test_document_cannot_import_a_module(tmp_path, monkeypatch, tag):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    round_trip(0, tmp_path)
    with edit_manifest(tmp_path, update_checksum=True) as stored:
        stored["content"]["stored_key"] = {"$type": tag}
    with pytest.raises(InputError, match="corrupt"):
        load_model(tmp_path, SCHEMA)
    assert "colorsys" not in sys.modules


def test_key_missing_after_loading_is_reported_in_a_worker(tmp_path):
    with pytest.raises(InputError, match="lacks 'weights'"):
        pickle.loads(pickle.dumps(round_trip({"mean": 0}, tmp_path)))["weights"]


def iter_key_paths(value, path=()):
    """Skip markers such as $array, and the optional keys of a family's state. The checksum protects those."""
    if isinstance(value, dict) and "state" not in path:
        for key, item in value.items():
            yield from [] if key.startswith("$") else [(*path, key)]
            yield from iter_key_paths(item, (*path, key))
    elif isinstance(value, list) and value:
        yield from iter_key_paths(value[-1], (*path, -1))


@pytest.mark.parametrize(("name", "cls"), [("ensemble-v1-paired", GeneImputer), ("classifier-v1", AutoClassifier)])
def test_missing_key_is_rejected_or_has_no_effect(name, cls, tmp_path):
    model = cls.load(SAVED_DIRECTORY / name)
    genes = model.feature_names_in_
    samples = pd.DataFrame(7.0, [0], genes)
    if cls is GeneImputer:
        samples = pd.read_csv(SAVED_DIRECTORY / f"{name}.csv")[genes]
    model.save(tmp_path)
    expected = model.predict(samples)
    manifest_text, rejected_count = (tmp_path / "model.json").read_text(), 0
    for *parent_keys, key in iter_key_paths(json.loads(manifest_text)["content"]):
        (tmp_path / "model.json").write_text(manifest_text)
        with edit_manifest(tmp_path, update_checksum=True) as stored:
            del reduce(getitem, parent_keys, stored["content"])[key]
        try:
            prediction = cls.load(tmp_path).predict(samples)
        except InputError:
            rejected_count += 1
        else:
            np.testing.assert_array_equal(prediction, expected, str((*parent_keys, key)))
    assert rejected_count > 10
