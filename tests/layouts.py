"""One study, formatted in the layouts of the field's tools."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from zoo.genes.matching import make_gene_frame, match_genes
from zoo.genes.table import GeneTable

LANDMARKS = GeneTable.load_builtin().genes.iloc[:300]


class Gene(NamedTuple):
    entrez: str
    symbol: str
    ensembl: str
    probe: str
    values: list[str]


def format_table(header, rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in [*([header] if header else []), *rows])


def interleave_values(values, *others):
    return [part for value in values for part in (value, *others)]


def format_samples_as_rows(genes, samples, name, before=None, after=None):
    """Return a row for each sample, with other columns `before` and `after` the genes."""
    before, after = before or {}, after or {}
    rows = (
        [sample, *(f(i) for f in before.values()), *(g.values[i] for g in genes), *(f(i) for f in after.values())]
        for i, sample in enumerate(samples)
    )
    return format_table(["", *before, *map(name, genes), *after], rows, ",")


def make_id_layout(name, index_name="gene"):
    return lambda genes, samples: format_table([index_name, *samples], ([name(g), *g.values] for g in genes))


format_by_symbol = make_id_layout(lambda g: g.symbol)


LAYOUTS = {
    "symbols": format_by_symbol,
    "probes": make_id_layout(lambda g: g.probe),
    "entrez": make_id_layout(lambda g: g.entrez),
    "ensembl|symbol": make_id_layout(lambda g: f"{g.ensembl}.4|{g.symbol}"),
    "symbol_ensembl": make_id_layout(lambda g: f"{g.symbol}_{g.ensembl}"),
    "symbol|entrez|type": make_id_layout(lambda g: f"{g.symbol}|{g.entrez}|protein_coding"),
    "probe:symbol": make_id_layout(lambda g: f"{g.probe}:{g.symbol}"),
    "probe_symbol": make_id_layout(lambda g: f"{g.probe}_{g.symbol}"),
    "symbol (probe)": make_id_layout(lambda g: f"{g.symbol} ({g.probe})"),
    "NCBI's annotation": make_id_layout(lambda g: f"gene-{g.symbol}"),
    "Cluster": lambda genes, samples: format_table(
        ["UID", "GWEIGHT", *samples], [["EWEIGHT", "", *[1] * len(samples)], *([g.symbol, 1, *g.values] for g in genes)]
    ),
    "long, with no header": lambda genes, samples: format_table(
        None, ([g.symbol, s, g.values[i]] for g in genes for i, s in enumerate(samples))
    ),
    "long, with a number for each sample": lambda genes, samples: format_table(
        ["gene", "sample", "value", "weight"],
        ([g.symbol, s, g.values[i], i + 0.5] for g in genes for i, s in enumerate(samples)),
    ),
    "ids last": lambda genes, samples: format_table([*samples, "gene"], ([*g.values, g.symbol] for g in genes)),
    "entrez:symbol": make_id_layout(lambda g: f"{g.entrez}:{g.symbol}"),
    "symbol_entrez": make_id_layout(lambda g: f"{g.symbol}_{g.entrez}"),
    "featureCounts": lambda genes, samples: (
        "# Program:featureCounts v2.0.6; Command:featureCounts\n"
        + format_table(
            ["Geneid", "Chr", "Start", "End", "Strand", "Length", *samples],
            ([g.ensembl, "1;1;1;1", "10;20;30;40", "15;25;35;45", "+;+;+;+", 20, *g.values] for g in genes),
        )
    ),
    "featureCounts as CSV": lambda genes, samples: LAYOUTS["featureCounts"](genes, samples).replace("\t", ","),
    "HTSeq": lambda genes, samples: (
        format_by_symbol(genes, samples)
        + format_table(None, ([name, *[900] * len(samples)] for name in ("__no_feature", "__ambiguous")))
    ),
    "STAR": lambda genes, samples: format_table(
        ["", *samples], [["N_unmapped", *[900] * len(samples)], *([g.ensembl, *g.values] for g in genes)]
    ),
    "RES": lambda genes, samples: format_table(
        ["Description", "Accession", *interleave_values(samples, "")],
        [
            ["", *interleave_values(["scale factor=1"] * len(samples), "")],
            [len(genes)],
            *([f"the {g.symbol} gene", g.probe, *interleave_values(g.values, "P")] for g in genes),
        ],
    ),
    "calls": lambda genes, samples: format_table(
        ["probe", *interleave_values(samples, "call")],
        ([g.probe, *interleave_values(g.values, "A")] for g in genes),
        ",",
    ),
    "Illumina": lambda genes, samples: (
        "[Header]\nGSGX Version\t1.9.0\n[Sample Probe Profile]\n"
        + format_table(
            [
                "TargetID",
                "ProbeID",
                *(f"{s}.{q}" for s in samples for q in ("AVG_Signal", "Detection Pval", "NARRAYS")),
            ],
            ([g.symbol, 6_450_255 + i, *interleave_values(g.values, 0.01, 1)] for i, g in enumerate(genes)),
        )
    ),
    "Illumina at GEO": lambda genes, samples: format_table(
        ["ID_REF", *interleave_values(samples, "Detection Pval"), "SYMBOL"],
        ([f"ILMN_{i}", *interleave_values(g.values, "<0.01"), g.symbol] for i, g in enumerate(genes)),
    ),
    "cBioPortal": lambda genes, samples: format_table(
        ["Hugo_Symbol", "Entrez_Gene_Id", *samples],
        ([g.symbol if i % 2 else "NA", g.entrez if i != 1 else "", *g.values] for i, g in enumerate(genes)),
    ),
    "Firehose": lambda genes, samples: format_table(
        ["Hybridization REF", *samples],
        [
            ["gene_id", *["normalized_count"] * len(samples)],
            *([f"{g.symbol if i else '?'}|{g.entrez}", *g.values] for i, g in enumerate(genes)),
        ],
    ),
    "Firehose, three quantities": lambda genes, samples: format_table(
        ["Hybridization REF", *(sample for sample in samples for _ in range(3))],
        [
            ["gene_id", *["scaled_estimate", "raw_count", "transcript_id"] * len(samples)],
            *([f"{g.symbol}|{g.entrez}", *interleave_values(g.values, 77, "uc001.1")] for g in genes),
        ],
    ),
    "DepMap": lambda genes, samples: format_samples_as_rows(genes, samples, lambda g: f"{g.symbol} ({g.entrez})"),
    "DepMap through R": lambda genes, samples: format_samples_as_rows(
        genes, samples, lambda g: f"{g.symbol}..{g.entrez}."
    ),
    "covariates": lambda genes, samples: format_samples_as_rows(
        genes,
        samples,
        lambda g: g.symbol,
        {"age": lambda i: 50 + i, "sex": lambda i: "FM"[i % 2]},
        {"tumour_purity": lambda i: i / 20, "label": lambda i: i % 2, "site": lambda i: "lung"},
    ),
    "classes among the genes": lambda genes, samples: format_table(
        ["sample", *(g.symbol for g in genes[:3]), "arm", *(g.symbol for g in genes[3:])],
        ([s, *(g.values[i] for g in genes[:3]), "x", *(g.values[i] for g in genes[3:])] for i, s in enumerate(samples)),
    ),
    "GTEx": lambda genes, samples: (
        f"#1.3\n{len(genes)}\t{len(samples)}\t2\t0\n"
        + format_table(
            ["id", "Name", "Description", *samples],
            ([i, f"{g.ensembl}.5", g.symbol, *g.values] for i, g in enumerate(genes)),
        )
    ),
    "filtered row numbers": lambda genes, samples: format_table(
        ["id", "name", *samples], ([3 * i + 9, g.symbol, *g.values] for i, g in enumerate(genes))
    ),
    "GCT without descriptions": lambda genes, samples: (
        f"#1.2\n{len(genes)}\t{len(samples)}\n" + format_by_symbol(genes, samples)
    ),
    "SOFT DataSet": lambda genes, samples: (
        "^DATASET = GDS1\n#ID_REF = probe\n!dataset_table_begin\n"
        + format_table(
            ["ID_REF", "IDENTIFIER", *samples, "GI"], ([i + 1, g.symbol, *g.values, 1234] for i, g in enumerate(genes))
        )
        + "!dataset_table_end\n"
    ),
    "SOFT family": lambda genes, samples: (
        "^PLATFORM = GPL1\n!platform_table_begin\n"
        + format_table(["ID", "Gene Symbol"], ([i + 1, g.symbol] for i, g in enumerate(genes)))
        + "!platform_table_end\n"
        + "".join(
            f"^SAMPLE = {sample}\n!sample_table_begin\n"
            + format_table(
                ["ID_REF", "VALUE", "ABS_CALL"], ([i + 1, g.values[index], "P"] for i, g in enumerate(genes))
            )
            + "!sample_table_end\n"
            for index, sample in enumerate(samples)
        )
    ),
    "pamr": lambda genes, samples: format_table(
        ["", "", *samples],
        [["", "", *["Tumour"] * len(samples)], *([f"GENE{i}", g.symbol, *g.values] for i, g in enumerate(genes))],
    ),
    "classes above the header": lambda genes, samples: (
        format_table(["", *["case"] * len(samples)], []) + format_by_symbol(genes, samples)
    ),
    "classes below": lambda genes, samples: (
        format_by_symbol(genes, samples)
        + format_table(["Group", *(i % 2 for i in range(len(samples)))], [["site", *["lung"] * len(samples)]])
    ),
    "notes": lambda genes, samples: (
        format_by_symbol(genes, samples).replace("\n", "\tchecked twice\n", 2).replace("checked twice", "", 1)
        + "Values are log2.\n"
        + "Source: our lab"
        + "\t" * len(samples)
        + "\n"
    ),
    "annotation and statistics last": lambda genes, samples: format_table(
        ["", *samples, "mean", "logFC", "adj.P.Val", "Length", "entrez_id", "comment"],
        ([i + 1, *g.values, 5.5, "-Inf", 0.5, 1500.5, g.entrez, "fine"] for i, g in enumerate(genes)),
    ),
    "flags and sizes under any title": lambda genes, samples: format_table(
        ["gene", *samples, "note", "changed"],
        ([g.symbol, *(float(v) for v in g.values), "fine", i % 2] for i, g in enumerate(genes)),
    ),
    "long": lambda genes, samples: format_table(
        ["sample", "gene", "count"], ([s, g.symbol, g.values[i]] for g in genes for i, s in enumerate(samples)), ","
    ),
    "long, as melt writes it": lambda genes, samples: format_table(
        ["value", "name", "arm", "variable"],
        ([g.values[i], g.ensembl, "ab"[i % 2], s] for i, s in enumerate(samples) for g in genes),
    ),
}


ONE_SAMPLE_LAYOUTS = {
    "{}/quant.genes.sf": lambda genes, index: format_table(
        ["Name", "Length", "EffectiveLength", "TPM", "NumReads"],
        ([g.ensembl, 1500, 1320.25, g.values[index], 7.0] for g in genes),
    ),
    "{}.genes.results": lambda genes, index: format_table(
        ["gene_id", "transcript_id(s)", "length", "effective_length", "expected_count", "TPM", "FPKM"],
        ([g.ensembl, "ENST1,ENST2", 1500.5, 1320.25, 7.0, g.values[index], 8.5] for g in genes),
    ),
    "{}.htseq.counts": lambda genes, index: format_table(
        None, [*([g.symbol, g.values[index]] for g in genes), ["__no_feature", 9]]
    ),
    "{}_ReadsPerGene.out.tab": lambda genes, index: format_table(
        None, [["N_unmapped", 9, 9, 9], *([g.ensembl, g.values[index], 1, 2] for g in genes)]
    ),
    "{}.rna_seq.augmented_star_gene_counts.tsv": lambda genes, index: (
        "# gene-model: GENCODE v36\n"
        + format_table(
            ["gene_id", "gene_name", "gene_type", "unstranded", "stranded_first", "tpm_unstranded", "fpkm_unstranded"],
            [
                ["N_unmapped", "", "", 9, 9, "", ""],
                *([g.ensembl, g.symbol, "lncRNA", 7, 3, g.values[index], 2.5] for g in genes),
            ],
        )
    ),
}


@st.composite
def draw_study(draw):
    """Draw genes and samples in a random order, with counts or log values."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(5, 70)), draw(st.integers(2, 10))
    values = rng.integers(0, 5000, shape) if draw(st.booleans()) else rng.normal(8, 2, shape).round(2)
    rows = LANDMARKS.iloc[rng.permutation(len(LANDMARKS))[: shape[0]]]
    names = rows[["entrez_id", "symbol", "ensembl_id", "probe_id"]].to_numpy()
    genes = [Gene(*ids, list(map(str, row))) for ids, row in zip(names, values, strict=True)]
    return genes, [f"GSM{number}" for number in rng.permutation(shape[1]) + 1]


