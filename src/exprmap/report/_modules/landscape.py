"""The tissue landscape of Taskesen and Reinders: DBSCAN on the t-SNE map."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from exprmap import pl, tl
from exprmap._utils.messages import counted
from exprmap.report._modules._wording import p_text
from exprmap.report._parts import Column, ExplorerPart, Figure, Module, Section
from exprmap.report._run import Run

_MIN_TO_CLUSTER = 10
_WHAT = "DBSCAN's clusters"


def _steps(run: Run) -> None:
    if not run.follows("taskesen2016"):
        return
    if run.n_samples < _MIN_TO_CLUSTER:
        run.skip("dbscan", f"Two clusters need at least {_MIN_TO_CLUSTER} samples.", what=_WHAT)
    else:
        run.attempt("dbscan", tl.dbscan, what=_WHAT)


def _has_clusters(run: Run) -> bool:
    return "dbscan" in run and run["dbscan"]["n_clusters"] > 0


def _sections(run: Run) -> Iterator[Section]:
    # Unasked, a second number of clusters would contradict the verdict.
    if not _has_clusters(run) or run.options.workflow != "taskesen2016":
        return
    result = run["dbscan"]
    text = (
        "The published landscape method shades the dense patches of the t-SNE map, which DBSCAN "
        f"finds. It sees {counted(result['n_clusters'], 'cluster')}. "
    )
    if np.isnan(result["p_value"]):
        text += result["p_value_note"]
    else:
        how = "more" if result["p_value"] <= run.alpha else "not surely more"
        p_value = p_text(result["p_value"], result["params"]["n_null"])
        text += (
            f"The samples are {how} clustered than structureless data ({p_value}), which says "
            "nothing of any one patch."
        )
    figures = [
        Figure(
            "landscape",
            "The landscape",
            lambda: pl.landscape(run.adata, run.label, "dbscan"),
            "Each point is a sample, and each shaded patch is a cluster. Points outside the "
            "patches are in none.",
        ),
        Figure(
            "dbscan_search",
            "The search for DBSCAN's radius",
            lambda: pl.dbscan_search(run.adata, "dbscan"),
            "The radius (eps) with the best silhouette is used. That score, from -1 to 1, tells "
            "how much closer samples lie to their own cluster than to the next.",
        ),
    ]
    title = "Dense patches of the map (DBSCAN)"
    yield Section("landscape", title, text, figures, map="tsne", color="dbscan")


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if _has_clusters(run):
        yield Column("dbscan", "DBSCAN cluster")


def _methods(run: Run) -> Iterator[str]:
    if "dbscan" not in run:
        return
    used = run["dbscan"]["params"]
    yield (
        "Following Taskesen and Reinders 2016, the main t-SNE map was clustered by DBSCAN "
        f"(Ester et al. 1996; {used['min_samples']} samples to a core point) at the radius with "
        f"the best mean silhouette that left at most {used['max_unassigned']:.0%} of samples "
        "unassigned."
    )
    if run["dbscan"]["n_tested"]:
        yield (
            f"The values behind the map were tested for clusters against {used['n_null']} "
            "Gaussian data sets of the same covariance."
        )


MODULE = Module(
    needs=["clusters"],
    question="groups",
    steps=_steps,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
    citations={
        "Ester et al. 1996": "Ester M, Kriegel HP, Sander J, Xu X (1996). A density-based "
        "algorithm for discovering clusters in large spatial databases with noise. Proceedings of "
        "KDD, 226-231.",
        "Taskesen and Reinders 2016": "Taskesen E, Reinders MJT (2016). 2D representation of "
        "transcriptomes by t-SNE exposes relatedness between human tissues. PLOS ONE 11, e0149853.",
    },
)
