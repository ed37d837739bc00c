"""The simulated inputs of the speed benchmark. Each is written to the current directory, unless it exists."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.classification import simulate_values
from pipelines.inference.simulation import BATCH_SIZE, Simulation
from zoo.chunks import split_into_chunks
from zoo.data.annotations import make_annotation_frame
from zoo.genes.table import GeneTable
from zoo.io.writing import write_matrix
from zoo.models.reference.differential import DifferentialFactorModel
from zoo.models.reference.expression import ExpressionFactorModel
from zoo.models.reference.model import ReferenceModel

WELLS_PER_PLATE, CONTROLS_PER_PLATE, REPLICATE_COUNT = 384, 24, 3
LIBRARY_GENE_COUNT, QUERY_COUNT, GENE_SET_SIZE = 10_174, 250, 100
LINCS_SHAPE = 12_328, 473_647  # of GSE92742's Level 5


@dataclass(frozen=True)
class Size:
    task: Simulation  # its offline and test samples are from another platform
    profile_count: int  # to predict with a saved model
    well_count: int  # of L1000 plates, and of the signatures to expand
    library_size: int  # signatures to query
    study_shape: tuple[int, int]  # a labelled study's samples and genes


SIZES = {
    "small": Size(Simulation(300, 3_000, 1_000, 200, 300, True), 1_000, WELLS_PER_PLATE, 2_000, (60, 2_000)),
    "large": Size(
        Simulation(970, 11_350, 100_000, 2_500, 1_000, True), 30_000, 27 * WELLS_PER_PLATE, 20_000, (200, 20_000)
    ),
}


def write_input(name: str, size: Size) -> None:
    """Write the file `name`. Does nothing if it exists or is not an input."""
    if Path(name).exists():
        return
    task, rng = size.task, np.random.default_rng(0)
    match name:
        case "prediction.csv":
            batches = (batch[task.n_landmarks :] for batch in task.generate_batches("test", task.n_test))
            write_matrix(
                name, (batch + rng.normal(size=batch.shape) for batch in batches), (task.n_targets, task.n_test)
            )
        case "plates.gctx" | "signatures.gctx":
            _write_l1000(name, size.well_count)
        case "million_signatures.gctx":
            _write_l1000(name, 1_000_000)
        case "library.gctx":
            _write_library(name, (LIBRARY_GENE_COUNT, size.library_size))
        case "lincs_library.gctx":
            _write_library(name, LINCS_SHAPE)
        case "one_query.gmt" | "queries.gmt":
            _write_gene_sets(name, 1 if name == "one_query.gmt" else QUERY_COUNT)
        case "study.gct" | "labels.txt":
            codes = np.arange(size.study_shape[0]) % 2
            values = simulate_values(codes, size.study_shape[1], 1, rng).T
            annotations = _make_names("gene", len(values)), _make_names("sample", len(codes))
            write_matrix("study.gct", [values], values.shape, *annotations)
            np.savetxt("labels.txt", np.array(["a", "b"])[codes], "%s")
        case _:
            _write_task_file(name, size)


def _make_names(prefix: str, count: int) -> pd.DataFrame:
    return make_annotation_frame(f"{prefix}_{number}" for number in range(count))


def _write_task_file(name: str, size: Size) -> None:
    task, gene_count = size.task, size.task.n_landmarks + size.task.n_targets
    landmarks, targets, all_genes = slice(task.n_landmarks), slice(task.n_landmarks, None), slice(None)
    contents = {
        "training": ("training", task.n_training, all_genes),
        "landmarks": ("offline", task.n_calibration, landmarks),
        "truth": ("offline", task.n_calibration, targets),
        "test": ("test", task.n_test, landmarks),
        "test_truth": ("test", task.n_test, targets),
        "profiles": ("profiles", size.profile_count, landmarks),
    }
    if (stem := name.partition(".")[0]) in contents:
        split, sample_count, rows = contents[stem]
        genes, samples = _make_names("gene", gene_count)[rows], _make_names(split, sample_count)
        batches = (batch[rows] for batch in task.generate_batches(split, sample_count))
        write_matrix(name, batches, (len(genes), sample_count), *((genes, samples) if ".gctx" in name else ()))


def _write_l1000(name: str, count: int) -> None:
    """Write landmarks drawn from the reference: signatures, or wells of one cell line with such changes."""
    reference, rng = ReferenceModel.load_builtin(), np.random.default_rng(0)
    rows, is_plate = np.flatnonzero(reference.genes["is_landmark"] == "1"), name == "plates.gctx"

    def draw(model: DifferentialFactorModel | ExpressionFactorModel, sample_count: int) -> np.ndarray:
        loadings = model.factors.values[:, rows]
        common = loadings.T @ rng.standard_normal((len(loadings), sample_count), np.float32)
        # A new study has about twice the fitted unique variance.
        unique = np.sqrt(2 * model.unique_variance[rows, None]) * rng.standard_normal(common.shape, np.float32)
        return model.std[rows, None] * (common + unique)

    def generate_batches() -> Iterator[np.ndarray]:
        expression = reference.get_expression_model()
        cell_line = (expression.mean[rows, None] + draw(expression, 1)).clip(1)
        for chunk in split_into_chunks(count, BATCH_SIZE):
            changes = draw(reference.differential, chunk.stop - chunk.start)
            changes /= changes.std()
            yield cell_line + changes / 3 if is_plate else changes

    plates, wells = np.divmod(np.arange(count if is_plate else 0), WELLS_PER_PLATE)
    is_control = wells < CONTROLS_PER_PLATE
    compounds = [f"drug_{plate}_{well // REPLICATE_COUNT}" for plate, well in zip(plates, wells, strict=True)]
    metadata = {
        "det_plate": [f"plate_{plate}" for plate in plates],
        "pert_type": np.where(is_control, "ctl_vehicle", "trt_cp").tolist(),
        "pert_id": np.where(is_control, "DMSO", compounds).tolist(),
    }
    samples = make_annotation_frame(_make_names("well", count).index, metadata.items() if is_plate else ())
    write_matrix(
        name, generate_batches(), (len(rows), count), make_annotation_frame(reference.genes.index[rows]), samples
    )


def _write_library(name: str, shape: tuple[int, int]) -> None:
    """Write independent normal values, under the ids of the first L1000 genes."""
    rng, genes = np.random.default_rng(0), make_annotation_frame(GeneTable.load_builtin().genes.index[: shape[0]])
    batches = (
        rng.standard_normal((chunk.stop - chunk.start, shape[0]), np.float32).T
        for chunk in split_into_chunks(shape[1], BATCH_SIZE)
    )
    write_matrix(name, batches, shape, genes, _make_names("signature", shape[1]))


def _write_gene_sets(name: str, query_count: int) -> None:
    rng, genes = np.random.default_rng(0), GeneTable.load_builtin().genes.index[:LIBRARY_GENE_COUNT]
    with Path(name).open("w") as output:
        for index in range(query_count):
            for suffix, members in zip(("UP", "DN"), rng.choice(genes, (2, GENE_SET_SIZE), replace=False), strict=True):
                print(f"query_{index}_{suffix}", "simulated", *members, sep="\t", file=output)
