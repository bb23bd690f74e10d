import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy.stats import false_discovery_control, fisher_exact, hypergeom

import exprmap as em
from exprmap.core.stats.significance import hypergeometric_tail
from tests.helpers import annotated
from tests.landscapes import noise, tissues

SETS = {"early": [f"G{k}" for k in range(8)] + ["absent"], "mixed": ["G0", "G15", "G25", "G0"]}


def genes():
    adata = noise(6, 30)
    adata.var["module"] = np.repeat(["a", "b", "c"], 10)
    adata.var["symbol"] = [f"G{k}" for k in range(30)]
    return adata


def set_table(adata, gene_sets=SETS, **options):
    em.tl.enrichment(adata, "module", gene_sets=gene_sets, **options)
    return adata.uns["gene_enrichment"]["table"]


def test_a_huge_table_lists_only_the_pairs_that_overlap(monkeypatch):
    adata = annotated(np.ones((40, 1)), group=list("aaabbbccdd") * 4, label=list("vwxyz") * 8)
    whole = em.tl.enrichment(adata, "group", "label", copy=True).uns["enrichment"]["table"]
    monkeypatch.setattr("exprmap.tl._common.label_tests._MAX_PAIRS_ALL_LISTED", 19)
    em.tl.enrichment(adata, "group", "label")
    expected = whole[whole["overlap"] > 0].reset_index(drop=True)
    assert len(expected) < len(whole)
    pd.testing.assert_frame_equal(adata.uns["enrichment"]["table"], expected)


@given(st.integers(0, 1000))
def test_equals_fishers_test_among_the_labelled(seed):
    rng = np.random.default_rng(seed)
    group, label = (rng.choice([*names, None], 40) for names in ("abc", "xy"))
    adata = annotated(np.ones((40, 1)), group=group, label=label)
    em.tl.enrichment(adata, "group", "label")
    table, known = adata.uns["enrichment"]["table"], adata.obs[adata.obs["label"].notna()]
    for row in table.itertuples():
        ours, its = known["group"] == row.group, known["label"] == row.label
        counts = [[(a & b).sum() for b in (its, ~its)] for a in (ours, ~ours)]
        assert row.overlap == counts[0][0]
        assert row.p_value == pytest.approx(fisher_exact(counts, alternative="greater").pvalue)
    np.testing.assert_allclose(table["p_adjusted"], false_discovery_control(table["p_value"]))


@pytest.mark.parametrize("total", [1, 7, 300, 20_000, 60_000])
def test_the_tail_is_scipys_from_certainty_to_the_rarest_overlap(total):
    rng = np.random.default_rng(0)
    marked, drawn = np.round(total ** rng.random((2, 400))).astype(int)
    hits = rng.integers(np.maximum(marked + drawn - total, 1), np.minimum(marked, drawn) + 1)
    expected = hypergeom.sf(hits - 1, total, marked, drawn)
    found = hypergeometric_tail(hits, total, marked, drawn)
    # Below this, floats lose digits.
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-305)
    assert total < 20_000 or expected[expected > 1e-290].min() < 1e-200


def test_label_chosen_genes_give_counts_but_no_p_values(tmp_path):
    adata = noise(n_genes=2000)
    em.tl.kmeans(adata, 2, key_added="blind")
    em.pp.select_differential(adata, "state", n_top=50)
    em.tl.kmeans(adata, 2, mask_var="differential")
    adata[2:, :500].copy().write_h5ad(tmp_path / "part.h5ad")
    adata = anndata.read_h5ad(tmp_path / "part.h5ad")
    for columns in (("kmeans", "state"), ("state", "kmeans")):
        em.tl.enrichment(adata, *columns)
        table = em.get.enrichment(adata)
        assert table[["p_value", "p_adjusted"]].isna().all(axis=None)
        assert (table["overlap"].sum(), table["significant"].sum()) == (38, 0)
        assert "chosen by the label 'state'" in adata.uns["enrichment"]["p_value_note"]
    em.tl.enrichment(adata, "blind", "state")
    assert em.get.enrichment(adata)["p_value"].notna().all()


