"""Measures the error rates, power and time of the tests of `genezoo signatures`, on the plates in ../shared/data.

python -m benchmarks.significance
python -m benchmarks.significance --gseapy PYTHON    also preranked GSEA, through an interpreter that has GSEApy
"""

import argparse
import logging
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import zoo
from benchmarks.reference import DATA_DIRECTORY
from zoo.analysis.fdr import FDR
from zoo.genes.l1000 import load_l1000_genes
from zoo.models.reference.model import ReferenceModel

SINGLE_PLATES, REPLICATE_PLATES = ("test_l1000.gct", "cpc006_a375.gct"), "ljp005_mcf7_four_plates.gctx"
FOLD_COUNT = 4  # a quarter of the vehicle positions are relabelled at a time, so each is tested once
LANDMARK_COUNT = 978
EXPECTED_DECREASES = {"CGP-60474": "HALLMARK_E2F_TARGETS", "torin-2": "HALLMARK_MTORC1_SIGNALING"}  # CDK, mTOR
GSEAPY_SCRIPT = """
import sys, time, gseapy
for path in sys.argv[2:]:
    start = time.process_time()
    result = gseapy.prerank(rnk=path, gene_sets=sys.argv[1], threads=1, seed=0, outdir=None).res2d
    print(time.process_time() - start, (result["NOM p-val"] < 0.05).mean(), (result["FDR q-val"] < 0.05).sum())
"""


def iter_relabelled_plates(file_name: str) -> Iterator[Any]:
    """Yield AnnData in which some vehicle positions are treatments, with `pert_id` "vehicle POSITION"."""
    plates = zoo.read_anndata(DATA_DIRECTORY / "formats" / file_name)
    is_vehicle, positions = plates.obs["pert_type"].str.lower() == "ctl_vehicle", plates.obs["det_well"]
    for fold in range(FOLD_COUNT):
        relabelled, is_relabelled = plates.copy(), positions.isin(positions[is_vehicle].unique()[fold::FOLD_COUNT])
        relabelled.obs.loc[is_relabelled, "pert_type"] = "trt_cp"
        relabelled.obs.loc[is_relabelled, "pert_id"] = "vehicle " + positions[is_relabelled]
        yield relabelled


def count_calls(file_names: tuple[str, ...], by: str | None) -> dict[str, str]:
    """Return how many relabelled vehicles, and which share of the treatments, are active or have a pathway."""
    tables = []
    for plates in (plates for name in file_names for plates in iter_relabelled_plates(name)):
        result = zoo.signatures(plates, by=by)
        pathways = result.uns["pathways"].groupby("signature")
        p_value_shares = pathways["p_value"].agg(lambda p_values: (p_values < 0.05).mean())
        tables.append(result.obs.assign(has_pathway=pathways["q_value"].min() < FDR, p_value_share=p_value_shares))
    table = pd.concat(tables)
    is_vehicle = table["pert_id"].str.startswith("vehicle ")
    vehicles, treatments = table[is_vehicle], table[~is_vehicle]
    return {
        "Vehicles active": f"{vehicles['active'].sum()} of {len(vehicles)}",
        "Vehicles with a pathway": f"{vehicles['has_pathway'].sum()} of {len(vehicles)}",
        "Vehicles' sets with p < .05": f"{vehicles['p_value_share'].mean():.1%}",
        "Treatments active": f"{treatments['active'].mean():.1%}",
        "Treatments with a pathway": f"{treatments['has_pathway'].mean():.1%}",
    }


def count_expected_decreases() -> dict[str, dict[str, str]]:
    """Return at how many doses each inhibitor in `EXPECTED_DECREASES` significantly lowers its gene set."""
    pathways, rows = zoo.signatures(DATA_DIRECTORY / "formats" / REPLICATE_PLATES).pathways, {}
    for compound, gene_set in EXPECTED_DECREASES.items():
        doses = pathways[pathways["signature"].str.startswith(compound) & (pathways["gene_set"] == gene_set)]
        is_lowered = (doses["score"] < 0) & (doses["q_value"] < FDR)
        rows[compound] = {"Gene set": gene_set, "Doses that lower it": f"{is_lowered.sum()} of {len(doses)}"}
    return rows


