import numpy as np
import pandas as pd
import pytest

from zoo.data.frames import to_matrix
from zoo.errors import InputError
from zoo.genes.matching import make_gene_frame, match_genes
from zoo.io import public

TABLE = pd.DataFrame([[7.5, 1.25, 3], [2, np.nan, 4]], ["a", "b"], ["TP53", "MYC", "FOS"], np.float32)
PLATE = "#1.3\n2\t2\t1\t1\nid\tnote\ta\tb\nwell\tna\tA01\tA02\np1\tx\t1.5\t2\np2\ty\t3.5\t4\n"


@pytest.mark.parametrize("name", ["a.csv", "a.gct.gz", "a.gctx", "a.h5ad"])
def test_data_frame_round_trips(tmp_path, name):
    public.write(TABLE, tmp_path / name)
    pd.testing.assert_frame_equal(
        public.read(str(tmp_path / name)), TABLE, check_index_type=False, check_column_type=False
    )


def test_array_stays_without_names(tmp_path):
    public.write(TABLE.to_numpy(), tmp_path / "a.csv")
    pd.testing.assert_frame_equal(public.read(tmp_path / "a.csv"), pd.DataFrame(TABLE.to_numpy()))


def test_anndata_metadata_round_trips(tmp_path):
    (tmp_path / "a.gct").write_text(PLATE)
    public.write(public.read_anndata(tmp_path / "a.gct"), tmp_path / "b.gctx")
    study = public.read_anndata(tmp_path / "b.gctx", where={"well": "A02"})
    assert (study.X.tolist(), study.obs.loc["b", "well"], study.var["note"].tolist()) == ([[2, 4]], "A02", ["x", "y"])


def test_gene_table_names_and_averages_probes(tmp_path):
    (tmp_path / "a.gct").write_text(PLATE)
    table = pd.DataFrame({"symbol": ["TP53", "TP53"]}, index=["p1", "p2"])
    assert public.read(tmp_path / "a.gct", genes=table).to_dict("list") == {"TP53": [2.5, 3]}


def test_platform_ids_do_not_become_entrez_ids(tmp_path):
    (tmp_path / "a.csv").write_text("ID_REF,s1\n16,1.5\n7157,5\n")
    genes = to_matrix(public.read(tmp_path / "a.csv"), "X").genes
    assert match_genes(make_gene_frame(["TP53"]), genes).tolist() == [-1]


def test_gct_version_requires_gct_suffix(tmp_path):
    with pytest.raises(InputError, match="`gct_version=`"):
        public.write(TABLE, tmp_path / "a.csv", gct_version="1.2")
