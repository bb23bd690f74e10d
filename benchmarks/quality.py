"""Kinds of values, normalisation and sample quality control, on the reference data.

Usage: EXPRMAP_REFERENCE_DATA=... python benchmarks/quality.py [part ...]
"""

from __future__ import annotations

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from _common import duration, print_table, timed
from anndata import AnnData
from scipy import sparse

import exprmap as em

DATA = Path(os.environ["EXPRMAP_REFERENCE_DATA"])
N_TRIALS, N_MIXTURES, N_DRAWS = 20, 100, 40
LABELS = {
    "3 + 3": "group",
    "airway": "dex",
    "airway_lengthscaled": "dex",
    "cerebellum": "time",
    "fission": "minute",
    "yeast_snf2": "strain",
    "lung": "tissue",
    "gtex": "tissue",
    "tissues": "tissue",
    "leukemia": "lineage",
    "bottomly": "strain",
    "cheung": "gender",
    "pickrell1": "gender",
    "gtex_brain": "class",
}
MIXED_GROUPS = ["cerebellum", "fission", "yeast_snf2", "lung", "gtex", "tissues", "leukemia"]
ONE_GROUP = [*MIXED_GROUPS, "bottomly", "cheung", "pickrell1", "gtex_brain"]
CORPUS = pd.read_csv(DATA / "corpus" / "index.tsv", sep="\t", index_col="name")
BAD_YEAST = (DATA / "experiments" / "yeast_snf2_bad_replicates.txt").read_text().split()


@cache
def load(name):
    if name in ("tissues", "leukemia"):
        return getattr(em.datasets, name)()
    if name == "3 + 3":
        adata = em.read(DATA / "formats" / "featureCounts.txt")
        adata.obs["group"] = ["HBR" if "HBR" in name else "UHR" for name in adata.obs_names]
        return adata
    path = next(DATA.glob(f"*/{name}.tsv.gz"))
    return em.read(path, samples=path.with_name(f"{name}_samples.tsv"))


def checked(adata, name):
    em.tl.sample_qc(adata, LABELS.get(name, "label"))
    return adata.uns["qc"]["table"]


def share(outcomes):
    return f"{sum(outcomes)} of {len(outcomes)}"


def rscript(code, *arguments):
    command = ["Rscript", "-e", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n")[
        :-1
    ]


def kinds():
    truth = {name: scale.split()[0] for name, scale in CORPUS["scale"].items()}
    truth |= dict.fromkeys(list(LABELS)[:6], "counts") | dict.fromkeys(list(LABELS)[6:10], "log")
    found = {
        name: em.pp.normalize(load(name), copy=True).uns["normalize"]["params"]["kind"]
        for name in truth
    }
    wrong = [name for name in truth if found[name] != truth[name]]
    print_table(["Cohorts", "Misjudged"], [[len(truth), ", ".join(wrong) or "none"]])


EDGER_CHANGES = """
suppressMessages(library(edgeR)); paths <- commandArgs(TRUE)
x <- read.delim(paths[1], row.names = 1); minute <- factor(read.delim(paths[2])$minute)
design <- model.matrix(~minute); y <- calcNormFactors(DGEList(x))
fit <- glmFit(y, design, dispersion = 0.05); pair <- minute %in% c(0, 15)
kept <- filterByExpr(x, design); design <- model.matrix(~ minute[pair, drop = TRUE])
test <- glmQLFTest(glmQLFit(estimateDisp(y[kept, pair], design), design))$table
significant <- replace(kept, kept, p.adjust(test$PValue, "BH") <= 0.05)
writeLines(paste(fit$coefficients[, "minute15"] / log(2), +kept, +significant))
"""


