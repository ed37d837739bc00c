"""A simulated miniature of GEO GSE92743: the same file names, layouts and gzip, and a few dozen simulated genes."""

import gzip
import io
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

LANDMARK_COUNT = 32  # measured by L1000
SHARED_LANDMARK_COUNT = 30  # of those, the ones in the training and RNA-seq files, as 970 of 978 are
TARGET_COUNT = 40
TRAINING_COUNT, PAIRED_COUNT, HOLDOUT_COUNT = 150, 60, 20


class Gse92743(NamedTuple):
    training: Path
    l1000: Path
    holdout: Path
    rnaseq: Path
    inst_info: Path
    gene_info: Path
    ols_weights: Path


def write_gse92743(directory: Path) -> Gse92743:
    """Each matrix has its own gene order. The L1000 files' inferred rows are noise, so using them lowers the score.

    The holdout is among the paired samples, as it very likely is in the real series.
    """
    rng = np.random.default_rng(0)
    gene_count = LANDMARK_COUNT + TARGET_COUNT
    entrez = rng.choice(np.arange(10, 90_000), gene_count, replace=False).astype(str)
    landmarks, targets = np.arange(LANDMARK_COUNT), np.arange(LANDMARK_COUNT, gene_count)
    shared = np.append(landmarks[:SHARED_LANDMARK_COUNT], targets)
    loadings, means = rng.normal(0, 0.6, (gene_count, 5)), rng.uniform(5, 11, (gene_count, 1))

    def simulate_expression(sample_count):
        return means + loadings @ rng.normal(size=(5, sample_count))

    def add_noise(values, std):
        return values + rng.normal(0, std, values.shape)

    def get_path(name):
        return directory / f"GSE92743_Broad_{name}.gz"

    def write_table(name, rows):
        get_path(name).write_bytes(gzip.compress("".join("\t".join(row) + "\n" for row in rows).encode()))
        return get_path(name)

    def write_gctx(name, values, genes, samples):
        order, content = rng.permutation(genes), io.BytesIO()
        with h5py.File(content, "w") as file:
            file.attrs["version"] = np.bytes_("GCTX1.0")
            file["0/DATA/0/matrix"] = values[order].T.astype(np.float32)
            file["0/META/ROW/id"] = entrez[order].astype("S")
            file["0/META/COL/id"] = np.array(samples, "S")
        get_path(name).write_bytes(gzip.compress(content.getvalue()))
        return get_path(name)

    def write_l1000(name, values, samples):
        values = values.copy()
        values[targets] = rng.normal(8, 2, (TARGET_COUNT, len(samples)))
        return write_gctx(name, values, shared, samples)

    directory.mkdir(parents=True, exist_ok=True)
    training, tissues = add_noise(simulate_expression(TRAINING_COUNT), 0.2), simulate_expression(PAIRED_COUNT)
    wells = [f"GTEX001_X1_B1:W{i:02}" for i in range(PAIRED_COUNT)]
    libraries = [f"GTEX-{i:04}-0526-SM-2D7W8" for i in range(PAIRED_COUNT)]
    l1000_values = add_noise(tissues, 0.3)
    shuffled = rng.permutation(PAIRED_COUNT)
    design = np.vstack([np.ones(TRAINING_COUNT), training[landmarks]])
    weights = np.linalg.lstsq(design.T, training.T)[0].T
    return Gse92743(
        write_gctx(
            "Affymetrix_training_Level3_Q2NORM_n100000x12320.gctx",
            training,
            shared,
            [f"GSM{1000 + i}" for i in range(TRAINING_COUNT)],
        ),
        write_l1000("GTEx_L1000_Level3_Q2NORM_n3176x12320.gctx", l1000_values, wells),
        write_l1000(
            "GTEx_L1000_Holdout_Level3_Q2NORM_n1000x12320.gctx",
            l1000_values[:, -HOLDOUT_COUNT:],
            wells[-HOLDOUT_COUNT:],
        ),
        write_gctx(
            "GTEx_RNAseq_Log2RPKM_q2norm_n3176x12320.gctx",
            add_noise(tissues - 4, 0.2)[:, shuffled],
            shared,
            [libraries[i] for i in shuffled],
        ),
        write_table(
            "GTEx_inst_info.txt",
            [("tissue", "rnaseq_id", "l1000_id"), *zip(["Lung", "Liver"] * 30, libraries, wells, strict=True)],
        ),
        write_table(
            "GTEx_gene_info.txt",
            [
                ("pr_gene_id", "pr_gene_symbol", "pr_gene_title", "pr_is_lm"),
                *(
                    (entrez[i], f"SIM{i}", f"simulated gene {i}", str(int(i < LANDMARK_COUNT)))
                    for i in range(gene_count)
                ),
            ],
        ),
        write_gctx("OLS_WEIGHTS_n979x11350.gctx", weights, targets, ["OFFSET", *entrez[landmarks]]),
    )
