"""How many wrong labels and swaps tl.outliers finds, and how well tl.project transfers labels.

Set EXPRMAP_REFERENCE_DATA to the folder of public data. Name parts to run only those.
"""

import argparse
import itertools
import logging
import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from _common import duration, machine, print_table, timed
from anndata import AnnData
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import exprmap as em

N_PLANTED = 30


def folder():
    return Path(os.environ["EXPRMAP_REFERENCE_DATA"])


@cache
def read(name):
    if name == "HBR and UHR":
        adata = em.read(folder() / "formats" / "featureCounts.txt")
        adata.obs["group"] = adata.obs_names.str[:3]
        return adata
    return em.read(folder() / f"{name}.tsv.gz", samples=folder() / f"{name}_samples.tsv")


def prepared(adata):
    """Normalise, and keep the variable genes, as the standard analysis does."""
    adata = adata.copy()
    em.pp.normalize(adata)
    em.pp.select_variable(adata)
    return AnnData(adata[:, adata.var["variable"]].to_df(), obs=adata.obs)


@cache
def corpus():
    names = pd.read_csv(folder() / "corpus" / "index.tsv", sep="\t")["name"]
    return [prepared(read(f"corpus/{name}")) for name in names]


def judged(adata, label, labels=None, rows=slice(None), **options):
    """Return ``obs`` after a run with other ``labels``, or with the profiles in other ``rows``."""
    trial = AnnData(adata.X[rows], obs=adata.obs.copy())
    if labels is not None:
        trial.obs[label] = labels
    em.tl.outliers(trial, label, n_jobs=1, **options)
    return trial.obs.assign(outlier=trial.obs["outlier"].fillna(False).astype(bool))


def planted(adata, label, n_trials, n_wrong=1, **options):
    """Assign random samples another class's label, and return their rows of ``obs``."""
    rng, truth = np.random.default_rng(0), adata.obs[label].to_numpy(str)
    found = []
    for _ in range(n_trials):
        rows, labels = rng.choice(len(truth), n_wrong, replace=False), truth.copy()
        labels[rows] = [rng.choice(np.setdiff1d(truth, truth[row])) for row in rows]
        found.append(judged(adata, label, labels, **options).iloc[rows])
    return pd.concat(found)


def wrong_label_rows():
    for method in ("model", "vote"):
        found = [planted(adata, "label", N_PLANTED, method=method)["outlier"] for adata in corpus()]
        flags = pd.concat([judged(adata, "label", method=method)["outlier"] for adata in corpus()])
        yield f"Planted wrong labels found, {method}", f"{np.mean(found):.1%}"
        yield (
            f"Flagged as labelled, {method}",
            f"{flags.sum()} of {len(flags):,} ({flags.mean():.2%})",
        )


def threshold_rows():
    """Choose ``min_score`` without each cohort, as the lowest that flags 1.6% of the others."""

    def scores(obs):
        return obs["outlier_score"].where(obs["outlier"], -1).to_numpy()

    wrong = [scores(planted(adata, "label", N_PLANTED, min_score=0)) for adata in corpus()]
    given = [scores(judged(adata, "label", min_score=0)) for adata in corpus()]
    limits = [
        np.quantile(np.concatenate(given[:k] + given[k + 1 :]), 0.984) for k in range(len(given))
    ]
    found = np.mean([s > limit for s, limit in zip(wrong, limits, strict=True)])
    flags = np.concatenate([s > limit for s, limit in zip(given, limits, strict=True)])
    yield (
        "`min_score` chosen without each cohort",
        f"{min(limits):.2f} to {max(limits):.2f}; finds {found:.1%}, flags {flags.mean():.2%}",
    )


def projected(adata, label, new_rows):
    new, reference = adata[new_rows].copy(), adata[~new_rows].copy()
    em.tl.tsne(reference, n_restarts=1, n_jobs=1)
    em.tl.project(new, reference, labels=label, n_jobs=1)
    apart = np.linalg.norm(new.obsm["X_tsne"][:, None] - reference.obsm["X_tsne"], axis=2)
    truth = new.obs[label].to_numpy(str)
    return pd.DataFrame(
        {
            "right": new.obs[f"project_{label}"].to_numpy(str) == truth,
            "placed": reference.obs[label].to_numpy(str)[apart.argmin(axis=1)] == truth,
            "confidence": new.obs[f"project_{label}_confidence"].to_numpy(),
            "novel": new.obs["project_novel"].to_numpy(bool),
        }
    )


