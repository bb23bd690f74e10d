"""Every public function at a small size and at ten times that, beside its obvious library call.

Times are CPU seconds on one thread. Usage: python benchmarks/functions.py [python] [r] [commands]
"""

from __future__ import annotations

import contextlib
import inspect
import io
import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import scanpy as sc
from _common import duration, machine, print_table, timed, with_r_package
from _simulated import cohort
from scipy import stats
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn import cluster, decomposition, manifold, metrics
from threadpoolctl import threadpool_limits

import exprmap as em
from exprmap.cli import main as exprmap
from exprmap.r import _names

SIZES, N_GENES, N_TISSUES = (120, 1200), 16_000, 6
WARM_UP = 60, 2100
FAMILIES = ("pp", "tl", "get", "pl", "io", "metrics", "report")


@dataclass(frozen=True)
class Call:
    """What follows the data in a call. An ``Attribute`` stands for a part of the ``Data``."""

    arguments: tuple = ()
    options: dict = field(default_factory=dict)
    data: str = "logs"
    twin: tuple[str, Callable] | None = None


class Attribute(str):
    __slots__ = ()


def call(*arguments, data="logs", twin=None, **options):
    return Call(arguments, options, data, twin)


class Data:
    """The inputs of one size. The tools leave their results in ``logs``, for getters and plots."""

    def __init__(self, n_samples, n_genes):
        self.logs = adata = cohort(n_samples, n_genes, N_TISSUES)
        adata.obs["batch"] = pd.Categorical(np.arange(n_samples) % 3).rename_categories(str)
        adata.var["symbol"] = [f"G{k // 2}" for k in range(n_genes)]
        rng = np.random.default_rng(0)
        adata.obs["months"] = rng.exponential(30, n_samples)
        adata.obs["died"] = rng.random(n_samples) < 0.6
        self.x, self.codes = adata.X, adata.obs["tissue"].cat.codes.to_numpy()
        self.plain, self.new, self.linear = adata.copy(), adata[::4].copy(), adata.copy()
        self.linear.X = rng.poisson(2**adata.X).astype(float)
        self.halves = [self.linear[k::2].copy() for k in (0, 1)]
        self.named, self.gappy = self.linear.copy(), adata.copy()
        self.named.X = rng.poisson(2 ** (adata.X - 4)).astype(float)
        self.named.var_names = pd.Index(em.datasets.gene_sets("go")["target"].unique()[:n_genes])
        self.gappy.X[self.gappy.X < 5] = np.nan
        # As many genes as ten times the samples, measured in 120.
        self.genes = cohort(120, min(n_genes, 10 * n_samples), N_TISSUES)
        self.frame, self.coords = adata.to_df().T, self.x[:, :2].copy()
        self.sets, self.table = "sets.gmt", "table.tsv"
        lines = (f"set{k}\t\t" + "\t".join(adata.var_names[k::50]) for k in range(n_samples))
        Path(self.sets).write_text("\n".join(lines))
        adata.obs.to_csv("samples.tsv", sep="\t")
        em.io.write_table(self.frame.round(4), self.table)
        self.read = em.read(self.table, positions=True)
        self.read.var["chosen"] = np.arange(n_genes) % 2 == 0


def trees_by_scipy(d):
    """Join the samples on the map, and on the genes that it was made from."""
    distances = squareform(1 - np.corrcoef(d.x[:, d.logs.var["variable"]]), checks=False)
    return linkage(distances, "average"), linkage(d.logs.obsm["X_tsne"], "average")


def kmeans_by_sklearn(x):
    n_init = inspect.signature(em.tl.kmeans).parameters["n_restarts"].default
    return cluster.KMeans(N_TISSUES, n_init=n_init, random_state=0).fit(stats.zscore(x, axis=1))


def mds_by_sklearn(d):
    return manifold.ClassicalMDS(metric="precomputed").fit(1 - np.corrcoef(d.x))


def quality_by_sklearn(d):
    """Trustworthiness, and continuity, which is the same with the two spaces exchanged."""
    spaces = d.x[:, d.logs.var["variable"]], d.logs.obsm["X_tsne"]
    return [manifold.trustworthiness(*spaces[::way], n_neighbors=10) for way in (1, -1)]


def table_by_pyarrow(d):
    options = pyarrow.csv.WriteOptions(delimiter="\t")
    pyarrow.csv.write_csv(pa.Table.from_pandas(d.frame, nthreads=1), "twin.tsv", options)


def counts_by_scanpy(d):
    sc.pp.log1p(sc.pp.normalize_total(d.linear, copy=True))