def normalization():
    adata = em.pp.normalize(load("airway_lengthscaled"), copy=True)
    em.pp.select_variable(adata)
    rows = []
    for genes in (None, "variable"):
        em.tl.pca_map(adata, mask_var=genes)
        r = np.corrcoef(adata.obsm["X_pca_map"][:, 0], adata.obs["dex"] == "treated")[0, 1]
        rows.append([genes or "all", f"{abs(r):.2f}"])
    print_table(["airway_lengthscaled, genes", "r of PC1 with the treatment"], rows)

    fission = load("fission")
    paths = (DATA / "experiments" / name for name in ("fission.tsv.gz", "fission_samples.tsv"))
    theirs, kept, significant = np.loadtxt(rscript(EDGER_CHANGES, *paths)).T
    pair = em.pp.normalize(fission, copy=True)[fission.obs["minute"].astype(int) <= 15].copy()
    minute = pair.obs["minute"].astype(int)
    ours = pair.X[minute == 15].mean(axis=0) - pair.X[minute == 0].mean(axis=0)
    em.tl.markers(pair, "minute", block="none", mask_var=kept > 0)
    found = pair.var_names.isin(em.get.markers(pair).query("p_adjusted <= 0.05")["gene"])
    strong = fission.X.mean(axis=0) >= 50

    def up_and_down(change, bound):
        return f"{np.sum(change > bound)} and {np.sum(change < -bound)}"

    rows = [
        [title, up_and_down(ours * our_genes, bound), up_and_down(theirs * their_genes, bound)]
        for title, our_genes, their_genes, bound in (
            ("twofold, among genes with a mean of 50 reads", strong, strong, 1),
            ("twofold, among those that filterByExpr keeps", kept, kept, 1),
            ("twofold and significant, among the same", found, significant, 1),
            ("significant, among the same", found, significant, 0),
        )
    ]
    print_table(["fission at 15 minutes, genes up and down", "exprmap", "edgeR"], rows)


def thinned(name, rng):
    adata, row = load(name).copy(), rng.integers(load(name).n_obs)
    adata.X[row] = rng.binomial(adata.X[row].astype(int), 0.01)
    # Without the sample, the sheet might suggest another design.
    em.tl.design(adata, LABELS[name])
    table = checked(adata, name)
    others = adata[np.arange(adata.n_obs) != row].copy()
    scores = others.obs["qc_score"].to_numpy()
    checked(others, name)
    same = np.allclose(scores, others.obs["qc_score"])
    return same and list(table["name"][table["failed"]]) == [adata.obs_names[row]]


def halves(name, rng):
    adata, row = load(name), rng.integers(load(name).n_obs)
    adata = adata[[*range(adata.n_obs), row]].copy()
    adata.obs_names = [*adata.obs_names[:-1], "half"]
    adata.X[-1] = rng.binomial(adata.X[row].astype(int), 0.5)
    adata.X[row] -= adata.X[-1]
    em.tl.duplicates(adata)
    found = em.get.duplicates(adata)[["name", "duplicate_of", "relation"]]
    return found.to_numpy().tolist() == [["half", adata.obs_names[row], "same library"]]


def wrong_sex(name, rng):
    adata, row = load(name).copy(), rng.integers(load(name).n_obs)
    sexes = adata.obs["sex"].to_numpy(object)
    sexes[row] = {"Male": "Female", "Female": "Male"}[sexes[row]]
    adata.obs["sex"] = sexes
    return checked(adata, name)[["name", "check"]].to_numpy().tolist() == [
        [adata.obs_names[row], "sex"]
    ]


def mixed(name, rng, column, check, distant=False):
    """Mix 30% of a sample of another class into one, on the linear scale."""
    adata, row = load(name).copy(), rng.integers(load(name).n_obs)
    classes = adata.obs[column].to_numpy(object)
    others = np.flatnonzero(classes != classes[row])
    if distant:
        centers = pd.DataFrame(adata.X).groupby(classes).median()
        away = (centers - centers.loc[classes[row]]).std(axis=1).drop(classes[row])
        others = np.flatnonzero(np.isin(classes, away.index[away >= away.median()]))
    other = rng.choice(others)
    own, foreign = adata.X[row], adata.X[other]
    if name in ("gtex", "tissues"):
        adata.X[row] = np.log2(0.7 * 2**own + 0.3 * 2**foreign)
    else:
        adata.X[row] = rng.poisson(0.7 * own + 0.3 * foreign * own.sum() / foreign.sum())
    table = checked(adata, name)
    return check in set(table["check"][table["name"] == adata.obs_names[row]])


