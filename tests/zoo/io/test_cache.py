import errno
import os
import pickle
import shutil

import numpy as np
import pytest

from zoo.data import stores
from zoo.errors import InputError
from zoo.io import cache, numeric_text
from zoo.io.gene_major import to_gene_major
from zoo.io.reading import load_matrix
from zoo.io.writing import write_matrix

VALUES = np.random.default_rng(0).normal(8, 2, (40, 300)).astype(np.float32)


@pytest.fixture(autouse=True)
def cache_every_input(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "MIN_CACHED_BYTES", 0)
    monkeypatch.setattr(cache, "_entries_in_use", set())
    monkeypatch.setattr(stores, "BATCH_VALUE_COUNT", 1000)


def write_input(path, values=VALUES):
    write_matrix(path, [values], values.shape)
    return path


def list_entries():
    return [path for path in cache.get_cache_directory().iterdir() if path.is_dir()]


def test_text_is_parsed_once(tmp_path, monkeypatch):
    load_matrix(write_input(tmp_path / "a.csv"))
    monkeypatch.setattr(numeric_text, "_parse_block", None)
    matrix = load_matrix(tmp_path / "a.csv")
    np.testing.assert_array_equal(matrix.read([7, 2], slice(5, 200)), VALUES[[7, 2], 5:200])
    np.testing.assert_array_equal(matrix.read(slice(3, 30), [299, 0, 150]), VALUES[3:30, [299, 0, 150]])


def test_change_is_detected_despite_same_size_and_mtime(tmp_path):
    path = write_input(tmp_path / "a.csv")
    load_matrix(path)
    before = path.stat()
    write_input(path, VALUES[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    np.testing.assert_array_equal(load_matrix(path).read(), VALUES[::-1])
    assert len(list_entries()) == 1


def test_partial_entry_is_not_used(tmp_path):
    load_matrix(write_input(tmp_path / "a.csv"))
    (entry,) = list_entries()
    (entry / "values.f32").write_bytes(b"half")
    entry.rename(entry.with_name("partial"))
    np.testing.assert_array_equal(load_matrix(tmp_path / "a.csv").read(), VALUES)
    assert list_entries() == [entry]


def test_least_recently_used_entries_are_evicted(tmp_path, monkeypatch):
    monkeypatch.setenv("GENEZOO_CACHE_GB", str(2.5 * VALUES.nbytes / 1e9))
    paths, files = {name: write_input(tmp_path / f"{name}.csv") for name in "abc"}, {}
    for second, name in enumerate("abac"):
        cache._entries_in_use.clear()  # as in a new run
        files[name] = load_matrix(paths[name]).store.file
        assert files[name].parent.stat().st_mtime > 10
        os.utime(files[name].parent, (second, second))
    assert {name: file.exists() for name, file in files.items()} == {"a": True, "b": False, "c": True}


def test_entries_in_use_are_not_evicted(tmp_path, monkeypatch):
    monkeypatch.setenv("GENEZOO_CACHE_GB", "0")
    first, _ = (load_matrix(write_input(tmp_path / name)) for name in ("a.csv", "b.csv"))
    np.testing.assert_array_equal(first.read(), VALUES)


def test_full_disk_raises_input_error(tmp_path, monkeypatch):
    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "save_summary", raise_disk_full)
    with pytest.raises(InputError, match=r"No space left.*XDG_CACHE_HOME"):
        load_matrix(write_input(tmp_path / "a.csv"))
    assert list_entries() == []


def test_deleted_cache_raises_input_error(tmp_path):
    matrix = load_matrix(write_input(tmp_path / "a.csv"))
    shutil.rmtree(cache.get_cache_directory())
    with pytest.raises(InputError, match="run again"):
        matrix.read()


@pytest.mark.parametrize("name", ["a.csv", "a.gctx", "a.gctx.gz", "a.h5ad"])
def test_gene_major_store_is_picklable_and_has_same_digest(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_input(tmp_path / name)
    matrix = load_matrix(name)
    pickled = pickle.dumps([matrix, to_gene_major(matrix)])
    monkeypatch.chdir("/")
    sample_major, gene_major = pickle.loads(pickled)
    assert len(pickled) < VALUES.nbytes / 10
    assert isinstance(gene_major.store, stores.FileStore)
    np.testing.assert_array_equal(np.hstack(list(sample_major.iter_batches())), VALUES)
    np.testing.assert_array_equal(gene_major.read([39, 0, 5]), VALUES[[39, 0, 5]])
    assert stores.summarise_store(gene_major.store) == stores.StoreSummary.from_blocks([VALUES])
