"""The methods that a tournament compares (its entrants): Python classes, and commands that exchange CSV files."""

import logging
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from pipelines.classification.isolation import MAX_ERROR_LENGTH, MethodError, run_isolated
from zoo.classification import CLASSIFIERS
from zoo.classification.auto import AutoClassifier
from zoo.classification.cross_validation import FoldData
from zoo.errors import InputError
from zoo.io.tables import read_rows


@dataclass(frozen=True)
class FoldResult:
    scores: np.ndarray  # (n_test_samples, n_classes)
    genes: np.ndarray  # the indices of the genes that the method is charged for
    seconds: float
    has_false_support: bool = False  # its scores depend on genes outside `get_support()`, so it is charged for all


@dataclass(frozen=True)
class EstimatorMethod:
    """A scikit-learn classifier that takes no arguments. `name` is a registered name or `module:Class`."""

    name: str
    working_directory: Path
    seed: int

    def get_validation_error(self) -> str:
        """Return the reason that `name` does not identify a classifier, or "" if it does."""
        try:
            return "" if hasattr(self._import_class(), "fit") else f"{self.name} has no fit method. Name a classifier."
        except InputError as error:
            return str(error)

    def fit_predict(self, fold: FoldData) -> FoldResult:
        logging.getLogger("genezoo").setLevel(logging.ERROR)  # warnings would be repeated for every resample
        estimator, train, test = self._import_class()(), fold.train, fold.test_values
        if getattr(estimator, "random_state", "absent") in (None, 0):
            estimator.random_state = self.seed
        start_time = time.perf_counter()
        fit_params = {"groups": train.groups} if has_fit_parameter(estimator, "groups") else {}
        estimator.fit(train.values, train.codes, **fit_params)
        predict = estimator.predict_proba if hasattr(estimator, "predict_proba") else estimator.decision_function
        predict_params = {"align": "cohort"} if fold.is_external and isinstance(estimator, AutoClassifier) else {}
        scores = _validate_scores(predict(test.copy(), **predict_params), fold)
        seconds, all_genes = time.perf_counter() - start_time, np.arange(test.shape[1])
        if not hasattr(estimator, "get_support"):
            return FoldResult(scores, all_genes, seconds)
        support = np.asarray(estimator.get_support())
        if support.shape != all_genes.shape or not np.isin(support, (0, 1)).all():
            raise MethodError(f"get_support() must return a boolean for each of the {len(all_genes)} genes")
        # Sparsity earns points, so the support is verified: the other genes get the values of another sample.
        perturbed = np.where(support, test, np.roll(test, 1, axis=0))
        expected = _validate_scores(predict(test), fold) if predict_params else scores
        if np.allclose(_validate_scores(predict(perturbed), fold), expected, atol=1e-6):
            return FoldResult(scores, np.flatnonzero(support), seconds)
        return FoldResult(scores, all_genes, seconds, has_false_support=True)

    def _import_class(self) -> type[Any]:
        sys.path.append(str(self.working_directory))
        return CLASSIFIERS.resolve(self.name)


