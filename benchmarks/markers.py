"""Marker genes: error rates, held-out quality, and speed.

Run as `python benchmarks/markers.py [null] [held_out] [speed]`. All but `speed` need
EXPRMAP_REFERENCE_DATA.
"""

import logging
import os
import sys
import time
import timeit
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.stats import mannwhitneyu

import exprmap as em

DATA = Path(os.environ.get("EXPRMAP_REFERENCE_DATA", "."))


def load(name):
    adata = em.read(DATA / f"{name}.tsv.gz", samples=DATA / f"{name}_samples.tsv")
    em.pp.normalize(adata)
    return adata


def null(n_draws=100):
    """Draw three against three from one strain, or one class of patients."""
    rng = np.random.default_rng(0)
    yeast, patients = load("experiments/yeast_snf2"), load("corpus/singh2002")
    bad = (DATA / "experiments/yeast_snf2_bad_replicates.txt").read_text().split()
    yeast = yeast[(yeast.obs["strain"] == "Snf2") & ~yeast.obs_names.isin(bad)]
    patients = patients[patients.obs["label"] == patients.obs["label"].iloc[0]]
    for name, adata in {"yeast_snf2": yeast, "singh2002": patients}.items():
        small, any_found = [], []
        for _ in range(n_draws):
            drawn = AnnData(adata.X[rng.choice(adata.n_obs, 6, replace=False)])
            drawn.obs["arm"] = list("aaabbb")
            em.tl.markers(drawn, "arm")
            table = em.get.markers(drawn, groups="a").dropna()
            small.append(np.mean(table["p_value"] <= 0.05))
            any_found.append((table["p_adjusted"] <= 0.05).any())
        print(f"{name}: {np.mean(small):.1%} of p <= 0.05; {np.mean(any_found):.0%} with a finding")


def held_out(n_top=10):
    """Find markers on half of each class, and take their AUC on the other half."""
    import scanpy as sc

    rows = []
    for path in sorted((DATA / "corpus").glob("*.tsv.gz")):
        adata = load(f"corpus/{path.name.split('.')[0]}")
        labels = adata.obs["label"].astype(str)
        adata = adata[labels.map(labels.value_counts()) >= 6].copy()
        adata.obs["label"] = labels = adata.obs["label"].astype(str).astype("category")
        half = (labels.groupby(labels, observed=True).cumcount() % 2 == 0).to_numpy()
        train, test = adata[half].copy(), adata[~half]
        em.tl.markers(train, "label")
        for method in ("wilcoxon", "t-test"):
            sc.tl.rank_genes_groups(train, "label", method=method, key_added=method)
        for group in labels.cat.categories:
            tops = {
                name: train.uns[name]["names"][group][:n_top] for name in ("wilcoxon", "t-test")
            }
            tops["exprmap"] = em.get.markers(train, groups=group, n_top=n_top)["gene"]
            inside = (test.obs["label"] == group).to_numpy()
            for name, genes in tops.items():
                x = np.asarray(test[:, list(genes)].X)
                wins = mannwhitneyu(x[inside], x[~inside], method="asymptotic").statistic
                rows.append((path.name, name, np.nanmean(wins) / inside.sum() / (~inside).sum()))
    table = pd.DataFrame(rows, columns=["cohort", "method", "auc"])
    print(table.groupby(["method", "cohort"])["auc"].mean().groupby("method").mean().round(3))


def speed():
    import scanpy as sc

    rng = np.random.default_rng(0)
    cells = sparse.random(10_000, 20_000, 0.05, "csr", np.float32, rng)
    cells.data = np.log2(2 + rng.poisson(1, cells.nnz) * rng.lognormal(size=cells.nnz))
    for name, x in {"dense": rng.normal(8, 1, (1000, 20_000)), "sparse": cells}.items():
        adata = AnnData(x.astype(np.float32))
        adata.obs["group"] = pd.Categorical(rng.integers(20, size=adata.n_obs).astype(str))
        calls = {
            "exprmap": lambda data: em.tl.markers(data, "group", n_jobs=1),
            "scanpy": lambda data: sc.tl.rank_genes_groups(data, "group", method="wilcoxon"),
        }
        for tool, call in calls.items():
            timer = timeit.Timer(partial(call, adata), timer=time.process_time)
            print(f"{name} {adata.shape}: {tool} {min(timer.repeat(3, 1)):.2f} CPU s, best of 3")
        tracemalloc.start()
        calls["exprmap"](adata)
        print(f"  peak memory {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    logging.getLogger("exprmap").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (null, held_out, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
