import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import sparse, stats

import exprmap as em
from exprmap._utils import matrices
from exprmap._utils.errors import UnsuitableDataError
from tests.marker_data import experiment, factorial

# Each contrast is a coefficient, since limma's contrasts.fit is not exact under weights.
LIMMA = """
suppressMessages(library(edgeR)); s <- read.csv("sheet.csv"); read <- function(f) t(read.csv(f))
counts <- read("counts.csv"); logs <- read("logs.csv"); s$drug <- s$drug == "drug"
s$ko <- s$genotype == "KO"; s$wt <- !s$ko
sizes <- s$size_factor * exp(mean(log(colSums(counts) / s$size_factor)))
save <- function(name, formula, term, y = NULL) {
    design <- model.matrix(formula, s); trend <- !is.null(y)
    keep <- filterByExpr(counts, design, lib.size = sizes)
    if (!trend) y <- voom(counts[keep, ], design, lib.size = sizes)
    found <- topTable(eBayes(lmFit(y, design), trend = trend), term, Inf)
    write.csv(found, paste0(name, ".csv")); setNames(found$t, rownames(found))
}
t <- save("difference", ~ batch + ko * drug, "koTRUE:drugTRUE")
save("in_wt", ~ batch + ko * drug, "drugTRUE"); save("in_ko", ~ batch + wt * drug, "drugTRUE")
save("slope", ~ batch + age, "age"); save("trend", ~ batch + drug, "drugTRUE", logs)
sets <- split(paste0("g", 0:399), paste0("set", 0:399 %/% 20))
write.csv(cameraPR(t, sets), "camera.csv")
"""


@pytest.fixture(scope="module")
def limma(tmp_path_factory):
    if not shutil.which("Rscript"):
        pytest.skip("needs R")
    folder, adata = tmp_path_factory.mktemp("limma"), factorial()
    adata.to_df().to_csv(folder / "counts.csv", index=False)
    em.pp.normalize(adata)
    adata.obs.to_csv(folder / "sheet.csv")
    logs(adata).to_df().to_csv(folder / "logs.csv", index=False)
    done = subprocess.run(["Rscript", "-e", LIMMA], cwd=folder, capture_output=True)
    if b"no package" in done.stderr:
        pytest.skip("needs edgeR")
    assert not done.returncode, done.stderr
    return lambda name: pd.read_csv(folder / f"{name}.csv", index_col=0)


def logs(adata):
    rng = np.random.default_rng(0)
    x = adata.X + rng.normal(5, 0.1, adata.shape)
    x[0, :50] = np.nan
    return AnnData(x, adata.obs, adata.var)


def assert_as_limma(adata, contrast, theirs):
    ours = em.get.contrasts(adata, contrast=contrast).set_index("gene")
    assert set(ours.index) == set(theirs.index)
    columns = ["log2_fold_change", "mean", "t", "p_value", "p_adjusted"]
    np.testing.assert_allclose(ours.loc[theirs.index, columns], theirs.iloc[:, :5], 1e-6, 1e-12)


@pytest.mark.parametrize("given", ["raw", "sparse", "normalised"])
def test_an_interaction_in_counts_equals_voom_and_camera(limma, given, monkeypatch):
    monkeypatch.setattr(matrices, "VALUES_PER_BLOCK", 2000)
    adata = factorial()
    if given == "normalised":
        em.pp.normalize(adata)
    adata.X = sparse.csr_matrix(adata.X) if given == "sparse" else adata.X
    em.tl.design(adata, ["genotype", "drug"], formula="~ batch + genotype * drug")
    em.tl.contrasts(adata)
    names = em.get.contrasts(adata, part="summary")["contrast"]
    assert len(names) == 7
    assert names[0] == "drug: drug vs vehicle, KO vs WT"
    assert_as_limma(adata, names[0], limma("difference"))
    assert_as_limma(adata, "drug: drug vs vehicle in WT", limma("in_wt"))
    assert_as_limma(adata, "drug: drug vs vehicle in KO", limma("in_ko"))

    sets = {f"set{k}": [f"g{20 * k + j}" for j in range(20)] for k in range(20)}
    em.tl.enrichment(adata, "contrasts", gene_sets=sets)
    ours, theirs = em.get.enrichment(adata), limma("camera")
    ours = ours[ours["group"] == names[0]].set_index("label").loc[theirs.index]
    np.testing.assert_allclose(ours[["p_value", "p_adjusted"]], theirs[["PValue", "FDR"]], 1e-6)
    assert ours["direction"].tolist() == theirs["Direction"].str.lower().tolist()


def test_a_slope_and_log_values_equal_limma(limma):
    adata = factorial()
    em.tl.contrasts(adata, "age", block="batch")
    assert_as_limma(adata, "age: slope", limma("slope"))
    em.pp.normalize(adata)
    adata = logs(adata)
    em.tl.contrasts(adata, ("drug", "drug", "vehicle"), block="batch")
    assert_as_limma(adata, "drug: drug vs vehicle", limma("trend"))


@pytest.mark.parametrize(
    ("levels", "reference"),
    [
        (["treated", "untreated"], "untreated"),
        (["A", "siCtrl", "siA"], "siCtrl"),
        (["KO", "WT", "WT_drug"], "WT"),
        (["2 days", "6 h", "10 h"], "6 h"),
        (["liver", "kidney"], "kidney"),
        (pd.Categorical(["wt", "b"], ["b", "wt"], ordered=True), "b"),
        (["DEC", "E2", "UNTR"], "UNTR"),
    ],
)
def test_the_reference_is_the_evident_one(levels, reference):
    adata = experiment(60, "abc"[: len(levels)])
    adata.obs["group"] = pd.Series(levels).repeat(4).array
    em.tl.contrasts(adata)
    assert set(em.get.contrasts(adata, part="summary")["reference"]) == {reference}


