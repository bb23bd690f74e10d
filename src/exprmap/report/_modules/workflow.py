"""DBSCAN's landscape, and each paper's own evidence, which leads the page if it is asked for."""

from __future__ import annotations

import numpy as np

from exprmap import get, pl, tl
from exprmap._utils.messages import counted
from exprmap.report._modules._common import p_text
from exprmap.report._parts import Column, Figure, Method, Module, Parts, Section, Table, if_done
from exprmap.report._run import Run

# The titles, introductions and parts that other modules make, in the paper's order.
_PAPERS = {
    "jia2018": (
        "Mini-groups, after Jia et al. 2018",
        "Each sample is joined to the one most like it, and the samples that hang together form a "
        "mini-group. Many t-SNE maps are then made, and the one that draws these groups most "
        "compactly is kept: the SSP map. The genes' clusters choose the SGI map in the same way.",
        ["ssp", "ssp_sweep", "neighbor_trees", "minigroups", "scalings", "sgi", "sgi_sweep"],
    ),
    "taskesen2016": (
        "The landscape, after Taskesen and Reinders 2016",
        "The best of many t-SNE maps lays the samples out, and DBSCAN finds its dense patches. "
        "Each patch is tested for the labels that it holds. The last figures ask whether the map "
        "has kept what the genes say.",
        ["landscape", "dbscan_search", "patch_labels", "off_cluster", "tanglegram", "clusterings"],
    ),
    "seltag": (
        "The self-organizing map, after SelTag and Tamayo et al. 1999",
        "The genes that change are sorted into a grid, so that each cell holds genes that rise and "
        "fall together, and neighbouring cells have similar profiles.",
        ["som_time_course", "som_profiles", "som_portraits", "som_cells"],
    ),
}
_MIN_TO_CLUSTER = 10
# Trees and mixtures compare all pairs of samples.
_MAX_COMPARED = 3000


def _steps(run: Run) -> None:
    workflow, label, what = run.options.workflow, run.label, "DBSCAN's clusters"
    if run.follows("taskesen2016") and run.n_samples < _MIN_TO_CLUSTER:
        run.skip("dbscan", f"Two clusters need at least {_MIN_TO_CLUSTER} samples.", what=what)
    elif run.follows("taskesen2016"):
        run.attempt("dbscan", tl.dbscan, what=what)
    if workflow == "jia2018":
        run.attempt("scalings", tl.compare_scalings, label, key_added="scalings", **run.where)
    if workflow != "taskesen2016" or "dbscan" not in run:
        return
    if label and run["dbscan"]["n_clusters"] > 1:
        run.attempt("patch_labels", tl.enrichment, "dbscan", label, key_added="patch_labels")
        run.attempt("off_cluster", tl.outliers, label, "dbscan", key_added="off_cluster")
    if run.n_samples <= _MAX_COMPARED:
        run.attempt("hierarchical", tl.hierarchical, what="the trees", **run.where)
        run.attempt("clusterings", tl.compare_clusterings, label, key_added="clusterings")


def _landscape(run: Run) -> Parts:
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
    yield Section(
        "landscape", "Dense patches of the map (DBSCAN)", text, map="tsne", color="dbscan"
    )
    yield Figure(
        "landscape",
        "The landscape",
        lambda: pl.landscape(run.adata, run.label, "dbscan"),
        "Each point is a sample, and each shaded patch is a cluster. Points outside the patches "
        "are in none.",
    )
    yield Figure(
        "dbscan_search",
        "The search for DBSCAN's radius",
        lambda: pl.dbscan_search(run.adata, "dbscan"),
        "The radius (eps) with the best silhouette is used. That score, from -1 to 1, tells "
        "how much closer samples lie to their own cluster than to the next.",
    )


