"""The maps of the samples, by PCA and by t-SNE."""

from __future__ import annotations

from exprmap import tl
from exprmap._utils.messages import counted, inform
from exprmap.report._modules._common import map_caption
from exprmap.report._parts import Column, Map, Method, Module, Parts
from exprmap.report._run import Run

_N_COMPONENTS = 10


def _steps(run: Run) -> None:
    inform("Mapping the samples.")
    n_restarts = run.options.n_restarts
    if n_restarts is None and run.n_samples > 3000:
        n_restarts = 4 if run.n_samples <= 10_000 else 1
    run.attempt("pca_map", tl.pca_map, what="PCA", n_pcs=_N_COMPONENTS, **run.where)
    perplexity = run.options.perplexity
    run.require("tsne", tl.tsne, perplexity=perplexity, n_restarts=n_restarts, **run.where)
    run.attempt("map_quality", tl.map_quality, "tsne", what="the check of the t-SNE map")


def _parts(run: Run) -> Parts:
    caption = (
        "Similar samples lie side by side. The sizes of groups and the gaps between them "
        "mean little."
    )
    if "map_quality" in run and not run.is_small:
        recall, n_poor = run["map_quality"]["neighbor_recall"], run["map_quality"]["n_unreliable"]
        poorly = f", and places {counted(n_poor, 'sample')} poorly" if n_poor else ""
        caption += f" This map keeps {recall:.0%} of each sample's neighbours{poorly}."
        yield Column("map_quality_unreliable", "Poorly placed by t-SNE")
    caption += f" {map_caption(run, 'tsne')}"
    maps = [Map("tsne", "t-SNE", caption, outline=run.state.clusters)]
    if "pca_map" in run:
        shares = run["pca_map"]["variance_ratio"]
        pca = Map(
            "pca_map",
            "PCA",
            "The components are the directions in which the samples differ most, each with its "
            "share of all variation. Similar samples lie close together.",
            axes=[f"PC{k + 1} ({share:.1%})" for k, share in enumerate(shares) if share or k < 2],
        )
        maps.insert(0 if run.is_experiment else 1, pca)
    yield from maps

    used = run["tsne"]["params"]
    yield Method(
        f"Samples were mapped by t-SNE (van der Maaten and Hinton 2008) on {used['n_pcs']} "
        f"principal components, at perplexity {used['perplexity']:.3g} for {used['n_iter']} "
        f"iterations, keeping the lowest Kullback-Leibler divergence of "
        f"{counted(used['n_restarts'], 'run')}."
    )
    if n_filled := run["tsne"]["n_filled"]:
        yield Method(
            f"For the map, the gene's mean stood in for {counted(n_filled, 'missing value')}."
        )


MODULE = Module(
    needs=["gene_choice"],
    question="groups",
    steps=_steps,
    parts=_parts,
    citations={
        "van der Maaten and Hinton 2008": "van der Maaten L, Hinton G (2008). Visualizing data "
        "using t-SNE. Journal of Machine Learning Research 9, 2579-2605."
    },
)
