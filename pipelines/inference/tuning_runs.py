"""Finished tuning runs: the tags and artifacts that they store, and the lookup of the one that a prediction uses."""

import io
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipelines import tracking
from zoo.ensemble.model import Ensemble
from zoo.ensemble.settings import FitSettings
from zoo.errors import InputError
from zoo.models.family import FAMILIES, Family
from zoo.models.reference_family import ReferenceFamily
from zoo.persistence.storage import compute_digest
from zoo.preprocessing.platforms import ShiftType
from zoo.validation.calibration_set import CalibrationSet
from zoo.validation.landmark_reader import LandmarkReader
from zoo.validation.task import Task

CALIBRATION_ARTIFACT = "offline.npz"
# The keys of CALIBRATION_ARTIFACT, and the fields of CalibrationSet that they store.
CALIBRATION_FIELDS = {"landmarks": "landmarks", "truth": "targets", "groups": "groups", "reference": "baseline_scores"}
NO_DIGEST = "none"

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class TuningLookup:
    """The options that select a tuning run. It must agree with `explicit_options`, the names on the command line."""

    fresh: bool = False
    run_id: str | None = None
    explicit_options: Collection[str] = ()


@dataclass(frozen=True)
class TuningRun:
    id: str
    ensemble: Ensemble
    has_requested_families: bool

    def load_calibration_set(self) -> CalibrationSet | None:
        """Return the run's copy of its calibration set, or None. Runs of format 1 stored no copy."""
        with tracking.open_artifact(self.id, CALIBRATION_ARTIFACT) as path:
            if path is None:
                return None
            with np.load(path) as arrays:
                return CalibrationSet(**{name: arrays.get(key) for key, name in CALIBRATION_FIELDS.items()})


def compute_lookup_tags(task: Task, settings: FitSettings, families: Sequence[Family]) -> dict[str, str]:
    """Return the values that identify a tuning run, by option name. A file is identified by a digest of its values."""
    names = {family.name for family in families}
    if _has_all_families(names):  # the tag of "all" is the same as in format 2, which had no reference family
        names.discard(ReferenceFamily.name)
    arrays = _get_stored_arrays(task.calibration_set) if task.calibration_set else {}
    if "groups" in arrays:
        arrays["groups"] = np.unique(arrays["groups"], return_inverse=True)[1]
    keys = {"landmarks": "landmarks", "truth": "truth", "groups": "groups", "ref_scores": "reference"}
    return {
        "training": task.digest,
        **{option: compute_digest(arrays[key]) if key in arrays else NO_DIGEST for option, key in keys.items()},
        "families": ",".join(sorted(names)),
        "stack": settings.stack,
        "align": settings.align,
        "seed": str(settings.seed),
    }


def _has_all_families(names: Collection[str]) -> bool:
    return {*names, ReferenceFamily.name} >= set(FAMILIES.built_in)


def publish_tuning_run(
    run: tracking.Run, lookup_tags: Mapping[str, str], calibration_set: CalibrationSet | None
) -> None:
    """Log the calibration set, and then the tags by which `select_tuning_run` finds the run."""
    if calibration_set:
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **_get_stored_arrays(calibration_set))
        run.log_artifacts({CALIBRATION_ARTIFACT: buffer.getvalue()})
    has_all_families = _has_all_families(lookup_tags["families"].split(","))
    run.log(tags={f"genezoo.{name}": value for name, value in {**lookup_tags, "full": has_all_families}.items()})


def _get_stored_arrays(calibration_set: CalibrationSet) -> dict[str, np.ndarray]:
    """Return the arrays of CALIBRATION_ARTIFACT by their stored keys."""
    arrays = {key: getattr(calibration_set, name) for key, name in CALIBRATION_FIELDS.items()}
    return {key: values for key, values in arrays.items() if values is not None}


def select_tuning_run(task: Task, settings: FitSettings, lookup: TuningLookup) -> TuningRun | None:
    """Return the newest tuning run on the task's training set that applies to its test samples, or None.

    Each newer run that is skipped is named in a warning, with the reason.
    """
    assert task.test
    if lookup.fresh or not (task.digest or lookup.run_id):
        return None
    families = settings.resolve_families()
    candidates = _find_candidates(compute_lookup_tags(task, settings, families), lookup)
    selected, skip_reasons = None, {}
    # Runs with the same calibration set and alignment are fitted for the same platform, so only one is loaded.
    platform_mismatches: dict[tuple[str, ...], str] = {}
    for candidate in candidates:
        if substitute := candidate.find_substitute(candidates):
            skip_reasons[candidate.id], candidate = candidate.describe_families(), substitute
        try:
            if error_message := candidate.get_validation_error():
                raise InputError(error_message)
            tuning_run = None if candidate.platform_key in platform_mismatches else candidate.load(families)
        except InputError as error:
            if lookup.run_id:
                raise InputError(f"Cannot use the tuning run {lookup.run_id}. {error}") from error
            skip_reasons[candidate.id] = str(error)
            continue
        if tuning_run:
            mismatch, is_usable = _check_platform(tuning_run.ensemble, task.test, settings.any_platform)
            if not mismatch:
                selected = tuning_run
                break
            platform_mismatches[candidate.platform_key] = mismatch
            selected = selected or (tuning_run if is_usable else None)  # used only if no older run matches
        skip_reasons[candidate.id] = platform_mismatches[candidate.platform_key]
    _warn_about_skipped_runs(candidates, selected, skip_reasons)
    return selected


