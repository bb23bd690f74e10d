"""How often the default clusters are the known classes, beside those of other tools.

Set EXPRMAP_REFERENCE_DATA to the folder of public cohorts. The peers need igraph, and Rscript with
ConsensusClusterPlus, mclust and bladderbatch. Name some of PARTS to run only those.
"""

import logging
import sys
from functools import cache
from itertools import product
from unittest.mock import patch

import _cohorts
import numpy as np
import pandas as pd
from _cluster_peers import PEERS, leiden
from _common import duration, machine, print_table, timed
from anndata import AnnData
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import exprmap as em

logging.getLogger("exprmap").setLevel(logging.WARNING)

ALPHA = 0.05


def codes(column):
    return column.cat.codes.to_numpy()


def consensus(x, **options):
    adata = AnnData(x)
    em.tl.consensus(adata, layer="X", n_jobs=1, **options)
    return adata


def clustered(adata):
    """Add both of our clusterings."""
    em.tl.consensus(adata, layer="X", n_jobs=1)
    em.tl.tsne(adata, layer="X", n_jobs=1)
    em.tl.dbscan(adata, n_jobs=1)
    return adata


@cache
def cohorts():
    return {name: clustered(adata) for name, adata in _cohorts.corpus()}


def compare(named_cohorts, peers):
    """Print the ARI of each method on each cohort. Unassigned samples count as one cluster."""
    scores = {}
    for name, adata in named_cohorts:
        found = {f"`tl.{tool}`": codes(adata.obs[tool]) for tool in ("consensus", "dbscan")}
        found |= {peer: PEERS[peer](adata.X)[0] for peer in peers}
        truth = adata.obs["label"]
        counts = f"{adata.n_obs}", f"{truth.nunique()}", f"{adata.uns['consensus']['n_clusters']}"
        scores[name, *counts] = {tool: adjusted_rand_score(truth, c) for tool, c in found.items()}
    table = pd.DataFrame(scores).T
    rows = [(*name, *(f"{ari:.2f}" for ari in row)) for name, row in table.iterrows()]
    rows.append(("Mean", "", "", "", *(f"{ari:.3f}" for ari in table.mean())))
    print_table(["Cohort", "Samples", "Classes", "Clusters", *table], rows)


def corpus():
    compare(cohorts().items(), PEERS)
    as_given = [
        adjusted_rand_score(adata.obs["label"], leiden(adata.X)[0])
        for _, adata in _cohorts.corpus(_cohorts.logged)
    ]
    sure, is_right, at_true_k, of_levels = [], [], [], []
    for adata in cohorts().values():
        truth, found = adata.obs["label"], em.get.consensus(adata)
        usual = truth.groupby(adata.obs["consensus"], observed=True).transform(
            lambda x: x.mode()[0]
        )
        sure += found["confidence"].tolist()
        is_right += (truth.astype(str) == usual.astype(str)).tolist()
        levels = found.filter(like="level_")
        of_levels.append(max(adjusted_rand_score(truth, levels[name]) for name in levels))
        given = consensus(adata.X, n_clusters=truth.nunique(), n_null=0)
        at_true_k.append(adjusted_rand_score(truth, given.obs["consensus"]))
    sure, is_right = np.array(sure), np.array(is_right)
    rows = [
        ("Mean ARI of Leiden on all genes, only logged", f"{np.mean(as_given):.3f}"),
        ("Mean ARI, given the number of classes", f"{np.mean(at_true_k):.3f}"),
        ("Mean ARI of the best of the levels that hold", f"{np.mean(of_levels):.3f}"),
        (
            "Of its cluster's main class, at confidence 0.95 or more",
            f"{is_right[sure >= 0.95].mean():.0%}",
        ),
        ("The same, below 0.75", f"{is_right[sure < 0.75].mean():.0%}"),
    ]
    print_table(["Check", "Result"], rows)


