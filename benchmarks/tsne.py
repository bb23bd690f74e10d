"""The t-SNE engine beside its peers, in one run.

Every program gets the same simulated input, one thread and 750 iterations, after a warm-up.
Times are CPU seconds and include distances and affinities. KL is computed here, by one formula.
"""

from __future__ import annotations

import argparse
import logging
import math
import os
from dataclasses import dataclass
from functools import cache, partial
from unittest.mock import patch

import _cohorts
import numba
import numpy as np
from _common import duration, machine, print_table, timed
from _tsne_peers import N_ITER, all_peers
from openTSNE.affinity import joint_probabilities_nn
from scipy.special import xlogy
from scipy.stats import zscore
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from exprmap.core.embedding.pca import principal_components
from exprmap.core.neighbors.k_nearest import neighborhoods
from exprmap.core.tsne import Setting, _search, fit_maps

PERPLEXITY = 30
N_PCS = 50
MAX_SCORED_PAIRS = 25_000_000


@dataclass(frozen=True)
class Row:
    n_items: int
    # Small maps differ from run to run, so their times and KL are medians.
    n_runs: int = 1
    has_clusters: bool = True

    @property
    def title(self):
        return f"{self.n_items:,}{'' if self.has_clusters else ', without clusters'}"


ROWS = {
    "120": Row(120, n_runs=7),
    "520": Row(520, n_runs=5),
    "1641": Row(1641),
    "3000": Row(3000),
    "5000": Row(5000),
    "20000": Row(20_000),
    "20000-plain": Row(20_000, has_clusters=False),
    "100000": Row(100_000),
}