def assert_matches_study(matrix, genes, samples):
    assert matrix.shape == (len(genes), len(samples))
    rows = match_genes(make_gene_frame(g.entrez for g in genes), matrix.genes)
    columns = matrix.samples.index.get_indexer(samples)
    assert min(*rows, *columns) >= 0
    np.testing.assert_array_equal(matrix.read(rows, columns), np.array([g.values for g in genes], np.float32))


@st.composite
def add_annotation_columns(draw, table, include_decimals=True):
    """Draw a copy of the DataFrame `table` with one to three random columns, anywhere after its first."""
    rng, table, row_count = np.random.default_rng(draw(st.integers(0, 2**32))), table.copy(), len(table)
    generators = {
        "constant": lambda: ["batch one"] * row_count,
        "category": lambda: rng.choice(["red", "green", "blue"], row_count),
        "text": lambda: [f"entry {number}" for number in rng.permutation(row_count)],
        "flag": lambda: rng.permutation(np.arange(row_count) % 2),
        "position": lambda: rng.integers(10**6, 10**8, row_count),
    } | ({"decimal": lambda: rng.random(row_count).round(3)} if include_decimals else {})
    names = ["remark", "biotype", "pathway", "extra_1", "extra_2", "GC fraction", "locus", "kind", "score", "cluster"]
    names = names if include_decimals else [name for name in names if not name.startswith("extra")]
    for name in draw(
        st.lists(st.sampled_from([n for n in names if n not in table]), min_size=1, max_size=3, unique=True)
    ):
        table.insert(draw(st.integers(1, table.shape[1])), name, generators[draw(st.sampled_from(list(generators)))]())
    return table