def mixed_sexes(name, rng):
    return mixed(name, rng, "sex", "mixed_sex")


def mixed_tissues(name, rng):
    return mixed(name, rng, LABELS[name], "mixture")


def mixed_distant_tissues(name, rng):
    """The other tissue is among the further half."""
    return mixed(name, rng, LABELS[name], "mixture", distant=True)


def shuffled_genes(name, rng):
    adata, row = load(name).copy(), rng.integers(load(name).n_obs)
    adata.X[row] = rng.permutation(adata.X[row])
    checked(adata, name)
    return bool(adata.obs["qc_failed"].iloc[row])


def faults():
    trials = [
        (thinned, ["3 + 3", "airway", "cerebellum"]),
        (halves, ["3 + 3", "airway", "cerebellum", "yeast_snf2"]),
        (wrong_sex, ["cerebellum"]),
        (mixed_sexes, ["cerebellum"]),
        (mixed_distant_tissues, ["3 + 3", "tissues", "gtex"]),
        (mixed_tissues, ["tissues", "gtex"]),
        (shuffled_genes, ["3 + 3", "lung", "tissues"]),
    ]

    def found(trial, name):
        n_trials = N_MIXTURES if "tissues" in trial.__name__ else N_TRIALS
        return share([trial(name, np.random.default_rng(seed)) for seed in range(n_trials)])

    rows = ([trial.__name__, name, found(trial, name)] for trial, names in trials for name in names)
    print_table(["Planted fault", "Data", "Found"], rows)


