"""The SGI map of Jia et al.: the gene clusters, drawn as compactly as t-SNE can."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from exprmap import get, pl, tl
from exprmap.report._modules._wording import JIA, SWEEP, among, map_caption
from exprmap.report._parts import ExplorerPart, Figure, Map, Module, Section, Table
from exprmap.report._run import Run

_MAX_FOR_FULL_SWEEP = 1000


def _steps(run: Run) -> None:
    if (clusters := run.state.gene_clusters) and run.follows("jia2018"):
        n_genes = int(run.adata.var[clusters].count())
        # The full sweep would take longer than all the rest of the analysis.
        short = (10,) if run.is_experiment else (3, 5, 10, 20, 40)
        n_pcs = sorted({min(n, run.n_samples - 1, n_genes - 1) for n in short})
        is_full = n_genes <= _MAX_FOR_FULL_SWEEP and run.draws("jia2018")
        options: dict[str, Any] = {"n_pcs": None if is_full else n_pcs, "n_restarts": 1}
        run.attempt("sgi", tl.sgi, clusters, what="the gene map", **options)


def _text(run: Run) -> str:
    n_mapped, n_all = len(get.map(run.adata, "sgi")), run.adata.n_vars
    which = f"the {n_mapped:,} that were clustered, of" if n_mapped < n_all else "all"
    return (
        f"Each point is a gene, and genes that move together lie close. It shows {which} {n_all:,}."
    )


def _sections(run: Run) -> Iterator[Section]:
    if "sgi" not in run:
        return
    adata, sweep = run.adata, run["sgi"]["sweep"]
    parts: list[Figure | Table] = [Table("sgi_sweep", "The SGI sweep", sweep, on_page=False)]
    if run.draws("jia2018"):
        caption = f"{_text(run)} Each colour is a gene cluster. Outlines overlap where those blend."
        parts.append(Figure("sgi", "The SGI map", lambda: pl.map(adata, "sgi"), caption))
        if len(sweep) > 1:
            parts.append(
                Figure("sgi_sweep", "The SGI sweep", lambda: pl.sweep(adata, "sgi"), SWEEP)
            )
    text = (
        f"{_text(run)} Of a sweep of t-SNE maps, this is the one on which the gene clusters' "
        "outlines cover the least area, which is the A-value."
    )
    yield Section("gene_map", "Gene map (SGI)", text, parts, folded=True, map="sgi")


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if "sgi" in run:
        caption = f"{_text(run)} {map_caption(run, 'sgi')}"
        yield Map("sgi", "Genes (SGI)", caption, axis="var", color=run.state.gene_clusters)


def _methods(run: Run) -> Iterator[str]:
    if "sgi" in run:
        tried, used = run["sgi"]["sweep"]["n_pcs"], run["sgi"]["params"]
        yield (
            "Following Jia et al. 2018, the gene clusters were mapped by t-SNE of z-scored genes "
            f"at perplexity {used['perplexity']:.3g}, on {used['n_pcs']} principal "
            f"components{among(tried, 'numbers')}."
        )


MODULE = Module(
    needs=["gene_clusters"],
    question="genes",
    steps=_steps,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
    citations=JIA,
)