@cache
def cohort(row):
    """Simulate items in random order that vary along gradients, z-scored and reduced."""
    rng = np.random.default_rng(row.n_items)
    n_kinds = min(30, row.n_items // 20) if row.has_clusters else 1
    kinds = rng.normal(size=(n_kinds, 20))[rng.integers(n_kinds, size=row.n_items)]
    factors = (kinds + 0.6 * rng.normal(size=kinds.shape)) * 0.9 ** np.arange(20)
    x = factors @ rng.normal(size=(20, 500)) + 2 * rng.normal(size=(row.n_items, 500))
    return principal_components(zscore(x, axis=1), N_PCS)


@cache
def reference_affinities(row):
    """P over all pairs up to 5,000 items, and beyond that over as many exact neighbours as fit."""
    count = min(row.n_items - 1, MAX_SCORED_PAIRS // row.n_items)
    distances, neighbors = NearestNeighbors(n_neighbors=count).fit(cohort(row)).kneighbors()
    return joint_probabilities_nn(neighbors, distances, [PERPLEXITY]).tocoo()


@numba.njit(fastmath=True, error_model="numpy")
def sum_of_similarities(x, y):
    total = 0.0
    for i in range(len(x)):
        for j in range(i):
            total += 2 / (1 + (x[i] - x[j]) ** 2 + (y[i] - y[j]) ** 2)
    return total


def kl_divergence(row, coords):
    p, (x, y) = reference_affinities(row), coords.T.copy()
    spread = 1 + (x[p.row] - x[p.col]) ** 2 + (y[p.row] - y[p.col]) ** 2
    return xlogy(p.data, p.data * spread).sum() + math.log(sum_of_similarities(x, y))


def search(x, n_restarts=1, n_jobs=1, seed=0):
    settings = [Setting(PERPLEXITY, None)]
    return fit_maps(x, settings, n_restarts=n_restarts, n_iter=N_ITER, seed=seed, n_jobs=n_jobs)[0]


def our_map(x, perplexity, seed):
    timing = timed(partial(search, x, seed=seed))
    return timing.result.coords, timing.cpu_seconds


def measured(run, row):
    """Return the median seconds and KL of a program's maps."""
    maps = [run(cohort(row), PERPLEXITY, seed) for seed in range(row.n_runs)]
    return np.median([(seconds, kl_divergence(row, coords)) for coords, seconds in maps], axis=0)


def compare(rows):
    peers = all_peers()
    print("Peers:", ", ".join(f"{p.name} {p.version or 'NOT INSTALLED'}" for p in peers) + ".\n")
    peers = [peer for peer in peers if peer.version]
    for peer in peers:
        peer.run(cohort(ROWS["120"]), PERPLEXITY, 0)

    def line(row):
        results = {"exprmap": measured(our_map, row)}
        results |= {p.name: measured(p.run, row) for p in peers if row.n_items in p.sizes}
        cells = {
            name: f"{duration(seconds)} ({kl / results['openTSNE'][1] - 1:+.1%})"
            for name, (seconds, kl) in results.items()
        }
        ours = results.pop("exprmap")[0]
        gain = min(seconds for seconds, _ in results.values()) / ours
        return row.title, f"{gain:.1f}x", cells["exprmap"], *(cells.get(p.name, "") for p in peers)

    header = ["Items", "Against the fastest", "exprmap", *(peer.name for peer in peers)]
    print_table(header, map(line, rows))


def neighbors():
    def line(title, x):
        k, some = 3 * PERPLEXITY, np.arange(0, len(x), len(x) // 1000)
        timing = timed(partial(neighborhoods, x, k, n_jobs=1))
        exact = NearestNeighbors(n_neighbors=k + 1).fit(x).kneighbors(x[some])[1][:, 1:]
        recall = (timing.result.indices[some, :, None] == exact[:, None]).any(axis=2).mean()
        return title, duration(timing.cpu_seconds), f"{recall:.1%}"

    work = {row.title: cohort(row) for row in ROWS.values() if row.n_items >= 5000}
    work["100,000, pure noise"] = np.random.default_rng(0).normal(size=(100_000, N_PCS))
    print_table(["Items", "Time", "Recall"], map(line, work, work.values()))


def two_cores():
    def line(title, row, n_restarts):
        one, two = (timed(partial(search, cohort(row), n_restarts, n), repeats=2) for n in (1, 2))
        same = np.array_equal(one.result.coords, two.result.coords)
        gain = f"{one.seconds / two.seconds:.1f}x"
        return title, duration(one.seconds), duration(two.seconds), gain, "yes" if same else "NO"

    work = [
        ("64 restarts, 520 items", ROWS["520"], 64),
        ("16 restarts, 1,641 items", ROWS["1641"], 16),
        ("One map, 20,000 items", ROWS["20000"], 1),
    ]
    header = ["Work, by the clock", "One core", "Two cores", "Gain", "Identical"]
    print_table(header, (line(*case) for case in work))


def restarts():
    def line(title, x, n_restarts):
        short = timed(partial(search, x, n_restarts))
        with patch.object(_search, "_MIN_RUNS_FOR_TRIALS", math.inf):
            whole = timed(partial(search, x, n_restarts))
        times = (duration(timing.cpu_seconds / n_restarts) for timing in (short, whole))
        loss = f"{short.result.kl / whole.result.kl - 1:+.2%}"
        return f"{title}, {len(x):,}", n_restarts, *times, loss

    work = {"Simulated": cohort(ROWS["1641"])}
    if "EXPRMAP_REFERENCE_DATA" in os.environ:
        large = ((name, adata.X) for name, adata in _cohorts.modern() if adata.n_obs > 500)
        work |= {f"`{name}`": principal_components(x, N_PCS) for name, x in large}
    header = ["Items", "Runs", "For each run", "If all are finished", "KL against their best"]
    print_table(header, (line(*case, n) for case in work.items() for n in (16, 100)))


def main():
    tables = {"neighbors": neighbors, "cores": two_cores, "restarts": restarts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=[*ROWS, *tables], default=[*ROWS, *tables])
    chosen = parser.parse_args().rows
    logging.getLogger("exprmap").setLevel(logging.WARNING)
    print(f"t-SNE on {machine()}.\n")
    with threadpool_limits(1):
        for n_items in (120, 3100):
            search(cohort(Row(n_items)))
        if rows := [ROWS[name] for name in chosen if name in ROWS]:
            compare(rows)
        for name in chosen:
            if name in tables:
                tables[name]()


if __name__ == "__main__":
    main()
