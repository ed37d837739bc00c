"""Differential-expression tables give one signature per effect column or group, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from tests.layouts import LANDMARKS, add_annotation_columns
from zoo import InputError
from zoo.genes.matching import make_gene_frame, match_genes
from zoo.genes.table import GeneTable
from zoo.io.layout_options import NO_PIVOT, LayoutOptions
from zoo.io.reading import load_matrix

GENES = LANDMARKS.iloc[:40]
EFFECTS = np.random.default_rng(0).normal(0, 1, (40, 2)).round(2)
FOR_CHANGES = LayoutOptions(prefer_effects=True)

# Each header, with a code for each column's content. "e" and "f" are the effects of two contrasts, "p" is a p-value,
# "x" another number, "g" the group of a long table, and "=..." a constant. The other codes are columns of GENES.
DIALECTS = {
    "DESeq2": ",baseMean,log2FoldChange,lfcSE,stat,pvalue,padj | ensembl_id,x,e,x,x,p,p",
    "DESeq2, shrunk": "gene,baseMean,log2FoldChange,log2FoldChange_shrunk,pvalue | symbol,x,e,x,p",
    "upper case": "GENE,LOG2FOLDCHANGE,STAT,PADJ | symbol,e,x,p",
    "abbreviated": "gene,l2fc,neg_log10p | symbol,e,x",
    "PyDESeq2, index reset": ",index,baseMean,log2FoldChange,lfcSE,stat,pvalue,padj | row,symbol,x,e,x,x,p,p",
    "edgeR": "genes,logFC,unshrunk.logFC,logCPM,F,PValue,FDR | symbol,e,x,x,x,p,p",
    "edgeR, two coefficients": ",logFC.A,logFC.B,logCPM,LR,PValue | symbol,e,f,x,x,p",
    "limma": ",logFC,CI.L,CI.R,AveExpr,t,P.Value,adj.P.Val,B | entrez_id,e,x,x,x,x,p,p,x",
    "limma, write.fit": ",AveExpr,Coef.A,Coef.B,t.A,t.B,P.value.A,P.value.B,F,F.p.value | symbol,x,e,f,x,x,p,p,x,p",
    "GEO2R": "ID,adj.P.Val,P.Value,t,B,logFC,Gene.symbol,Gene.title | probe_id,p,p,x,x,e,symbol,=a gene",
    "GEO2R, RNA-seq": "GeneID,padj,pvalue,lfcSE,stat,log2FoldChange,baseMean,Symbol | entrez_id,p,p,x,x,e,x,symbol",
    "sleuth": "target_id,pval,qval,b,se_b,mean_obs,var_obs,tech_var,sigma_sq | ensembl_id,p,p,e,x,x,x,x,x",
    "Cuffdiff": "test_id,gene,sample_1,sample_2,status,value_1,value_2,log2(fold_change),test_stat,p_value,q_value"
    " | ensembl_id,symbol,=control,g,=OK,x,x,e,x,p,p",
    "MAST": "primerid,Pr(>Chisq),coef,ci.hi,ci.lo,fdr | symbol,p,e,x,x,p",
    "Seurat": ",p_val,avg_log2FC,pct.1,pct.2,p_val_adj | symbol,p,e,p,p,p",
    "Seurat, all markers": "p_val,avg_log2FC,pct.1,pct.2,p_val_adj,cluster,gene | p,e,p,p,p,g,symbol",
    "Seurat, row names": ",p_val,avg_log2FC,pct.1,pct.2,p_val_adj,cluster,gene | unique,p,e,p,p,p,g,symbol",
    "Scanpy": ",group,names,scores,logfoldchanges,pvals,pvals_adj | row,g,symbol,x,e,p,p",
    "Expression Atlas": "Gene ID,Design Element,A.p-value,A.t-statistic,A.log2foldchange,B.p-value,B.log2foldchange"
    " | ensembl_id,probe_id,p,x,e,p,f",
    "iLINCS": "signatureID,PROBE,ID_geneid,Name_GeneSymbol,Value_LogDiffExp,Significance_pvalue"
    " | =LINCSCP_1,=NA,entrez_id,symbol,e,p",
    "nebula": "logFC_(Intercept),logFC_drug,se_(Intercept),se_drug,gene | x,e,x,x,symbol",
    "Seurat, ROC": ",myAUC,avg_diff,power,avg_log2FC | symbol,p,x,p,e",
    "wide": "gene,log2FC (A),padj (A),log2FC (B),padj (B),FC_A,mean_control | symbol,e,p,f,p,x,x",
    "long": "contrast,gene_id,logFC,FDR,direction | g,entrez_id,e,p,direction",
    "long, unknown key": "gene,population,logFC,FDR | symbol,g,e,p",
    "linear and log": "gene,A_log2FC,A_padj,B_FoldChange,B_padj | symbol,e,p,ratio,p",
    "regression": "gene,term,estimate,std.error,statistic,p.value | symbol,g,e,x,x,p",
}


def make_result_table(dialect):
    """Return the table and its number of signatures, which are called A and B if there are two."""
    names, codes = (part.split(",") for part in DIALECTS[dialect].split(" | "))
    copy_count, rng = 1 + ("g" in codes), np.random.default_rng(1)
    genes, effects = pd.concat([GENES] * copy_count), EFFECTS.T.ravel()[: 40 * copy_count]
    columns = {
        "e": effects,
        "f": EFFECTS[:, 1],
        "g": np.repeat(["A", "B"], 40),
        "ratio": 2 ** EFFECTS[:, 1],
        "row": np.arange(len(genes)),
        "unique": [*GENES["symbol"], *GENES["symbol"] + ".1"],
        "direction": np.where(effects > 0, "Up", "Down"),
        **{name: column.to_numpy() for name, column in genes.items()},
    }

    def make_column(code):
        if code in ("p", "x"):
            return rng.uniform(0, 1 if code == "p" else 9, len(genes)).round(4)
        return [code[1:]] * len(genes) if code[0] == "=" else columns[code]

    table = pd.DataFrame(dict(enumerate(map(make_column, codes)))).set_axis(names, axis=1)
    return table, 2 if {"f", "g", "ratio"} & set(codes) else 1


def assert_holds_effects(matrix, signature_count):
    assert matrix.is_differential
    assert not matrix.is_prefiltered
    assert matrix.shape == (40, signature_count)
    assert list(matrix.samples.index) == (["drug"] if signature_count == 1 else ["A", "B"])
    rows = match_genes(make_gene_frame(GENES["entrez_id"]), matrix.genes)
    np.testing.assert_allclose(matrix.read(rows), EFFECTS[:, :signature_count], atol=1e-6)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_gives_its_effects(write_file, dialect):
    table, signature_count = make_result_table(dialect)
    assert_holds_effects(load_matrix(write_file(table.to_csv(index=False), "drug.csv")), signature_count)


@pytest.mark.parametrize("dialect", ["limma", "Seurat, all markers", "wide"])
def test_result_is_independent_of_how_table_was_saved(write_file, tmp_path, dialect):
    table, signature_count = make_result_table(dialect)
    european = table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    table.to_excel(tmp_path / "drug.xlsx", index=False, startrow=2, startcol=1)
    table.to_parquet(tmp_path / "drug.parquet")
    sources = [
        write_file(f"\ufeffTable S1;;\r\n;;\r\n{european};;\r\nSource: our laboratory;;\r\n", "drug.csv"),
        write_file(table.to_csv(index=False, sep="\t", quoting=1).removeprefix('""\t'), "drug.txt"),
        *(tmp_path / f"drug.{suffix}" for suffix in ("xlsx", "parquet")),
        table,
    ]
    for source in sources:
        assert_holds_effects(load_matrix(source, "drug", layout=FOR_CHANGES), signature_count)


@settings(max_examples=60)
@given(st.sampled_from(list(DIALECTS)), st.booleans(), st.data())
def test_random_annotations_give_same_effects_or_rejection(tmp_path_factory, dialect, prefer_effects, data):
    table, signature_count = make_result_table(dialect)
    path = tmp_path_factory.mktemp("annotated") / "drug.csv"
    path.write_text(data.draw(add_annotation_columns(table)).to_csv(index=False))
    try:
        matrix = load_matrix(path, layout=LayoutOptions(prefer_effects=prefer_effects))
    except InputError as error:
        assert "`values=" in str(error) or "`pivot=" in str(error)
    else:
        assert_holds_effects(matrix, signature_count)


def test_contrasts_above_their_quantities_are_signatures(write_file):
    content = ",A,,B,\ngene,logFC,FDR,logFC,FDR\nTP53,1.5,0.2,-2.5,0.3\nMYC,0.5,0.4,0.25,0.9\n"
    assert zoo.read(write_file(content)).to_dict() == {"TP53": {"A": 1.5, "B": -2.5}, "MYC": {"A": 0.5, "B": 0.25}}


def test_mast_summary_gives_only_its_log_fold_changes(write_file):
    terms = [("C", "(Intercept)", 9), ("C", "treated", 8), ("D", "treated", 7), ("logFC", "treated", 0.5)]
    rows = "".join(f"{gene},{','.join(map(str, term))},0.3\n" for gene in ("TP53", "MYC") for term in terms)
    assert load_matrix(write_file("primerid,component,contrast,coef,z\n" + rows)).read().tolist() == [[0.5], [0.5]]


@pytest.mark.parametrize(
    ("ratios", "expected"), [("4,0.5,1", [2, -1, 0]), ("4,-2,1", [2, -1, 0]), ("2,-0.5,0", [2, -0.5, 0])]
)
def test_linear_fold_changes_are_read_as_log2(write_file, ratios, expected):
    rows = "".join(f"{gene},{ratio},0.5\n" for gene, ratio in zip(GENES["symbol"], ratios.split(","), strict=False))
    assert load_matrix(write_file("gene,FoldChange,pvalue\n" + rows)).read()[:, 0].tolist() == expected


@pytest.mark.parametrize(
    "content",
    [
        "gene,FC (abs),Regulation\nTP53,4,up\nMYC,2,down\n",
        "gene,zscore,pvalue\nTP53,2,0.1\nMYC,-1,0.5\n",
        "gene,control,drug,FDR,AveExpr\nTP53,0,2.0,0.1,5.5\nMYC,0,-1.0,0.5,6.5\n",
        "".join(
            f"{gene}-mRNA\t9.5\t{x}\t0.5\t{2 * x}\t0.2\tNA\n"
            for gene, x in [("TP53", 2), ("MYC", -1)] + [(g, 1) for g in "ABCDEFGH"]
        ),
    ],
    ids=["GeneSpring", "z-scores", "Degust", "Galaxy"],
)
def test_tables_without_signed_log_fold_change_column(write_file, content):
    matrix = load_matrix(write_file(content), layout=FOR_CHANGES)
    assert matrix.is_differential
    assert matrix.read(match_genes(make_gene_frame(["TP53", "MYC"]), matrix.genes)).tolist() == [[2], [-1]]


def test_implausible_effects_are_missing(write_file, caplog):
    matrix = load_matrix(write_file("names,logfoldchanges,pvals\nTP53,-27,1\nMYC,inf,1\nFOS,NA,1\nEGFR,6.5,0.01\n"))
    np.testing.assert_array_equal(matrix.read()[:, 0], [np.nan, np.nan, np.nan, 6.5])
    assert "TP53, MYC" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("gene,logFC,pvalue\nTP53,1.5,0.2\nMYC,high,0.3\nFOS,2.5,0.5\n", "'high' is not a number"),
        ("gene,pvalue,logFC\nTP53,0.2,1.5\nMYC,0.3,2.5\nFOS,0.1", "line 4"),
        ("A_names,A_logfoldchanges,B_names,B_logfoldchanges\nTP53,2.5,MYC,3.5\nMYC,1.5,TP53,0.5\n", "side by side"),
        ("logFC,pvalue\n1.5,0.2\n2.5,0.3\n", "no column of gene ids"),
    ],
)
def test_invalid_table_is_rejected(write_file, content, message):
    with pytest.raises(InputError, match=message):
        load_matrix(write_file(content))


@pytest.mark.parametrize(("query", "expected"), [("padj < 0.05", True), ("abs(logFC) > 1", True), ("padj < 2", False)])
def test_cutoff_is_detected(query, expected):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"logFC": rng.normal(0, 1, 300), "padj": rng.random(300) ** 3}, LANDMARKS["symbol"])
    assert load_matrix(table.query(query), layout=FOR_CHANGES).is_prefiltered == expected


def test_effects_beside_samples_depend_on_the_purpose_or_on_values(write_file):
    path = write_file("gene,baseMean,log2FoldChange,padj,ctl_1,ctl_2\nTP53,9.5,1.5,0.2,10.5,20.5\n")
    with pytest.raises(InputError, match="`values=`"):
        zoo.read(path)
    assert load_matrix(path, layout=FOR_CHANGES).read().tolist() == [[1.5]]
    assert zoo.read(path, values="CTL_*")["TP53"].to_dict() == {"ctl_1": 10.5, "ctl_2": 20.5}
    assert zoo.read(path, values="log2FoldChange")["TP53"].to_dict() == {"study": 1.5}
    with pytest.raises(InputError, match="no column 'ctrl'"):
        zoo.read(path, values="ctrl")


def test_expand_keeps_every_measured_gene(tmp_path):
    genes = GeneTable.load_builtin().genes
    table = pd.DataFrame(
        {"log2FoldChange": np.random.default_rng(0).normal(0, 0.5, len(genes)), "padj": 0.9}, genes["symbol"]
    )
    table.loc["IL6", "log2FoldChange"] = 6
    table.to_csv(tmp_path / "results.csv")
    assert zoo.expand(tmp_path / "results.csv", genes=genes[["symbol", "is_landmark"]]).loc["results", "IL6"] == 6


def test_result_flags_survive_a_data_frame(write_file):
    frame = zoo.read(write_file(make_result_table("DESeq2")[0].to_csv(index=False), "drug.csv"))
    assert_holds_effects(load_matrix(frame, layout=FOR_CHANGES), 1)


@pytest.mark.parametrize(
    "content",
    [
        ",baseMean,log2FoldChange,lfcSE,stat,pvalue,padj\nTP53,90.5,-1.5,0.2,7.5,0.01,NA\n",
        "logFC,AveExpr,t,P.Value,adj.P.Val,B\nTP53,-1.5,8.5,7.5,0.01,0.1,2.5\n",
        ",p_val,avg_log2FC,pct.1,pct.2,p_val_adj\nTP53,0.01,-1.5,0.5,0.25,0.1\n",
        "names,scores,logfoldchanges,pvals,pvals_adj\nTP53,7.5,-1.5,0.01,0.1\n",
    ],
)
def test_table_of_one_gene_gives_its_effect(write_file, content):
    assert zoo.read(write_file(content, "drug.csv")).to_dict() == {"TP53": {"drug": -1.5}}


@pytest.mark.parametrize(
    ("column", "signature"),
    [
        ("Fold change (log2)", "table"),
        ("FC_log2", "table"),
        ("ln fold change", "table"),
        ("Dox+ Fold Change (log base 2)", "Dox+"),
        ("Dox-_logFC", "Dox-"),
        ("'drug' vs 'none' .foldChange", "'drug' vs 'none'"),  # Expression Atlas' download, which is in log2
    ],
)
def test_log_effects_beyond_a_cutoff_of_one_are_not_logged_again(tmp_path, column, signature):
    effects = EFFECTS[:, 0] + np.copysign(1, EFFECTS[:, 0])
    table = pd.DataFrame({"gene": GENES["symbol"], column: effects, "pvalue": 0.01})
    table.to_csv(tmp_path / "table.csv", index=False)
    matrix = load_matrix(tmp_path / "table.csv", layout=FOR_CHANGES)
    assert matrix.samples.index.tolist() == [signature]
    np.testing.assert_allclose(matrix.read()[:, 0], effects, atol=1e-6)


@pytest.mark.parametrize(("target_column", "id_type"), [("knockout", "symbol"), ("gene_symbol", "ensembl_id")])
def test_a_first_column_of_perturbed_genes_names_the_signatures(write_file, target_column, id_type):
    columns = {target_column: np.repeat(["MYC", "TP53"], 40), "gene": [*GENES[id_type]] * 2, "logFC": EFFECTS.T.ravel()}
    matrix = load_matrix(write_file(pd.DataFrame(columns).to_csv(index=False), "screen.csv"))
    assert matrix.samples.index.tolist() == ["MYC", "TP53"]
    np.testing.assert_allclose(matrix.read(), EFFECTS, atol=1e-6)


@pytest.mark.parametrize("directions", [("tumour", "normal"), ("+", "-"), (1, -1)])
def test_unsigned_effects_with_an_unknown_direction_column_are_rejected(write_file, directions):
    columns = {"gene": GENES["symbol"], "logFC": abs(EFFECTS[:, 0]), "padj": 0.01}
    table = pd.DataFrame(columns | {"Higher in": np.where(EFFECTS[:, 0] > 0, *directions)})
    path = write_file(table.to_csv(index=False), "results.csv")
    with pytest.raises(InputError, match=r"column Higher in .*`pivot="):
        load_matrix(path, layout=FOR_CHANGES)
    matrix = load_matrix(path, layout=LayoutOptions(prefer_effects=True, pivot=NO_PIVOT))
    np.testing.assert_allclose(matrix.read()[:, 0], abs(EFFECTS[:, 0]), atol=1e-6)


@pytest.mark.parametrize("sort_column", ["study", "logFC"])
def test_stacked_studies_with_different_probes_are_not_averaged(write_file, sort_column):
    columns = {"ID": [f"{index}_at" for index in range(80)], "symbol": [*GENES["symbol"]] * 2}
    table = pd.DataFrame(columns | {"study": np.repeat(["x", "y"], 40), "logFC": EFFECTS.T.ravel()})
    path = write_file(table.sort_values(sort_column).to_csv(index=False), "studies.csv")
    with pytest.raises(InputError, match='`pivot="study"`'):
        load_matrix(path, layout=FOR_CHANGES)
    result = zoo.expand(path, pivot="study")
    np.testing.assert_allclose(result.loc[["x", "y"], GENES["entrez_id"]].T, EFFECTS, atol=1e-6)
