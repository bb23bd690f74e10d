import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import exprmap as em
from tests.marker_data import experiment

SETS = {
    "first": [f"Sym{k}" for k in range(8)] + ["Sym200", "Absent"],
    "second": [f"Sym{k}" for k in range(10, 20)],
    "other": [f"Sym{k}" for k in range(100, 130)],
}


def sets_of_markers(gene_sets, groupby="markers"):
    adata = experiment()
    adata.X[:, 250:] = 0
    em.tl.markers(adata, "group")
    em.tl.enrichment(adata, groupby, gene_sets=gene_sets)
    return adata, em.get.enrichment(adata, significant=True).sort_values("group")


def test_markers_are_tested_against_the_genes_that_vary():
    adata, table = sets_of_markers(SETS)
    assert list(zip(table["group"], table["label"], strict=True)) == [
        ("a", "first"),
        ("b", "second"),
    ]
    n_markers = em.get.markers(adata, groups="a")["is_marker"].sum()
    expected = hypergeom.sf(7, 250, 9, n_markers)
    assert table["p_value"].iloc[0] == pytest.approx(expected, rel=1e-9, abs=0)
    assert table["genes"].iloc[0] == ", ".join(SETS["first"][:8])


def test_decouplers_table_its_file_and_capitals_give_the_same(tmp_path):
    pairs = (
        pd.Series(SETS)
        .explode()
        .rename_axis("source")
        .reset_index(name="target")
        .assign(weight=1.0)
    )
    pairs.to_csv(tmp_path / "net.csv")
    expected = sets_of_markers(SETS)[1]
    for form in (pairs, tmp_path / "net.csv", pairs.assign(target=pairs["target"].str.upper())):
        pd.testing.assert_frame_equal(sets_of_markers(form, "group")[1], expected)


def test_hardly_detected_genes_do_not_make_expressed_ones_look_enriched():
    adata = experiment(600)
    adata.X[:, 300:] = np.random.default_rng(0).poisson(0.3, (12, 300)) * 0.2
    em.tl.markers(adata, "group")
    em.tl.enrichment(adata, "markers", gene_sets={"expressed": adata.var_names[:300]})
    assert not em.get.enrichment(adata)["significant"].any()


def test_sets_go_stale_with_their_markers():
    adata, _ = sets_of_markers(SETS)
    em.tl.markers(adata, "donor")
    with pytest.raises(ValueError, match="markers"):
        em.get.enrichment(adata)