def clean_draw(name, rng, n_each=None):
    """Draw 6 to 24 samples from two to four classes, or else ``n_each`` of each."""
    adata = load(name)
    adata = adata[~adata.obs_names.isin(BAD_YEAST)]
    classes = adata.obs[LABELS.get(name, "label")]
    sizes = classes.value_counts()
    chosen = rng.permutation(sizes.index[sizes >= 3].to_numpy())[: rng.integers(2, 5)]
    n_each = n_each or rng.integers(3, 24 // len(chosen) + 1)
    rows = [rng.permutation(np.flatnonzero(classes == level))[:n_each] for level in chosen]
    return adata[np.concatenate(rows)].copy()


def three_against_three():
    """Draw both arms from one real group, so that any flag is a false alarm."""

    def is_flagged(name, rng):
        adata = load(name)
        classes = adata.obs[LABELS[name]][~adata.obs_names.isin(BAD_YEAST)]
        sizes = classes.value_counts()
        pool = classes.index[classes == rng.choice(sizes.index[sizes >= 6])]
        adata = adata[rng.permutation(pool)[:6]].copy()
        adata.obs = pd.DataFrame({LABELS[name]: list("aaabbb")}, adata.obs_names)
        return len(checked(adata, name)) > 0

    rows = (
        [name, share([is_flagged(name, np.random.default_rng(seed)) for seed in range(N_DRAWS)])]
        for name in ONE_GROUP
    )
    print_table(["3 against 3 from one group of", "Any flag"], rows)


def cohorts():
    rows = []
    for folder in ("corpus", "modern", "clinical"):
        paths = sorted((DATA / folder).glob("*.tsv.gz"))
        tables = [load(path.name.removesuffix(".tsv.gz")) for path in paths]
        for label in ("label", None):
            for adata in tables:
                em.tl.sample_qc(adata, label if label in adata.obs else None)
            flagged, failed = ([a.obs[c].sum() for a in tables] for c in ("qc_flag", "qc_failed"))
            n_samples = sum(adata.n_obs for adata in tables)
            any_flag = share([count > 0 for count in flagged])
            rows.append([folder, label or "none", any_flag, sum(flagged), sum(failed), n_samples])
    print_table(["Cohorts", "Label", "Any flag", "Flagged", "Failed", "Samples"], rows)


ROBUST_PCA = """
suppressMessages(library(rrcov))
for (path in commandArgs(TRUE)) {
  fit <- PcaGrid(as.matrix(read.csv(path, header = FALSE)), k = 2)
  cat(pmax(fit@sd / fit@cutoff.sd, fit@od / fit@cutoff.od), "\\n")
}
"""


def robust_pca(tables):
    """Return each sample's distance over rrcov's cut-off, on the 500 most variable genes."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.csv" for number in range(len(tables))]
        for path, adata in zip(paths, tables, strict=True):
            logs = em.pp.normalize(adata, copy=True).X
            np.savetxt(path, logs[:, np.argsort(-logs.var(axis=0))[:500]], "%.4f", ",")
        return [np.array(line.split(), float) for line in rscript(ROBUST_PCA, *paths)]


def clean():
    def row(title, names, n_draws, n_each=None):
        rng = np.random.default_rng(0)
        draws = [(clean_draw(name, rng, n_each), name) for name in names for _ in range(n_draws)]
        tables = [checked(*draw) for draw in draws]
        peer = [(scores > 1).any() for scores in robust_pca([adata for adata, _ in draws])]
        ours, failed = [len(table) > 0 for table in tables], [t["failed"].any() for t in tables]
        return [title, share(ours), share(failed), share(peer)]

    sources = [(name, [name], 2 * N_TRIALS) for name in MIXED_GROUPS]
    sources += [("24 cancer cohorts", CORPUS.index, 5), ("pairs", MIXED_GROUPS, 10, 2)]
    print_table(
        ["Clean draws from", "Any flag", "Any failed", "Any flag by robust PCA"],
        (row(*source) for source in sources),
    )


def yeast():
    adata = load("yeast_snf2").copy()
    checked(adata, "yeast_snf2")
    peer = pd.Series(np.nan, adata.obs_names)
    strains = [adata[rows.index] for _, rows in adata.obs.groupby("strain", observed=True)]
    for strain, scores in zip(strains, robust_pca(strains), strict=True):
        peer[strain.obs_names] = scores
    rows = [
        [name, scores.nlargest(12).index.isin(BAD_YEAST).sum(), flags.sum()]
        for name, scores, flags in (
            ("exprmap", adata.obs["qc_score"], adata.obs["qc_flag"]),
            ("robust PCA, by strain", peer, peer > 1),
        )
    ]
    print_table(["yeast_snf2", "Known bad among the worst 12", "Flagged"], rows)


def speed():
    rng = np.random.default_rng(0)
    profile = rng.lognormal(0, 2, 20_000)
    bulk = rng.poisson(profile * 100 * rng.lognormal(0, 0.3, (500, 20_000))).astype(float)
    cells = np.repeat(np.arange(40_000), rng.lognormal(7, 0.4, 40_000).astype(int))
    genes = rng.choice(20_000, len(cells), p=profile / profile.sum())
    single = sparse.csr_matrix((np.ones(len(cells), np.float32), (cells, genes)), (40_000, 20_000))
    rows = (
        [
            f"{x.shape[0]:,} x {x.shape[1]:,}",
            *(
                duration(timed(lambda tool=tool, x=x: tool(AnnData(x))).cpu_seconds)
                for tool in (em.pp.normalize, em.tl.sample_qc)
            ),
        ]
        for x in (load("airway").X, bulk, single)
    )
    print_table(["Counts", "pp.normalize, CPU", "tl.sample_qc, CPU"], rows)


if __name__ == "__main__":
    logging.getLogger("exprmap").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", UserWarning)
    for part in (kinds, normalization, faults, yeast, three_against_three, clean, cohorts, speed):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