def test_gene_sets_as_lists_table_or_file(tmp_path):
    table = set_table(genes())
    best = table.iloc[table["p_value"].argmin()]
    assert (best["group"], best["label"], best["overlap"]) == ("a", "early", 8)
    assert best["p_value"] == pytest.approx(fisher_exact([[8, 2], [0, 20]], "greater").pvalue)
    assert best["genes"] == ", ".join(SETS["early"][:8])
    path = tmp_path / "sets.gmt"
    path.write_text("".join("\t".join([name, "", *ids]) + "\n" for name, ids in SETS.items()))
    by_name = {name: [gene.lower() for gene in ids] for name, ids in SETS.items()}
    for form in (path, str(path), em.io.read_gmt(path), by_name):
        pd.testing.assert_frame_equal(set_table(genes(), form), table)


def test_more_probes_of_a_gene_and_probes_of_none_change_nothing():
    adata = genes()
    extra = noise(6, 12, seed=1)
    extra.X *= 0.01
    extra.var_names = [f"probe{k}" for k in range(12)]
    extra.var["module"] = ["a"] * 4 + ["b"] * 8
    extra.var["symbol"] = ["G0"] * 7 + ["G1 /// OTHER", None, "", "---", "---"]
    both = anndata.concat([extra, adata], axis="var")
    pd.testing.assert_frame_equal(set_table(both), set_table(adata))


@pytest.mark.parametrize("form", ["MIR{0}///{0}", "{0} /// MIR{0}", "A{0}///{0}///{0}///Z{0}"])
def test_a_probe_of_several_genes_matches_by_any(form):
    adata = genes()
    adata.var["symbol"] = [form.format(symbol) for symbol in adata.var["symbol"]]
    pd.testing.assert_frame_equal(set_table(adata), set_table(genes()))


def test_a_probe_of_several_genes_counts_once_in_each_set():
    adata = genes()
    adata.var["symbol"] = ["H1///H2///H3", *adata.var["symbol"][1:]]
    table = set_table(adata, {"histones": ["H1", "H2", "G1"], "third": ["H3"]})
    assert table.query("group == 'a'").set_index("label")["overlap"].to_dict() == {
        "histones": 2,
        "third": 1,
    }
    assert adata.uns["gene_enrichment"]["n_background"] == 30


def test_numeric_identifiers_match_as_text():
    adata = genes()
    adata.var["entrez"] = [*range(29), np.nan]
    table = set_table(adata, {"early": range(8)}, gene_symbols="entrez")
    assert table["overlap"].tolist() == [8, 0, 0]
    assert adata.uns["gene_enrichment"]["n_background"] == 29


def test_getter_ranks_and_marks_strays():
    adata = tissues()
    em.tl.dbscan(adata, "drawn")
    adata.obs.loc["s0", "tissue"] = "t3"
    em.tl.enrichment(adata, "dbscan", "tissue")
    table = em.get.enrichment(adata)
    assert table["p_value"].is_monotonic_increasing
    assert table.loc[table["misplaced"], ["group", "label"]].to_numpy().tolist() == [["1", "t3"]]
    assert len(em.get.enrichment(adata, significant=True)) == 4
    assert em.get.enrichment(adata, n_top=2)["label"].nunique() == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a `label` or `gene_sets`"),
        ({"label": "same"}, "only 'x'"),
        ({"label": "symbol"}, "No two genes"),
        ({"label": "module"}, "Name two columns"),
        ({"gene_sets": {"mouse": ["Trp53"]}}, "The sets hold 'Trp53'; the data has 'G0'"),
        ({"gene_sets": ["G0"]}, "'source'"),
        ({"gene_sets": {}}, "holds no genes"),
    ],
)
def test_bad_input(options, message):
    adata = genes()
    adata.var["same"] = "x"
    with pytest.raises(ValueError, match=message):
        em.tl.enrichment(adata, "module", **options)
