"""Speed baselines, written with the usual tools. Run as `python baseline.py FUNCTION ARGUMENTS...`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

BATCH_SIZE = 2000
MATRIX_PATH = "0/DATA/0/matrix"


def fit_ridge(training_path: str, test_path: str, output_path: str) -> None:
    """Fit one linear model and predict with it, on headerless CSV files."""
    from sklearn.linear_model import Ridge

    training, test = (np.loadtxt(path, np.float32, delimiter=",").T for path in (training_path, test_path))
    landmarks, targets = np.hsplit(training, [test.shape[1]])
    np.savetxt(output_path, Ridge(1e-3).fit(landmarks, targets).predict(test).T, "%.4f", ",")


def multiply_matrix(input_path: str, output_path: str, target_count: str) -> None:
    """Compute one float32 matrix product, from one GCTX file to another."""
    import h5py

    with h5py.File(input_path) as source, h5py.File(output_path, "w") as destination:
        landmarks = source[MATRIX_PATH]
        weights = np.random.default_rng(0).random((landmarks.shape[1], int(target_count)), np.float32)
        targets = destination.create_dataset(MATRIX_PATH, (len(landmarks), int(target_count)), np.float32)
        for start in range(0, len(landmarks), BATCH_SIZE):
            targets[start : start + BATCH_SIZE] = landmarks[start : start + BATCH_SIZE] @ weights


def score_prediction(prediction_path: str, truth_path: str) -> None:
    """Print the mean ScoreRaw of two headerless CSV files, computed in float64."""
    from scipy.stats import rankdata, zscore

    paths = prediction_path, truth_path
    predicted, observed = (zscore(rankdata(np.loadtxt(path, delimiter=","), axis=1), 1) for path in paths)
    scores = []
    for start in range(0, len(observed), BATCH_SIZE):
        correlations = predicted[start : start + BATCH_SIZE] @ observed.T / observed.shape[1]
        diagonal = correlations.diagonal(start)[:, None]
        ranks = (correlations < diagonal).sum(axis=1) + ((correlations == diagonal).sum(axis=1) + 1) / 2
        scores.append((diagonal[:, 0].clip(0) + ranks / len(observed)) / 2)
    print(np.concatenate(scores).mean())


def read_library(library_path: str) -> None:
    """Read every value of a GCTX file once."""
    print(sum(len(batch) for batch in _iter_batches(library_path)))


def score_gene_sets(library_path: str, *gmt_paths: str) -> None:
    """Compute the enrichment score of each gene set in each signature, one set at a time. WTCS is two of those."""
    import h5py

    with h5py.File(library_path) as file:
        genes = file["0/META/ROW/id"][:].astype(str)
    lines = [line for path in gmt_paths for line in Path(path).read_text().splitlines()]
    gene_sets, scores = [np.flatnonzero(np.isin(genes, line.split("\t")[2:])) for line in lines], []
    for signatures in _iter_batches(library_path):
        ranks = np.empty(signatures.shape, np.int16)
        np.put_along_axis(ranks, np.argsort(-signatures), np.arange(len(genes))[None], axis=1)
        for members in gene_sets:
            order = np.argsort(member_ranks := ranks[:, members])
            steps = np.abs(np.take_along_axis(signatures[:, members], order, axis=1))
            steps /= steps.sum(axis=1, keepdims=True)
            misses = np.take_along_axis(member_ranks, order, axis=1) - np.arange(len(members), dtype=np.float32)
            peaks = steps.cumsum(axis=1) - misses / (len(genes) - len(members))
            highest, lowest = peaks.max(axis=1), (peaks - steps).min(axis=1)
            scores.append(np.where(highest + lowest > 0, highest, lowest))
    print(np.concatenate(scores).mean())


def _iter_batches(path: str) -> Iterator[np.ndarray]:
    import h5py

    with h5py.File(path) as file:
        for start in range(0, len(file[MATRIX_PATH]), BATCH_SIZE):
            yield file[MATRIX_PATH][start : start + BATCH_SIZE]


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