def test_genotypes_are_compared_between_mice_and_tissues_within_them():
    adata = experiment(groups="ab", n_donors=6)
    adata.obs.columns = ["tissue", "mouse"]
    adata.obs["genotype"] = np.tile(np.repeat(["WT", "KO"], 3), 2)
    em.tl.design(adata, ["tissue", "genotype"])
    em.tl.contrasts(adata)
    assert em.get.contrasts(adata, part="summary")["contrast"][0] == "tissue: b vs a, KO vs WT"
    alone = AnnData(adata.X[:6], adata.obs[["genotype"]][:6], adata.var)
    em.tl.contrasts(alone)
    ours = em.get.contrasts(adata, contrast="genotype: KO vs WT in a")
    np.testing.assert_allclose(ours["t"], em.get.contrasts(alone)["t"])


def test_two_groups_have_the_p_values_of_their_markers():
    adata = factorial()
    em.pp.normalize(adata)
    em.tl.markers(adata, "drug")
    em.tl.contrasts(adata, "drug")
    row = em.get.contrasts(adata, part="summary").iloc[0]
    assert row["n_up"] + row["n_down"] == adata.uns["markers"]["n_differential"] > 0


def test_what_one_group_lacks_gets_no_fold_change_but_a_test_of_detection():
    adata = experiment(groups="ab")
    adata.X[adata.X < 4] = np.nan
    adata.X[:4, 20], adata.X[4:, 20] = np.nan, 5
    em.tl.contrasts(adata, "group")
    assert "g20" not in set(em.get.contrasts(adata)["gene"])
    table = em.get.contrasts(adata, part="detection").set_index("gene")
    present = adata.to_df().notna().groupby(adata.obs["group"]).sum().T
    assert set(table.index[table["all_or_none"]]) == set(present.query("abs(a - b) == 4").index)
    assert table.loc["g20", "p_value"] == pytest.approx(2 * stats.hypergeom.pmf(4, 8, 4, 4))
    assert len(em.pl.missing(adata, "group").axes) == 2


def test_the_report_lists_what_one_group_lacks(tmp_path):
    adata = experiment(groups="ab")
    adata.X[adata.X < 4] = np.nan
    adata.X[:4, 20], adata.X[4:, 20] = np.nan, 5
    em.report.save(em.report.analyze(adata, "group"), tmp_path / "out", figures=False)
    table = pd.read_csv(tmp_path / "out/tables/present_or_absent.tsv", sep="\t", index_col="gene")
    assert table.loc["g20", ["detected", "detected_reference"]].tolist() == [4, 0]


def test_values_that_are_missing_at_random_get_no_test_of_detection():
    adata = experiment(groups="ab")
    adata.X[np.random.default_rng(0).random(adata.shape) < 0.1] = np.nan
    em.tl.contrasts(adata, "group")
    assert em.get.contrasts(adata, part="detection").empty


def test_a_set_with_mostly_the_same_genes_is_folded_into_the_stronger():
    adata = experiment(groups="ab")
    em.tl.contrasts(adata, "group")
    bounds = {"first": (0, 10), "most of it": (3, 10), "second": (10, 20), "idle": (50, 70)}
    sets = {name: [f"Sym{k}" for k in range(*ends)] for name, ends in bounds.items()}
    em.tl.enrichment(adata, "contrasts", gene_sets=sets)
    table = em.get.enrichment(adata, significant=True).set_index("label")
    assert table["folded_into"].to_dict() == {"first": "", "most of it": "first", "second": ""}
    assert table["direction"].to_dict() == {"first": "down", "most of it": "down", "second": "up"}
    assert set(table.loc["second", "genes"].split(", ")) == set(sets["second"])
    em.pl.enrichment(adata)
    assert em.pl.volcano(adata).get_title("left") == "group: b vs a"


def test_wrong_requests_are_refused_with_a_remedy():
    adata = experiment()
    for contrasts, message in [
        (("group", "a", "B"), "Did you mean 'b'"),
        (("group", "a", "a"), "two different levels"),
        ([("group", "a")], "triples"),
    ]:
        with pytest.raises(ValueError, match=message):
            em.tl.contrasts(adata, contrasts)
    with pytest.raises(UnsuitableDataError, match="name those as `block`"):
        em.tl.contrasts(adata, "group", within="donor")
    em.tl.kmeans(adata, 2)
    with pytest.raises(UnsuitableDataError, match="even in noise"):
        em.tl.contrasts(adata, "kmeans")


def test_symbols_that_are_added_later_are_shown():
    adata = experiment(groups="ab")
    symbols = adata.var.pop("symbol")
    em.tl.contrasts(adata, "group")
    em.tl.markers(adata, "group")
    adata.var["symbol"] = symbols
    for table in (em.get.contrasts(adata), em.get.markers(adata)):
        assert table["symbol"].tolist() == symbols[table["gene"]].tolist()
    names = {text.get_text() for text in em.pl.volcano(adata).texts}
    assert names
    assert names <= set(symbols)


def test_a_contrast_counts_only_the_samples_that_it_compares():
    obs = pd.DataFrame({"tissue": list("aaabbbbccccc"), "age": np.arange(12) ** 1.5})
    adata = AnnData(np.random.default_rng(0).normal(8, 1, (12, 50)), obs.rename(index=str))

    def compared(*arguments, **options):
        em.tl.contrasts(adata, *arguments, block="none", **options)
        return em.get.contrasts(adata, part="summary").set_index("contrast")["compared"]

    assert compared(("tissue", "a", "b")).item() == "between the 7 samples"
    assert compared("age").item() == "between the 12 samples"
    assert compared("age", within="tissue")["age: slope in b"] == "between the 4 samples"