def modern():
    compare(((name, clustered(adata)) for name, adata in _cohorts.modern()), [*PEERS][:1])


def gaps():
    def is_separated(x):
        return consensus(x).uns["consensus"]["separated"]

    with_groups = [*_cohorts.modern(), *_cohorts.clear_cohorts()]
    named = [*with_groups, *_cohorts.modern(has_groups=False)]
    rows = [(name, f"{is_separated(adata.X)}") for name, adata in named]
    single = [
        is_separated(adata.X[inside])
        for _, adata in (*with_groups, *_cohorts.corpus())
        for inside in (codes(adata.obs["label"]) == k for k in np.unique(codes(adata.obs["label"])))
        if inside.sum() >= 30
    ]
    rows.append(("Single classes of 30 or more", f"{sum(single)} of {len(single)}"))
    print_table(["Data", "Separated"], rows)


def rare():
    rows = []
    for name, adata in _cohorts.rare_types():
        inside, found = (
            codes(adata.obs["label"]) == 1,
            codes(consensus(adata.X, n_null=0).obs["consensus"]),
        )
        jaccard = max((inside & (found == k)).sum() / (inside | (found == k)).sum() for k in found)
        rows.append((name, f"{inside.sum()} of {len(inside)}", f"{jaccard:.2f}"))
    print_table(["Type", "Samples", "Jaccard index with the best cluster"], rows)


def gaussian_like(x, rng):
    """Draw a new cohort from one Gaussian with the covariance of ``x``."""
    return rng.standard_normal((len(x), len(x))) @ (x - x.mean(axis=0)) / np.sqrt(len(x) - 1)


def chance(n_draws=10):
    rng, rows = np.random.default_rng(0), []
    for tool in ("consensus", "dbscan"):
        real = sum(adata.uns[tool]["p_value"] <= ALPHA for adata in cohorts().values())
        rows.append((f"`tl.{tool}`: cohorts with p ≤ {ALPHA}", f"{real} of {len(cohorts())}"))
    p_values = [
        consensus(gaussian_like(adata.X, rng), n_rounds=1, rng=draw).uns["consensus"]["p_value"]
        for adata in cohorts().values()
        for draw in range(n_draws)
    ]
    share = np.mean(np.array(p_values) <= ALPHA)
    rows.append(
        (f"`tl.consensus`: {len(p_values)} Gaussian cohorts with p ≤ {ALPHA}", f"{share:.1%}")
    )
    print_table(["Check", "Result"], rows)