def cross_validated(adata, label):
    labels, x = adata.obs[label].to_numpy(str), np.asarray(adata.X, float)
    x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    peers = {
        "plain": LogisticRegression(max_iter=1000),
        "scaled": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    }
    folds = []
    for known, new in StratifiedKFold(5, shuffle=True, random_state=0).split(x, labels):
        fold = projected(adata, label, np.isin(np.arange(len(x)), new))
        for name, peer in peers.items():
            fold[name] = peer.fit(x[known], labels[known]).predict(x[new]) == labels[new]
        folds.append(fold)
    return pd.concat(folds)


def projection_rows():
    cohorts = [cross_validated(adata, "label") for adata in corpus()]
    mean, pooled = pd.DataFrame([one.mean() for one in cohorts]).mean(), pd.concat(cohorts)
    yield "Projection, 5-fold accuracy", f"{mean['right']:.1%}"
    yield "Logistic regression; on scaled genes", f"{mean['plain']:.1%}; {mean['scaled']:.1%}"
    yield "Nearest on the map is of the true class", f"{mean['placed']:.1%}"
    for limits, rows in pooled.groupby(pd.cut(pooled["confidence"], [0, 0.6, 0.8, 0.95, 1])):
        yield (
            f"Confidence {limits.left:g} to {limits.right:g}",
            f"mean {rows['confidence'].mean():.1%}; "
            f"right in {rows['right'].mean():.1%} of {len(rows):,}",
        )