def simulate_null_plates(replicate_count: int, plate_count: int = 100, control_count: int = 20) -> dict[str, str]:
    """Return the calibration of p-values on simulated plates of five inert treatments, with correlated noise."""
    rng, model = np.random.default_rng(replicate_count), ReferenceModel.load_builtin().differential
    treatments = ["DMSO"] * control_count + list("abcde") * replicate_count
    metadata = pd.MultiIndex.from_product([range(plate_count), treatments], names=["cell", "treatment"]).to_frame(
        index=False
    )
    metadata.index = "sample" + metadata.index.astype(str)
    factors = model.factors.values[:, :LANDMARK_COUNT]
    noise = rng.standard_normal((len(metadata), len(factors))) @ factors + rng.standard_normal(
        (len(metadata), LANDMARK_COUNT)
    )
    wells = pd.DataFrame(8 + 0.2 * noise, metadata.index, load_l1000_genes().index[:LANDMARK_COUNT])
    result = zoo.signatures(wells, sample_info=metadata)
    row = {}
    for name, p_values in (("Activity", result.table["p_value"]), ("Pathways", result.pathways["p_value"])):
        row[f"{name}: p < .05"] = f"{(p_values < 0.05).mean():.1%}"
        row[f"{name}: KS distance"] = f"{stats.kstest(p_values, 'uniform').statistic:.3f}"
    return row


def compare_with_gseapy(interpreter: str) -> dict[str, dict[str, str]]:
    """Return the CPU time and false positives of both methods, on the vehicles of one fold of the first plate."""
    plates = next(iter_relabelled_plates(SINGLE_PLATES[0]))
    with tempfile.TemporaryDirectory() as name:
        directory, start = Path(name), time.process_time()
        table = zoo.signatures(plates, directory / "out.gctx")
        seconds = time.process_time() - start
        pathways = pd.read_csv(directory / "out.pathways.csv")
        vehicles = table[table["pert_id"].str.startswith("vehicle ")]
        pathways = pathways[pathways["signature"].isin(vehicles.index)].groupby("signature")
        zoo.signatures(
            plates, directory / "vehicles.gctx", rnk=directory, where={"pert_id": vehicles["pert_id"].tolist()}
        )
        gene_sets = DATA_DIRECTORY / "gene_sets" / "h.all.v2024.1.Hs.symbols.gmt"
        command = [interpreter, "-c", GSEAPY_SCRIPT, gene_sets, *directory.glob("*.rnk")]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    gseapy = np.loadtxt(output.splitlines()).T
    p_value_share = pathways["p_value"].agg(lambda p_values: (p_values < 0.05).mean()).mean()
    results = {
        "genezoo, whole analysis": (seconds, p_value_share, pathways["q_value"].min() < FDR),
        "GSEApy prerank, extrapolated": (gseapy[0].mean() * len(table), gseapy[1].mean(), gseapy[2] > 0),
    }
    return {
        method: {
            f"CPU seconds for {len(table)} signatures": f"{seconds:,.1f}",
            "Vehicles' sets with p < .05": f"{share:.1%}",
            "Vehicles with a pathway": f"{has_pathway.sum()} of {len(has_pathway)}",
        }
        for method, (seconds, share, has_pathway) in results.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gseapy", metavar="PYTHON", help="a Python interpreter that has GSEApy")
    interpreter = parser.parse_args().gseapy
    logging.disable(logging.WARNING)
    real_plates = {
        "Two A375 plates, single wells": count_calls(SINGLE_PLATES, by="id"),
        "Four MCF7 plates, replicated": count_calls((REPLICATE_PLATES,), by=None),
    }
    simulated_plates = {f"Simulated, {count} replicates": simulate_null_plates(count) for count in (1, 3, 10)}
    tables = [real_plates, count_expected_decreases(), simulated_plates]
    for table in [*tables, *([compare_with_gseapy(interpreter)] if interpreter else [])]:
        print(pd.DataFrame(table).T.to_string(), end="\n\n")


if __name__ == "__main__":
    main()
