"""Decides which platform a model is fitted for, from the landmarks of the calibration set and of the test samples."""

import logging
from dataclasses import dataclass

import numpy as np

from zoo.errors import InputError
from zoo.metrics.distributions import compute_mean_quantiles, subsample_columns
from zoo.preprocessing.platforms import MIN_LANDMARK_COUNT, ShiftType, TargetPlatform, TrainingPlatform

ALIGNMENTS = ("auto", "none", "samples", "genes")
MAX_SAMPLE_COUNT = 4000  # of a batch, to fit an alignment
SHIFT_DESCRIPTIONS = {
    ShiftType.SAME: "Same platform as the training set.",
    ShiftType.OTHER_UNITS: "The training set's platform, in other units: {}.",
    ShiftType.GENE_OFFSETS: "The training set's platform, with an offset for each gene: {}.",
    ShiftType.OTHER_PLATFORM: "Another platform than the training set's: {}.",
}

log = logging.getLogger("genezoo")


@dataclass(frozen=True)
class PlatformDecision:
    source_platform: TrainingPlatform
    target_platform: TargetPlatform | None  # None for the training platform, in any units
    shift_type: ShiftType
    has_domain_shift: bool  # whether the landmarks are aligned, and the families fitted for noisy landmarks
    uses_calibration_set: bool
    batch_quantiles: np.ndarray | None  # of a batch that needs only a unit conversion
    gene_alignment_samples: np.ndarray | None  # the samples that set each landmark's mean and SD, if any do
    description: str


def decide_platform(
    platform: TrainingPlatform, calibration_landmarks: np.ndarray | None, test_landmarks: np.ndarray | None, align: str
) -> PlatformDecision:
    """Return the decision for `align`, which is one of ALIGNMENTS."""
    batches = [
        subsample_columns(each, MAX_SAMPLE_COUNT)
        for each in (calibration_landmarks, test_landmarks)
        if each is not None
    ]
    uses_calibration_set = calibration_landmarks is not None
    shifts = [platform.detect_shift(batch, uses_calibration_set and not index) for index, batch in enumerate(batches)]
    cross_platform_indices = [index for index, shift in enumerate(shifts) if shift[0] is ShiftType.OTHER_PLATFORM]
    if align == "auto" and len(batches) == 2 and cross_platform_indices:
        shifted, other = batches if cross_platform_indices[0] == 0 else batches[::-1]
        if mismatch := TargetPlatform.fit(shifted, platform.is_heterogeneous(shifted)).get_mismatch(other, platform):
            log.warning(f"The offline set is not used: the samples to predict are from another platform ({mismatch}).")
            return decide_platform(platform, None, test_landmarks, align)

    shift_type, evidence = shifts[min(cross_platform_indices, default=0)] if shifts else (ShiftType.SAME, "")
    has_domain_shift = bool(cross_platform_indices) if align == "auto" else align != "none"
    if has_domain_shift and not batches:
        raise InputError(f"`align=` is {align!r}, which needs landmarks from the other platform, but none were given.")
    heterogeneous_batches = []
    if has_domain_shift:
        heterogeneous_batches = [batch for batch in batches if align == "genes" or platform.is_heterogeneous(batch)]
        if not heterogeneous_batches and len(batches) == 2 and platform.is_heterogeneous(np.hstack(batches)):
            heterogeneous_batches = batches
    aligns_genes = bool(heterogeneous_batches) and align in ("auto", "genes")
    converts_units = align == "auto" and shift_type in (ShiftType.OTHER_UNITS, ShiftType.GENE_OFFSETS)

    finding = SHIFT_DESCRIPTIONS[shift_type].format(evidence)
    if not platform.has_samples:
        finding = "The model is a reference, which accepts any platform."
    elif len(platform.quantiles) < MIN_LANDMARK_COUNT:
        finding = f"With fewer than {MIN_LANDMARK_COUNT} landmarks, the platform is assumed to be the training set's."
    request = "" if align == "auto" else f" Alignment {align!r} was requested."
    if aligns_genes:
        action = "The landmarks are aligned sample by sample, then gene by gene."
    elif has_domain_shift:
        reason = ", and not gene by gene, since the batch is homogeneous" if align == "auto" else ""
        action = f"The landmarks are aligned sample by sample{reason}."
    elif converts_units:
        action = "One monotone map converts the landmarks to the training set's units."
    else:
        action = "The landmarks are used as they are."
    has_target_platform = has_domain_shift or cross_platform_indices
    return PlatformDecision(
        platform,
        TargetPlatform.fit(np.hstack(batches), bool(heterogeneous_batches)) if has_target_platform else None,
        shift_type,
        has_domain_shift,
        uses_calibration_set,
        compute_mean_quantiles(batches[0]) if converts_units else None,
        np.hstack(heterogeneous_batches) if aligns_genes else None,
        f"{finding}{request} {action}",
    )