def corpus_rows():
    """Return the checks over the corpus, which accuracy.py prints too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [*wrong_label_rows(), *projection_rows()]


def easy_rows():
    for name in ("gtex", "lung"):
        adata = prepared(read(f"cohorts/{name}"))
        for method in ("model", "vote"):
            flags = judged(adata, "tissue", method=method)["outlier"].sum()
            found = planted(adata, "tissue", 20, 5, method=method)["outlier"].mean()
            yield f"{name}, {method}", f"{flags} flagged as labelled; {found:.0%} of planted found"
    adata = prepared(read("cohorts/gtex"))
    mean = cross_validated(adata, "tissue").mean()
    yield (
        "gtex, projection",
        f"{mean['right']:.1%} right (logistic regression {mean['plain']:.1%}); "
        f"{mean['placed']:.1%} placed with their tissue; {mean['novel']:.1%} novel",
    )
    tissues = adata.obs["tissue"].to_numpy(str)
    novel = [projected(adata, "tissue", tissues == t)["novel"].mean() for t in np.unique(tissues)]
    yield "gtex, each tissue onto the others", f"{np.sum(np.array(novel) > 0.5)} of 26 mostly novel"


def swap_results(adata, label):
    """Return how often exactly the planted pair, or single wrong label, is named."""
    truth = adata.obs[label].to_numpy(str)
    # What is flagged as given is neither planted nor counted.
    clean = ~judged(adata, label)["outlier"].to_numpy()
    pairs = [
        p for p in itertools.combinations(np.flatnonzero(clean), 2) if truth[p[0]] != truth[p[1]]
    ]
    pairs = [pairs[k] for k in np.random.default_rng(0).permutation(len(pairs))[:16]]
    found = np.zeros(3, int)
    for i, j in pairs:
        rows, wrong = np.arange(len(truth)), truth.copy()
        rows[[i, j]], wrong[i] = (j, i), truth[j]
        changes = [{"labels": truth[rows]}, {"rows": rows}, {"labels": wrong}]
        for k, (change, wanted) in enumerate(zip(changes, ([i, j], [i, j], [i]), strict=True)):
            flags = judged(adata, label, **change)["outlier"] & clean
            found[k] += np.flatnonzero(flags).tolist() == wanted
    return [f"{n} of {len(pairs)}" for n in found]


def swap_rows():
    cerebellum = read("experiments/cerebellum")
    two_days = cerebellum[cerebellum.obs["time"] != "Day4"]
    for name, adata, label in [
        ("HBR and UHR", read("HBR and UHR"), "group"),
        ("airway", read("experiments/airway"), "dex"),
        ("airway_lengthscaled", read("experiments/airway_lengthscaled"), "dex"),
        ("cerebellum, Day0 and Day8", two_days, "time"),
        ("cerebellum, Day0 and Day8", two_days, "sex"),
        ("cerebellum", cerebellum, "sex"),
        ("cerebellum", cerebellum, "time"),
        ("fission", read("experiments/fission"), "minute"),
        ("fission", read("experiments/fission"), "strain"),
    ]:
        values = prepared(adata)
        yield name, label, judged(values, label)["outlier"].sum(), *swap_results(values, label)


def null_rows(n_draws=200):
    yeast, leukemia = read("experiments/yeast_snf2"), em.datasets.leukemia()
    strains = [np.flatnonzero(yeast.obs["strain"] == strain) for strain in ("WT", "Snf2")]
    patients = [np.flatnonzero(leukemia.obs["lineage"] == "B")]
    for name, adata, pools, swap in [
        ("3 + 3 of one yeast strain", yeast, strains, False),
        ("3 + 3 of B-lineage leukaemia", leukemia, patients, False),
        ("3 + 3 of two yeast strains", yeast, None, False),
        ("The same, with a swap", yeast, None, True),
    ]:
        called = []
        for seed in range(n_draws):
            rng = np.random.default_rng(seed)
            sources = [pools[seed % len(pools)]] if pools else strains
            rows = np.concatenate(
                [rng.choice(s, 6 // len(sources), replace=False) for s in sources]
            )
            draw = prepared(
                AnnData(adata.X[rows], obs={"group": list("aababb" if swap else "aaabbb")})
            )
            flagged = np.flatnonzero(judged(draw, "group")["outlier"]).tolist()
            called.append(flagged == [2, 3] if swap else bool(flagged))
        yield name, f"{np.mean(called):.0%} of draws have {'it found' if swap else 'a flag'}"
    for name, slope, blur, n_classes in [
        ("Noise", 0, 0, 2),
        ("A continuum cut in 2", 0.5, 0, 2),
        ("A continuum cut in 3", 0.5, 0, 3),
        ("A continuum cut in 2, with an error of half its spread", 0.5, 0.5, 2),
    ]:
        flags = []
        for seed in range(40):
            rng, n = np.random.default_rng(seed), (20, 40, 80, 160)[seed % 4]
            place = rng.normal(size=n)
            x = slope * np.outer(place, rng.normal(size=300)) + rng.normal(size=(n, 300))
            stage = pd.qcut(place + blur * rng.normal(size=n), n_classes, labels=False).astype(str)
            flags.extend(judged(AnnData(x, obs={"stage": stage}), "stage")["outlier"])
        yield name, f"{np.mean(flags):.2%} of samples flagged"


def cost_rows():
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.3, 0.4, 2000) * rng.lognormal(0, 0.5, (20, 2000))
    for n in (100, 1000, 10_000, 40_000):
        kinds = np.arange(n) % 20
        parts = np.array_split(kinds, 20)
        x = sparse.vstack([sparse.csr_matrix(np.log1p(rng.poisson(rates[k]))) for k in parts])
        kinds[: n // 100] = (kinds[: n // 100] + 1) % 20
        adata = AnnData(x, obs={"kind": kinds.astype(str)})
        spent = timed(lambda adata=adata: em.tl.outliers(adata, "kind", n_jobs=1)).cpu_seconds
        flags = adata.obs["outlier"].fillna(False)
        yield (
            f"{n:,} sparse cells x 2,000 genes, 1% wrong",
            f"{duration(spent)}; {flags[: n // 100].sum()} found, {flags[n // 100 :].sum()} others",
        )


PARTS = {
    "wrong": wrong_label_rows,
    "threshold": threshold_rows,
    "projection": projection_rows,
    "easy": easy_rows,
    "swaps": swap_rows,
    "null": null_rows,
    "cost": cost_rows,
}
SWAP_HEADER = ["Data", "Label", "Flags as given", "Labels swapped", "Tubes swapped", "One wrong"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parts = parser.parse_args().parts or PARTS
    logging.getLogger("exprmap").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    print(machine(), end="\n\n")
    for part in parts:
        print_table(SWAP_HEADER if part == "swaps" else ["Check", "Result"], PARTS[part]())


if __name__ == "__main__":
    main()
