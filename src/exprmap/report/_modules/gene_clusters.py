"""Genes that move together."""

from __future__ import annotations

from collections.abc import Iterator

from exprmap import tl
from exprmap._utils.messages import counted, inform
from exprmap.report._modules._gene_caps import genes_of, most_variable
from exprmap.report._parts import Column, ExplorerPart, Module
from exprmap.report._run import Run

_KEY, _JIA_KEY = "gene_consensus", "gene_kmeans"
# The paper shows 3 to 6.
_JIA_CLUSTERS = 5
_MAX_GENES = 5000


def _steps(run: Run) -> None:
    inform("Grouping and mapping the genes.")
    where = most_variable(run, _MAX_GENES, "on_som")
    if run.options.workflow == "jia2018":
        n_clusters = min(run.options.n_gene_clusters or _JIA_CLUSTERS, run.n_genes - 1)
        if run.attempt(_JIA_KEY, tl.kmeans, n_clusters, what="gene clusters", axis="var", **where):
            run.state.gene_clusters = _JIA_KEY
        return
    # Gene clusters sum up patterns, which is of use even where these blend, so none is tested.
    options = {"n_clusters": run.options.n_gene_clusters, "n_null": 0, "axis": "var"}
    if run.attempt(_KEY, tl.consensus, what="gene clusters", **options, **where):
        run.state.gene_clusters = _KEY


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if run.state.gene_clusters:
        yield Column(run.state.gene_clusters, "Gene cluster", "var")


def _methods(run: Run) -> Iterator[str]:
    if _JIA_KEY in run:
        clusters = counted(run[_JIA_KEY]["params"]["n_clusters"], "cluster")
        yield f"The {genes_of(run, _JIA_KEY)} were split into {clusters} by spherical k-means."
    if _KEY in run:
        clusters = counted(run[_KEY]["n_clusters"], "cluster")
        how = "as asked" if run.options.n_gene_clusters else "the number that agreed best"
        yield (
            f"The {genes_of(run, _KEY)} were z-scored and split into {clusters} ({how}) by a "
            "consensus of spectral, Louvain and Ward clusterings."
        )


MODULE = Module(
    needs=["gene_choice"], question="genes", steps=_steps, explorer=_explorer, methods=_methods
)
