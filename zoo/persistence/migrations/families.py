"""Migrates the state of a fitted family from format 1, preserving its predictions.

In format 1, `mlp`, `xgboost` and the approximate forms of `kernel` and `knn` predicted component scores from the
landmarks' projection on `axes`, and the matrix `basis` mapped those scores to the targets. Each function here returns
the family-specific keys of the new state, and the constant term of the scores, of shape (n_components,).
"""

import json

import numpy as np

from zoo.persistence.storage import Document

STEP_SHARPNESS = 1e20  # turns the tanh of a soft split into a step function


def migrate_format_1_state(family_name: str, state: Document) -> Document:
    migrations = {"knn": _migrate_knn, "kernel": _migrate_kernel, "mlp": _migrate_mlp, "xgboost": _migrate_xgboost}
    if family_name not in migrations or "basis" not in state:
        return state
    family_state, intercept = migrations[family_name](state["model"], state["basis"].shape[1])
    mean = state["mean"] + state["basis"] @ intercept.astype(np.float32)
    weights = np.hstack([state["weights"], state["basis"]])
    return {"mean": mean, "weights": weights, "axes": state["axes"]} | family_state


def _migrate_knn(model: Document, component_count: int) -> tuple[Document, np.ndarray]:
    return {"model": model}, np.zeros(component_count)


def _migrate_kernel(model: Document, component_count: int) -> tuple[Document, np.ndarray]:
    """Format 1 centred the kernel features. Centring the weights instead gives the same product."""
    mixing = model["dual"] - model["dual"].mean(axis=1, keepdims=True)
    kernel = {key: model[key] for key in ("anchors", "width", "level")}
    return {"model": kernel, "mixing": mixing}, np.zeros(component_count)


def _migrate_mlp(model: Document, component_count: int) -> tuple[Document, np.ndarray]:
    (hidden_weights, output_weights), (hidden_biases, output_biases) = model["weights"], model["biases"]
    hidden_layer = {"weights": [hidden_weights], "biases": [hidden_biases]}
    return {"model": hidden_layer, "mixing": output_weights.T}, output_biases


def _migrate_xgboost(model: Document, component_count: int) -> tuple[Document, np.ndarray]:
    """Express each tree as a linear function of its split features, which are -1 (left), 1 (right) or 0 (not reached).

    A node's value is the mean of its children's values, and its split's weight is half their difference. The booster's
    base score was 0. It is not read, because XGBoost versions load it differently.
    """
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(model["trees"]))
    forest = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    splits: list[tuple[int, float, int, int, int]] = []  # input index, threshold, depth, parent split, branch
    weights, intercept = [], np.zeros(component_count)

    def visit_node(tree: Document, component: int, node: int, depth: int, parent: int, branch: int) -> float:
        """Append the splits of the subtree at `node`, and return the node's value."""
        if tree["left_children"][node] < 0:
            return tree["split_conditions"][node]  # a leaf stores its value there
        index = len(splits)
        splits.append((tree["split_indices"][node], tree["split_conditions"][node], depth, parent, branch))
        left = visit_node(tree, component, tree["left_children"][node], depth + 1, index, -1)
        right = visit_node(tree, component, tree["right_children"][node], depth + 1, index, 1)
        weights.append((component, index, (right - left) / 2))
        return (left + right) / 2

    for tree, component in zip(forest["trees"], forest["tree_info"], strict=True):
        intercept[component] += visit_node(tree, component, 0, 0, 0, 0)
    mixing = np.zeros((component_count, len(splits)), np.float32)
    for component, index, weight in weights:
        mixing[component, index] = weight
    inputs, thresholds, depths, parents, branches = np.array(splits, float).reshape(-1, 5).T
    # XGBoost rounds an input to float32, and takes the right branch if it then equals the threshold.
    thresholds = (
        thresholds.astype(np.float32).astype(float) + np.nextafter(thresholds.astype(np.float32), -np.inf)
    ) / 2
    indices = {"input": inputs, "depth": depths, "parent": parents, "side": branches}
    steps = {"threshold": thresholds, "sharpness": np.full(len(thresholds), STEP_SHARPNESS)}
    return {"model": {key: row.astype(np.int32) for key, row in indices.items()} | steps, "mixing": mixing}, intercept