@if_done("dbscan")
def _dbscan(run: Run) -> Parts:
    used = run["dbscan"]["params"]
    yield Method(
        "Following Taskesen and Reinders 2016, the main t-SNE map was clustered by DBSCAN "
        f"(Ester et al. 1996; {used['min_samples']} samples to a core point) at the radius with "
        f"the best mean silhouette that left at most {used['max_unassigned']:.0%} of samples "
        "unassigned."
    )
    if run["dbscan"]["n_tested"]:
        yield Method(
            f"The values behind the map were tested for clusters against {used['n_null']} "
            "Gaussian data sets of the same covariance."
        )
    if run["dbscan"]["n_clusters"]:
        yield Column("dbscan", "DBSCAN cluster")
        # Unasked, a second number of clusters would contradict the verdict.
        if run.options.workflow == "taskesen2016":
            yield from _landscape(run)


def _paper(run: Run) -> Parts:
    adata = run.adata
    if run.options.workflow:
        title, text, taken = _PAPERS[run.options.workflow]
        yield Section("workflow", title, text, gathers=taken)
    if "scalings" in run:
        yield Table(
            "scalings",
            "Scalings compared",
            get.scalings(adata, "scalings"),
            "The mini-groups by two distances, under three ways to scale each sample. Misjudged "
            "samples differ from their group's most common label. The last five columns tell how "
            "well the two groupings agree: 1 is fully.",
            {"nmi": "NMI", "ari": "ARI"},
        )
        yield Method(
            "Mini-groups by Pearson and Euclidean distance were compared under three scalings."
        )
    if "patch_labels" in run:
        yield Figure(
            "patch_labels",
            "The labels in each patch",
            lambda: pl.enrichment(adata, "patch_labels"),
            "Each cell counts a label's samples in a patch. A star marks more than by chance.",
        )
        yield Method("DBSCAN's clusters were tested for each label, adjusting for multiplicity.")
    if "off_cluster" in run:
        table = get.outliers(adata, "off_cluster", part="all")
        yield Table(
            "off_cluster",
            "Samples in another label's patch",
            table.loc[table["off_cluster"].fillna(False), ["name", "label", "cluster_label"]],
            "These lie in a patch that is enriched for other labels, and not for their own.",
        )
    if "hierarchical" in run:
        yield Figure(
            "tanglegram",
            "The samples' tree before and after mapping",
            lambda: pl.tanglegram(adata, run.label, key="hierarchical"),
            "A tree of the samples by their expression, and one by the map. A line joins each "
            "sample's two places. The cophenetic correlation is 1 if the trees agree fully.",
        )
        yield Method(
            "Trees by expression and by the map were compared by their cophenetic correlation."
        )
    if "clusterings" in run:
        caption = (
            "Four ways to cluster, on the expression values (above) and on the map (below). Each "
            "colour is a cluster, and grey is none."
        )
        if run.label:
            caption += f" The ARI is 1 if the clusters are those of '{run.label}', and 0 by chance."
        yield Figure(
            "clusterings",
            "Clusterings compared",
            lambda: pl.clusterings(adata, "clusterings"),
            caption,
        )
        yield Method(
            "DBSCAN was compared with hierarchical clustering, k-means and Gaussian mixtures, "
            "on the genes and on the map."
        )
    if run.options.workflow == "seltag" and "gene_som" in run:
        yield Table(
            "som_cells",
            "The cells of the grid",
            get.gene_clusters(adata, "gene_som", annotations=run.highlighted()),
            "Coherence is the genes' mean correlation with their cell's profile, and the central "
            "genes are the most like it. Where an annotation or one sample explains the profile, "
            "the last columns say so.",
            {"cluster": "Cell", "size": "Genes", "share": "Explained", "highest": "Highest in"},
        )


MODULE = Module(
    needs=["annotations"],
    question="groups",
    steps=_steps,
    parts=[_dbscan, _paper],
    citations={
        "Ester et al. 1996": "Ester M, Kriegel HP, Sander J, Xu X (1996). A density-based "
        "algorithm for discovering clusters in large spatial databases with noise. Proceedings of "
        "KDD, 226-231.",
        "Taskesen and Reinders 2016": "Taskesen E, Reinders MJT (2016). 2D representation of "
        "transcriptomes by t-SNE exposes relatedness between human tissues. PLOS ONE 11, e0149853.",
    },
)