def _find_candidates(lookup_tags: Mapping[str, str], lookup: TuningLookup) -> list[_Candidate]:
    """Return the run of `lookup.run_id`, or else the finished tuning runs on the same training set, newest first."""
    if not lookup.run_id:
        runs = tracking.find_finished_runs(job="tune", training=lookup_tags["training"])
    elif run := tracking.get_active_run(lookup.run_id):
        runs = [run]
    else:
        raise InputError(f"There is no MLflow run {lookup.run_id}. Copy its id from `mlflow ui`.")
    expected = {name: value for name, value in lookup_tags.items() if name in ("training", *lookup.explicit_options)}
    return [_Candidate(run.info.run_id, run.data.tags, expected, bool(lookup.run_id)) for run in runs]


@dataclass(frozen=True)
class _Candidate:
    """A tuning run's tags, with the values that the command expects of them by option name."""

    id: str
    tags: Mapping[str, str]
    expected: Mapping[str, str]
    is_explicit: bool  # selected with --run

    @property
    def has_calibration_set(self) -> bool:
        return self.tags.get("genezoo.landmarks", NO_DIGEST) != NO_DIGEST

    @property
    def platform_key(self) -> tuple[str, ...]:
        return tuple(self.tags.get(f"genezoo.{name}", "") for name in ("landmarks", "truth", "groups", "align"))

    @property
    def has_requested_families(self) -> bool:
        if "families" in self.expected:
            return self.tags.get("genezoo.families") == self.expected["families"]
        return self.is_explicit or self.tags.get("genezoo.full") == "True"

    def describe_families(self) -> str:
        return f"It tuned other families ({self.tags['genezoo.families']})."

    def get_validation_error(self) -> str | None:
        """Return why the tags exclude the run, or None. Other families do not exclude a run with a calibration set."""
        if "genezoo.full" not in self.tags:
            return "It is not a finished tuning run. Specify the id of a parent run."
        mismatches = [
            "the training set" if name == "training" else f"--{name.replace('_', '-')}"
            for name, value in self.expected.items()
            if self.tags.get(f"genezoo.{name}") != value and (name != "families" or self.is_explicit)
        ]
        if mismatches:
            return f"It differs from this command in {', '.join(mismatches)}."
        return None if self.has_requested_families or self.has_calibration_set else self.describe_families()

    def find_substitute(self, candidates: Sequence[_Candidate]) -> _Candidate | None:
        """If only its families make a refit necessary, return a run with the same calibration set that needs none."""
        if self.has_requested_families or self.get_validation_error():
            return None
        matches = (run for run in candidates if run.platform_key == self.platform_key and run.has_requested_families)
        return next((run for run in matches if not run.get_validation_error()), None)

    def load(self, families: Sequence[Family]) -> TuningRun:
        with tracking.open_model_directory(f"runs:/{self.id}/model") as directory:
            return TuningRun(self.id, Ensemble.load(directory, families), self.has_requested_families)


def _check_platform(ensemble: Ensemble, test: LandmarkReader, any_platform: bool) -> tuple[str | None, bool]:
    """Return why the ensemble is not fitted for the samples' platform (or None), and whether it is usable anyway."""
    preprocessor = ensemble.preprocessor
    if not any_platform:
        preprocessor.expression_validator.validate(test.subsample, test.path)
    if evidence := preprocessor.get_platform_mismatch(test.subsample):
        return f"The samples are not from the platform that it was fitted for: {evidence}.", any_platform
    is_calibrated = ensemble.calibration_landmarks is not None
    if not (is_calibrated or preprocessor.source_platform.detect_shift(test.subsample)[0] is ShiftType.SAME):
        return "It has no offline set, and the samples are not in the units of the training set.", True
    return None, True


def _warn_about_skipped_runs(
    candidates: Sequence[_Candidate], selected: TuningRun | None, skip_reasons: Mapping[str, str]
) -> None:
    run_ids_by_reason = defaultdict(list)
    for candidate in candidates:
        if selected and candidate.id == selected.id:
            break
        if candidate.id in skip_reasons:
            run_ids_by_reason[skip_reasons[candidate.id]].append(candidate.id)
    for reason, run_ids in run_ids_by_reason.items():
        log.warning(f"Skipped the tuning run{'s' * (len(run_ids) > 1)} {', '.join(run_ids)}. {reason}")
    if not selected:
        log.info("No tuning run applies to this training set and these options, so each family uses its defaults.")
