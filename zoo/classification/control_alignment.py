"""`align="controls"`: alignment of samples from another laboratory by known controls measured with them.

A sample's score is expressed in standard deviations from the mean score of the controls. Other samples do not enter
that, so the calls are valid at any prevalence, and for a single new sample.
"""

import numpy as np

from zoo.classification.missing_genes import compute_missing_ratios
from zoo.classification.panel_model import PanelModel
from zoo.classification.predictions import Predictions, Rejection
from zoo.classification.study_normalisation import NormalisedStudy
from zoo.errors import InputError

MIN_CONTROL_COUNT = 3  # each control is scored against the others, and a variance needs two
# The assumed distance between the classes, in control SDs; the boundary is at half of it. The distance in training
# does not transfer: on tuberculosis and tumour studies, its midpoint lowered balanced accuracy by up to .10.
CLASS_SEPARATION = 3.2
# The variance of a few controls' scores is shrunk towards the one that the markers' variances imply.
VARIANCE_PRIOR_COUNT, PRIOR_MARKER_CORRELATION = 6, 0.2


def predict_with_controls(
    model: PanelModel, values: np.ndarray, panel: np.ndarray, is_control: np.ndarray, control_code: int
) -> Predictions:
    """Return predictions at equal class priors. `values` holds all measured genes, and `panel` indexes them.

    The samples in the mask `is_control` belong to class `control_code`. Each is scored against the other controls.
    """
    is_missing = np.isnan(values[:, panel])
    is_missing |= (~is_missing[is_control]).sum(axis=0) < MIN_CONTROL_COUNT
    logs = np.ma.masked_array(NormalisedStudy(values).logs[:, panel], is_missing, dtype=float)
    max_deviations = np.ptp(model.bounds, axis=0)
    deviations = (logs - logs[is_control].mean(axis=0)).filled(0).clip(-max_deviations, max_deviations)

    is_case = np.arange(len(model.bias)) != control_code
    weights = model.weights - model.weights[:, [control_code]]
    centred_scores, score_stds = _standardise_scores(deviations, weights[:, is_case], is_control)
    if not score_stds.all() and not is_missing[:, model.is_marker].all():
        raise InputError("The samples in `controls=` do not vary in the panel's markers. Give independent controls.")
    # The difference in log odds between the class means is the model's own, capped at that of two unit Gaussians.
    mean_differences = model.class_means - model.class_means[control_code]
    logit_ranges = np.clip((mean_differences * weights.T).sum(axis=1)[is_case], 1, CLASS_SEPARATION**2)
    slopes = logit_ranges / (CLASS_SEPARATION * np.maximum(score_stds, 1e-9))
    case_logits = (slopes * centred_scores - logit_ranges / 2).max(axis=1, keepdims=True)
    # Among several case classes, the model's own discriminants decide, on deviations in log units.
    case_scores = (deviations + model.class_means[control_code]) @ weights[:, is_case]
    case_scores -= ((model.class_means + model.class_means[control_code]) * weights.T).sum(axis=1)[is_case] / 2
    scores = np.zeros((len(values), len(is_case)))
    scores[:, is_case] = case_logits + case_scores - case_scores.max(axis=1, keepdims=True)

    weights[:, is_case] *= np.median(slopes, axis=0)
    ratios = compute_missing_ratios(is_missing, scores, weights, model.bounds - model.class_means[control_code])
    return Predictions.from_checks(scores, is_missing, {Rejection.MISSING_GENES: ratios})


def _standardise_scores(
    deviations: np.ndarray, weights: np.ndarray, is_control: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's scores minus the controls' mean, and the SD of that difference for a new control."""
    centred_scores, score_variances, counts = compare_with_controls(deviations @ weights, is_control)
    marker_variances = compare_with_controls(deviations, is_control)[1]
    prior_variances = (1 - PRIOR_MARKER_CORRELATION) * marker_variances @ weights**2
    prior_variances += PRIOR_MARKER_CORRELATION * (np.sqrt(marker_variances) @ np.abs(weights)) ** 2
    square_sums = (counts - 1) * score_variances + VARIANCE_PRIOR_COUNT * prior_variances
    return centred_scores, np.sqrt(square_sums / (counts - 1 + VARIANCE_PRIOR_COUNT) * (1 + 1 / counts))


def compare_with_controls(values: np.ndarray, is_control: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `values` minus the controls' mean, the controls' variance, and their count (n_samples, 1).

    In a control's row, all three exclude that control.
    """
    centred = values - values[is_control].mean(axis=0)
    own_values, counts = centred * is_control[:, None], is_control.sum() - is_control[:, None]
    means = -own_values / counts
    square_sums = (centred[is_control] ** 2).sum(axis=0) - own_values**2 - counts * means**2
    return centred - means, square_sums.clip(0) / (counts - 1), counts