def steadiness():
    rng, scores = np.random.default_rng(0), []
    for adata in cohorts().values():
        ours, theirs = codes(adata.obs["consensus"]), leiden(adata.X)[0]
        reseeded = consensus(adata.X, rng=1)
        kept = rng.permutation(adata.n_obs)[adata.n_obs // 20 :]
        fewer = consensus(adata.X[kept], n_null=0)
        verdicts = [each.uns["consensus"]["p_value"] <= ALPHA for each in (adata, reseeded)]
        scores.append(
            {
                "Mean ARI between two seeds": adjusted_rand_score(ours, reseeded.obs["consensus"]),
                "Share of verdicts on chance that both seeds give": verdicts[0] == verdicts[1],
                "Mean ARI after shuffling, and dropping 5% of samples": adjusted_rand_score(
                    ours[kept], fewer.obs["consensus"]
                ),
                "The same for Leiden": adjusted_rand_score(theirs[kept], leiden(adata.X[kept])[0]),
            }
        )
    means = pd.DataFrame(scores).mean()
    print_table(["Check", "Result"], [(name, f"{mean:.2f}") for name, mean in means.items()])


def tuning():
    """Choose the weights of Ward's votes and the gene sets on 23 cohorts, and score the other."""
    prepared, scores = [adata for _, adata in _cohorts.corpus()], []
    for fair, shares in product(product((0.4, 0.5), (0.25, 0.3, 0.4)), [(1, 4, 16), (1, 4)]):
        with (
            patch("exprmap.core.cluster.voting._FAIR_SILHOUETTES", fair),
            patch("exprmap.core.cluster.voting._GENE_SHARES", shares),
        ):
            found = [consensus(adata.X, n_null=0).obs["consensus"] for adata in prepared]
        scores.append([*map(adjusted_rand_score, (each.obs["label"] for each in prepared), found)])
    scores = np.array(scores)
    chosen = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
    means = scores.mean(axis=1)
    rows = [
        (f"Mean ARI of {len(scores)} settings", f"{means.min():.3f} to {means.max():.3f}"),
        ("Leaving one cohort out", f"{scores[chosen, np.arange(len(chosen))].mean():.3f}"),
    ]
    print_table(["Check", "Result"], rows)


def clear():
    compare(((name, clustered(adata)) for name, adata in _cohorts.clear_cohorts()), [*PEERS][:1])


def replicates():
    compare(((name, clustered(adata)) for name, adata in _cohorts.small_groups()), [*PEERS][:1])


def other():
    compare(((name, clustered(adata)) for name, adata in _cohorts.other_data()), [*PEERS][:1])
    genes = _cohorts.cell_cycle()
    em.tl.consensus(genes, axis="var")
    em.tl.kmeans(genes, 5, axis="var")
    rows = [
        (
            name,
            genes.var[key].nunique(),
            f"{adjusted_rand_score(genes.var['phase'], genes.var[key]):.2f}",
        )
        for name, key in (
            ("`tl.consensus`", "gene_consensus"),
            ("`tl.kmeans`, given 5", "gene_kmeans"),
        )
    ]
    print_table(["Cho's 384 genes in 5 phases", "Clusters", "ARI"], rows)


def cells(n_cells=40_000, n_genes=2000, n_types=15):
    """Simulate sparse logged counts of types that hold from 28% to 0.3% of the cells."""
    rng = np.random.default_rng(0)
    shares = 0.72 ** np.arange(n_types)
    types = rng.choice(n_types, n_cells, p=shares / shares.sum())
    changes = (rng.random((n_types, n_genes)) < 0.05) * rng.normal(0, 1.5, (n_types, n_genes))
    means = np.exp(rng.normal(-2.5, 1.2, n_genes) + changes)
    parts = (np.log1p(rng.poisson(means[part])) for part in np.array_split(types, 10))
    return sparse.vstack([sparse.csr_matrix(part, dtype=np.float32) for part in parts]), types


def speed():
    def ours(x, repeats=3, **options):
        return timed(lambda: consensus(x, **options), repeats=repeats)

    x = _cohorts.prepared(em.datasets.leukemia()[:120], "lineage").X
    rows = [("120 samples x 2,000 genes", duration(ours(x).cpu_seconds))]
    peer = PEERS["ConsensusClusterPlus"](x)[1]
    rows.append(("The same by ConsensusClusterPlus", duration(peer)))
    genes = np.random.default_rng(0).normal(size=(22, 5000))
    rows.append(("5,000 genes x 22 samples", duration(ours(genes, axis="var").cpu_seconds)))
    x, types = cells()
    large = ours(x, repeats=1)
    found = large.result.obs["consensus"]
    outcome = f"{found.nunique()} of 15 types, ARI {adjusted_rand_score(types, found):.2f}"
    rows.append((f"40,000 cells x 2,000 genes ({outcome})", duration(large.cpu_seconds)))
    print_table(["Data", "CPU time on one thread"], rows)


def labels():
    from labels import corpus_rows

    print_table(["Check", "Result"], corpus_rows())


PARTS = (
    corpus,
    modern,
    gaps,
    rare,
    chance,
    steadiness,
    tuning,
    clear,
    replicates,
    other,
    speed,
    labels,
)

if __name__ == "__main__":
    print(machine(), end="\n\n")
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