@dataclass(frozen=True)
class CommandMethod:
    """A program that is run as `COMMAND train.csv test.csv scores.csv genes.csv`, and writes the last two files."""

    name: str
    working_directory: Path
    argv: list[str]

    @classmethod
    def from_spec(cls, spec: str) -> CommandMethod:
        """Parse the value of `--command`, NAME=COMMAND."""
        name, _, command = spec.partition("=")
        try:
            argv = shlex.split(command)
        except ValueError as error:
            raise InputError(f"Cannot parse --command {spec!r}: {error}. Check its quotes.") from error
        if not name.strip() or not argv:
            raise InputError(f"--command {spec!r} must be NAME=COMMAND, as in --command 'mine=Rscript mine.R'.")
        if not shutil.which(argv[0]):
            raise InputError(f"--command {spec!r}: there is no program {argv[0]}. Install it, or give its path.")
        return cls(name.strip(), Path.cwd(), argv)

    def fit_predict(self, fold: FoldData) -> FoldResult:
        import polars as pl  # it starts threads, so the fork server must not import it

        names = [f"g{index + 1}" for index in range(fold.test_values.shape[1])]
        with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile() as output:
            paths = [Path(directory, f"{stem}.csv") for stem in ("train", "test", "scores", "genes")]
            train_path, test_path, scores_path, genes_path = paths
            train = pl.from_numpy(fold.train.values, names, orient="row")
            train.insert_column(0, pl.Series("label", fold.train.codes)).write_csv(train_path)
            pl.from_numpy(fold.test_values, names, orient="row").write_csv(test_path)
            start_time = time.perf_counter()
            status = subprocess.call(
                [*self.argv, *paths], cwd=self.working_directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            seconds = time.perf_counter() - start_time
            if status or not scores_path.exists():
                output.seek(max(output.tell() - MAX_ERROR_LENGTH, 0))
                cause = f"it exited with status {status}" if status else "it wrote no scores.csv"
                raise MethodError(f"{cause}: {' '.join(output.read().decode(errors='replace').split())}".rstrip(": "))
            genes = _read_genes(genes_path, names) if genes_path.exists() else np.arange(len(names))
            return FoldResult(_validate_scores(_read_scores(scores_path, fold), fold), genes, seconds)


type Method = EstimatorMethod | CommandMethod


def resolve_methods(
    families: Sequence[str] | None, classes: Sequence[str], commands: Sequence[str], seed: int, timeout_seconds: float
) -> list[Method]:
    """Return the methods of `--families`, `--entrant` and `--command`. Raise InputError for a misspelt one."""
    registered = {name.lower(): name for name in CLASSIFIERS.list_names()}
    names = [registered.get(name.lower(), name) for name in [*(families or CLASSIFIERS.list_names()), *classes]]
    methods: dict[str, Method] = {}
    for name in dict.fromkeys(names):
        methods[name] = estimator = EstimatorMethod(name, Path.cwd(), seed)
        if name not in CLASSIFIERS.built_in:
            with suppress(MethodError):  # a module that crashes or hangs on import takes part, and fails every study
                if message := run_isolated(estimator.get_validation_error, timeout_seconds):
                    raise InputError(message)
    for command in map(CommandMethod.from_spec, commands):
        if methods.setdefault(command.name, command) is not command:
            raise InputError(f"Two entrants are named {command.name}. Rename one, as in --command 'NAME=COMMAND'.")
    if len(methods) < 2:
        raise InputError("A tournament needs two entrants or more. Add to --families, or give --entrant or --command.")
    return list(methods.values())


def _validate_scores(output: Any, fold: FoldData) -> np.ndarray:
    """Return `output` with shape (n_test_samples, n_classes). Of two classes, it may hold only the second's scores."""
    scores, sample_count, class_count = np.asarray(output, float), len(fold.test_values), fold.train.codes.max() + 1
    if class_count == 2 and scores.shape in ((sample_count,), (sample_count, 1)):
        scores = np.column_stack([-scores, scores])
    if scores.shape != (sample_count, class_count):
        raise MethodError(
            f"its scores have the shape {scores.shape}, for {sample_count} samples and {class_count} classes"
        )
    if np.isnan(scores).any():
        raise MethodError("some of its scores are missing (NaN)")
    return scores


def _read_scores(path: Path, fold: FoldData) -> np.ndarray:
    rows, classes = _drop_row_names(read_rows(path)), [str(code) for code in np.unique(fold.train.codes)]
    header = rows.pop(0) if len(rows) == len(fold.test_values) + 1 else []
    try:
        scores = np.array(rows, dtype=float)
    except ValueError as error:
        raise MethodError(f"scores.csv is not a table of numbers: {error}") from error
    if sorted(header) == sorted(classes):
        return scores[:, [header.index(code) for code in classes]]
    return scores[0] if len(scores) == 1 else scores


def _read_genes(path: Path, names: list[str]) -> np.ndarray:
    """Return the sorted indices of the genes that `path` lists, as g7 or as 7, under an optional header."""
    indices = {key: index for index, name in enumerate(names) for key in (name, name.removeprefix("g"))}
    rows = _drop_row_names(read_rows(path)) if path.read_bytes().strip() else []
    tokens = [token for row in rows for value in row for token in value.split()]
    if tokens and tokens[0] not in indices and not tokens[0].isdigit():
        del tokens[0]
    if unknown := [token for token in tokens if token not in indices]:
        raise MethodError(f"genes.csv lists {unknown[0]!r}; expected g1 to {names[-1]}, or 1 to {len(names)}")
    return np.unique([indices[token] for token in tokens]).astype(int)


def _drop_row_names(rows: list[list[str]]) -> list[list[str]]:
    """Return `rows` without an unnamed first column, in which R and pandas write row names."""
    return rows if rows[0][0] else [row[1:] for row in rows]