SOME = {"mask_var": "variable"}
LAYER = {"key_added": "changed"}
# In the order in which they build on each other. Any other function is called on `logs` alone.
CALLS = {
    "pp.normalize": call(data="linear", **LAYER, twin=("scanpy", counts_by_scanpy)),
    "pp.log2": call(data="linear", **LAYER, twin=("np.log2", lambda d: np.log2(d.linear.X + 1))),
    "pp.center": call(data="plain", **LAYER, twin=("numpy", lambda d: d.x - d.x.mean(axis=0))),
    "pp.remove_batch": call(
        "batch",
        data="plain",
        **LAYER,
        twin=("sc.pp.combat", lambda d: sc.pp.combat(d.plain, "batch", inplace=False)),
    ),
    "pp.annotate_genes": call(data="named"),
    "pp.combine": call(data="halves"),
    "pp.collapse_probes": call("symbol", data="plain"),
    "pp.select_changing": call(data="linear"),
    "pp.select_expressed": call(data="linear"),
    "pp.select_differential": call(
        "tissue",
        data="plain",
        twin=(
            "f_oneway",
            lambda d: stats.f_oneway(*(d.x[d.codes == k] for k in range(N_TISSUES))),
        ),
    ),
    "pp.select_variable": call(twin=("np.var", lambda d: d.x.var(axis=0))),
    "tl.design": call("tissue"),
    "tl.sample_qc": call("tissue"),
    "tl.hidden_factors": call("tissue", **SOME),
    "tl.contrasts": call("tissue"),
    "tl.contrasts, counts": call("tissue", data="named"),
    "tl.enrichment, contrasts": call("contrasts", data="named", gene_sets="hallmark"),
    "tl.survival": call("tissue", "months", "died"),
    "tl.pca_map": call(twin=("scikit-learn", lambda d: decomposition.PCA(2).fit_transform(d.x))),
    "tl.mds_map": call(twin=("scikit-learn", mds_by_sklearn)),
    "tl.tsne": call(**SOME),
    "tl.map_quality": call("tsne", twin=("scikit-learn", quality_by_sklearn)),
    "tl.dbscan": call(),
    "tl.kmeans": call(N_TISSUES, twin=("scikit-learn", lambda d: kmeans_by_sklearn(d.x))),
    "tl.hierarchical": call(N_TISSUES, twin=("scipy", trees_by_scipy)),
    "tl.consensus": call(**SOME),
    "tl.minigroups": call(**SOME),
    "tl.stability": call("minigroup"),
    "tl.purity": call("minigroup", "tissue"),
    "tl.ssp": call("minigroup"),
    "tl.neighbor_map": call("minigroup"),
    "tl.enrichment": call("consensus", "tissue"),
    "tl.associations": call("consensus"),
    "tl.variance_explained": call(["tissue", "batch"], **SOME),
    "tl.outliers": call("tissue", **SOME),
    "tl.duplicates": call("tissue", **SOME),
    "tl.markers": call(
        "tissue",
        twin=("scanpy", lambda d: sc.tl.rank_genes_groups(d.plain, "tissue", method="wilcoxon")),
    ),
    "tl.compare_clusterings": call("tissue", **SOME),
    "tl.compare_scalings": call("tissue", **SOME),
    "tl.filter_robustness": call("tissue", **SOME),
    "tl.som": call(**SOME),
    "tl.som_metaclusters": call(4),
    "tl.som_assign": call(Attribute("logs"), key_added="assigned"),
    "tl.project": call(Attribute("logs"), data="new"),
    "tl.consensus, genes": call(axis="var", **SOME),
    "tl.kmeans, genes": call(
        N_TISSUES,
        axis="var",
        data="genes",
        twin=("scikit-learn", lambda d: kmeans_by_sklearn(d.genes.X.T)),
    ),
    "tl.minigroups, genes": call(axis="var", data="genes"),
    "tl.sgi": call("gene_consensus", n_pcs=[5, 10]),
    "get.colors": call("tissue"),
    "get.hulls": call("tsne", "tissue"),
    "get.projection": call(data="new"),
    "get.similar_genes": call("g0"),
    "get.som_annotation": call("gene_consensus", "gene_som"),
    "pl.map, names": call("tsne", names=True),
    "pl.missing": call(data="gappy"),
    "pl.projection": call(Attribute("logs"), data="new"),
    "pl.som_annotation": call("gene_consensus", "gene_som"),
    "pl.som_portraits": call("tissue"),
    "io.read": call(data="table", twin=("pandas", lambda d: pd.read_table(d.table, index_col=0))),
    "io.read_gmt": call(data="sets"),
    "io.write": call("all.h5ad", twin=("anndata", lambda d: d.logs.write_h5ad("twin.h5ad"))),
    "io.write_table": call("out.tsv", data="frame", twin=("pyarrow", table_by_pyarrow)),
    "io.write_selection": call("genes.xml", "chosen", data="read"),
    "io.read_selection": call("genes.xml", data="read"),
    "metrics.a_value": call(Attribute("codes"), data="coords"),
    "metrics.agreement": call(
        Attribute("codes"),
        data="codes",
        twin=("scikit-learn", lambda d: metrics.adjusted_mutual_info_score(d.codes, d.codes)),
    ),
    "metrics.distances": call(
        data="x", metric="pearson", twin=("np.corrcoef", lambda d: 1 - np.corrcoef(d.x))
    ),
    "report.analyze": call("tissue", data="plain"),
    "report.findings": call(data="analysed"),
    "report.write": call("report.html", data="analysed", force=True),
    "report.save": call("saved", data="analysed", force=True),
}


