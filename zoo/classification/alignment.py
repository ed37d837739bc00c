"""The inputs of the `align` option: its validation, the choice of controls, and the reading of a whole cohort."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from zoo.chunks import get_strided_slice
from zoo.classification.array_inputs import align_to_samples, get_sample_names
from zoo.classification.class_names import find_control_classes
from zoo.classification.cohort_alignment import MIN_COHORT_SIZE, predict_cohort
from zoo.classification.control_alignment import MIN_CONTROL_COUNT, predict_with_controls
from zoo.classification.input_validation import check_values
from zoo.classification.panel_model import PanelModel
from zoo.classification.predictions import Predictions
from zoo.classification.study_normalisation import MIN_NORMALISED_GENE_COUNT
from zoo.data.annotations import to_strings
from zoo.data.matrix import Matrix
from zoo.errors import InputError
from zoo.io.sample_filter import match_values, parse_conditions
from zoo.io.tables import get_metadata_column, match_sample_names
from zoo.messages import format_truncated_list

MAX_VALUE_COUNT = 50_000_000  # a larger cohort is normalised by evenly spaced genes, of which thousands remain

type AlignMethod = Literal["cohort", "controls"] | None

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class Alignment:
    """The arguments `align`, `controls` and `control_class` of `AutoClassifier.predict`."""

    method: AlignMethod = None
    controls: Any = None
    control_class: Any = None

    def __post_init__(self) -> None:
        if self.method not in (None, "cohort", "controls"):
            raise InputError(f'align must be "cohort", "controls" or None, not {self.method!r}.')
        if self.method == "controls" and self.controls is None:
            raise InputError('`align="controls"` requires `controls=`, as FIELD=VALUE, to identify the known controls.')
        if self.method != "controls" and (self.controls is not None or self.control_class is not None):
            raise InputError('`controls=` and `control_class=` require `align="controls"`.')

    @property
    def conditions(self) -> list[tuple[str, list[str]]]:
        """The metadata columns and their values, if `controls` is given as FIELD=VALUE or as a mapping."""
        return parse_conditions(self.controls, "controls") if isinstance(self.controls, str | Mapping) else []

    def predict(self, model: PanelModel, classes: Sequence[str], matrix: Matrix, panel: np.ndarray) -> Predictions:
        """Return the aligned predictions for `matrix`, whose rows `panel` are the model's genes."""
        has_values = ~np.isnan(matrix.read(panel)).all(axis=0) | (not len(panel))
        is_anchor = has_values if self.method == "cohort" else self._find_controls(matrix) & has_values
        noun, min_count = ("samples", MIN_COHORT_SIZE) if self.method == "cohort" else ("controls", MIN_CONTROL_COUNT)
        if is_anchor.sum() < min_count:
            raise InputError(
                f'{matrix.path} has {is_anchor.sum()} {noun} with values, too few for `align="{self.method}"`, which '
                f"needs at least {min_count}. Give more {noun}, or measure the samples as the training set was."
            )
        if matrix.shape[0] < MIN_NORMALISED_GENE_COUNT and any(s.normaliser.term_count for s in model.preprocessors):
            log.warning("%s has too few genes to normalise each sample. Give all its genes, if possible.", matrix.path)
        values, panel = _read_cohort(matrix, panel, np.flatnonzero(has_values))
        if self.method == "cohort":
            log.warning(
                '%s: `align="cohort"` assumes class proportions like those of the training set. At a very different '
                'prevalence, use `align="controls"`.',
                matrix.path,
            )
            return predict_cohort(model, values, panel).insert_empty_samples(has_values)
        code = self._get_control_code(classes)
        log.info("%s: aligning by %d controls of class %s.", matrix.path, is_anchor.sum(), classes[code])
        return predict_with_controls(model, values, panel, is_anchor[has_values], code).insert_empty_samples(has_values)

    def _find_controls(self, matrix: Matrix) -> np.ndarray:
        """Return the mask (n_samples,) that `controls` gives as conditions, as a mask, or as sample names."""
        names = get_sample_names(matrix)
        if conditions := self.conditions:
            is_control = np.ones(len(names), bool)
            for column, values in conditions:
                metadata = get_metadata_column(matrix.samples, column, matrix.path)
                if not (is_match := match_values(metadata, values)).any():
                    raise InputError(
                        f"`controls=`: no sample of {matrix.path} has {column}={values[0]}. "
                        f"The values of {column} are {format_truncated_list(sorted(set(metadata)), 10)}."
                    )
                is_control &= is_match
            return is_control
        if np.asarray(self.controls).dtype == bool:
            index = None if matrix.samples is None else pd.Index(names)
            is_control = np.asarray(align_to_samples(self.controls, index, "controls"))
            if is_control.shape != (len(names),):
                raise InputError(f"controls has shape {is_control.shape}, but {matrix.path} has {len(names)} samples.")
            return is_control
        control_names = np.array(to_strings(list(self.controls)))
        # Unnamed samples are identified by their 0-based position, as in a DataFrame's default index.
        sample_ids = to_strings(range(len(names))) if matrix.samples is None else names
        if ((indices := match_sample_names(control_names.tolist(), sample_ids)) < 0).any():
            raise InputError(f"{matrix.path} lacks the controls {format_truncated_list(control_names[indices < 0])}.")
        return np.isin(np.arange(len(names)), indices)

    def _get_control_code(self, classes: Sequence[str]) -> int:
        """Return the index of `control_class`, or of the one class that `controls` or its own name identifies."""
        if self.control_class is not None:
            codes = set(np.flatnonzero(match_values(classes, [str(self.control_class)])).tolist())
        else:
            values = [value for _, column_values in self.conditions for value in column_values]
            named_codes, control_codes = np.flatnonzero(match_values(classes, values)), find_control_classes(classes)
            codes = {*named_codes.tolist(), *([] if np.isin(named_codes, control_codes).any() else control_codes)}
        if len(codes) != 1:
            raise InputError(
                "The class of the controls is unknown or ambiguous. Give `control_class=` one of the model's classes: "
                f"{format_truncated_list(classes, 10)}."
            )
        return codes.pop()


def _read_cohort(matrix: Matrix, panel: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the validated values (n_columns, n_genes) of the panel and other genes, and the panel's indices."""
    gene_count, sample_count = matrix.shape
    other_rows = np.arange(gene_count)[get_strided_slice(gene_count, max(MAX_VALUE_COUNT // sample_count, 1))]
    rows = np.union1d(panel, other_rows)
    values, genes = matrix.read(rows, columns).T, None if matrix.genes is None else matrix.genes.iloc[rows]
    check_values(values, np.array(get_sample_names(matrix))[columns].tolist(), genes, 0 * columns, matrix.path)
    return values, np.searchsorted(rows, panel)