def every_call():
    """Yield the title, the function's name and the call, for each public function."""
    public = [
        f"{family}.{name}"
        for family in FAMILIES
        for name in getattr(em, family).__all__
        if inspect.isfunction(getattr(getattr(em, family), name))
    ]
    calls = CALLS | {name: call() for name in public if name not in CALLS}
    for family in FAMILIES:
        for title, given in calls.items():
            if title.startswith(f"{family}."):
                yield title, title.partition(",")[0], given


def in_python(data):
    """Return the seconds of each call, and of its twin."""
    seconds = {}
    for title, name, given in every_call():
        function = _names.python_function(name)
        arguments = [
            getattr(data, each) if isinstance(each, Attribute) else each
            for each in (Attribute(given.data), *given.arguments)
        ]
        threads = {"n_jobs": 1} if "n_jobs" in inspect.signature(function).parameters else {}
        work = partial(function, *arguments, **given.options, **threads)
        ours = timed(partial(drawn, work) if name.startswith("pl.") else work)
        if name == "report.analyze":
            data.analysed = ours.result
        twin = given.twin and timed(partial(given.twin[1], data)).cpu_seconds
        seconds[title] = ours.cpu_seconds, twin
    return seconds


def drawn(plot):
    plot()
    plt.gcf().savefig(io.BytesIO())
    plt.close("all")


def r_code(name, given):
    """Write a call in R, where ``d`` holds the data."""

    def value(each):
        if isinstance(each, Attribute):
            return f"d${each}"
        if isinstance(each, list):
            return f"c({', '.join(map(value, each))})"
        return "TRUE" if each is True else json.dumps("genes" if each == "var" else each)

    options = dict(given.options)
    if not name.startswith("pl."):
        r_names = {each.name: r_name for r_name, each in _names.parameters(name).items()}
        options |= {"n_jobs": 1} if "n_jobs" in r_names else {}
        options = {r_names[option]: each for option, each in options.items()}
    arguments = [*map(value, (Attribute(given.data), *given.arguments))]
    arguments += [f"{option} = {value(each)}" for option, each in options.items()]
    code = _names.in_r_terms(f"`em.{name}`").strip("`()") + f"({', '.join(arguments)})"
    if name == "report.analyze":
        return f"d$analysed <- {code}"
    if name.startswith(("pp.", "tl.")) and name not in ("pp.collapse_probes", "pp.combine"):
        return f"d${given.data} <- {code}"
    return f"print({code})" if name.startswith("pl.") else code


def in_r(data):
    for name in ("logs", "plain", "new", "linear", "genes", "read", "named", "gappy"):
        getattr(data, name).write_h5ad(f"{name}.h5ad")
    calls = {title: r_code(name, given) for title, name, given in every_call()}
    with_r_package("functions.R", *calls.values(), OMP_NUM_THREADS="1")
    seconds = np.loadtxt("seconds.txt")
    return {title: (spent, None) for title, spent in zip(calls, seconds, strict=True)}


def as_commands(data):
    sheet = [data.table, "--samples", "samples.tsv"]
    commands = {
        "run": [*sheet, "--label", "tissue", "--jobs", "1", "-o", "run"],
        "run --no-figures": [*sheet, "--label", "tissue", "--jobs", "1", "-o", "quick"],
        "run --survival months,died": [*sheet, "--label", "tissue", "--jobs", "1", "-o", "clinic"],
        "som": [*sheet, "--jobs", "1", "-o", "som.h5ad"],
        "convert": [*sheet, "converted.h5ad"],
    }

    def command(*arguments):
        with contextlib.redirect_stdout(io.StringIO()):
            try:
                exprmap(arguments)
            except SystemExit as ended:
                if ended.code:
                    raise

    return {
        f"exprmap {name}": (timed(partial(command, *name.split(), *arguments)).cpu_seconds, None)
        for name, arguments in commands.items()
    }


def measured(measure, n_samples, n_genes):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return measure(Data(n_samples, n_genes))


def rows(small, large):
    for title, (ours, theirs) in large.items():
        row = [f"`{title}`", duration(small[title][0]), duration(ours)]
        if theirs:
            ratios = (f"{own / twin:.2f}" for own, twin in (small[title], large[title]))
            yield *row, CALLS[title].twin[0], *ratios
        else:
            yield *row, "", "", ""


def main():
    ways = {"python": in_python, "r": in_r, "commands": as_commands}
    logging.getLogger("exprmap").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    plt.switch_backend("Agg")
    print(f"{machine()}. Samples x {N_GENES:,} genes.\n")
    sizes = [f"{size:,}" for size in SIZES]
    with threadpool_limits(1):
        for way in sys.argv[1:] or ways:
            measured(ways[way], *WARM_UP)
            found = [measured(ways[way], size, N_GENES) for size in SIZES]
            header = [way, *sizes, "Library call", *(f"Ratio at {size}" for size in sizes)]
            print_table(header, rows(*found))


if __name__ == "__main__":
    main()
