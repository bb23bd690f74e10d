"""Each paper's own figures and tables, which lead the page when its workflow is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from exprmap import get, pl, tl
from exprmap.report._parts import Figure, Module, Section, Table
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
# Trees and mixtures compare all pairs of samples.
_MAX_COMPARED = 3000
_CELL_HEADINGS = {"cluster": "Cell", "size": "Genes", "share": "Explained", "highest": "Highest in"}


def _steps(run: Run) -> None:
    workflow, label = run.options.workflow, run.label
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


def _parts(run: Run) -> Iterator[Figure | Table]:
    adata = run.adata
    if "scalings" in run:
        caption = (
            "The mini-groups by two distances, under three ways to scale each sample. Misjudged "
            "samples differ from their group's most common label. The last five columns tell how "
            "well the two groupings agree: 1 is fully."
        )
        table, headings = get.scalings(adata, "scalings"), {"nmi": "NMI", "ari": "ARI"}
        yield Table("scalings", "Scalings compared", table, caption, headings)
    if "patch_labels" in run:
        caption = "Each cell counts a label's samples in a patch. A star marks more than by chance."
        draw = partial(pl.enrichment, adata, "patch_labels")
        yield Figure("patch_labels", "The labels in each patch", draw, caption)
    if "off_cluster" in run:
        table = get.outliers(adata, "off_cluster", part="all")
        table = table.loc[table["off_cluster"].fillna(False), ["name", "label", "cluster_label"]]
        caption = "These lie in a patch that is enriched for other labels, and not for their own."
        yield Table("off_cluster", "Samples in another label's patch", table, caption)
    if "hierarchical" in run:
        caption = (
            "A tree of the samples by their expression, and one by the map. A line joins each "
            "sample's two places. The cophenetic correlation is 1 if the trees agree fully."
        )
        draw = partial(pl.tanglegram, adata, run.label, key="hierarchical")
        yield Figure("tanglegram", "The samples' tree before and after mapping", draw, caption)
    if "clusterings" in run:
        caption = (
            "Four ways to cluster, on the expression values (above) and on the map (below). Each "
            "colour is a cluster, and grey is none."
        )
        if run.label:
            caption += f" The ARI is 1 if the clusters are those of '{run.label}', and 0 by chance."
        compare = partial(pl.clusterings, adata, "clusterings")
        yield Figure("clusterings", "Clusterings compared", compare, caption)
    if run.options.workflow == "seltag" and "gene_som" in run:
        table = get.gene_clusters(adata, "gene_som", annotations=run.highlighted())
        caption = (
            "Coherence is the genes' mean correlation with their cell's profile, and the central "
            "genes are the most like it. Where an annotation or one sample explains the profile, "
            "the last columns say so."
        )
        yield Table("som_cells", "The cells of the grid", table, caption, _CELL_HEADINGS)


def _sections(run: Run) -> Iterator[Section]:
    if run.options.workflow:
        title, text, taken = _PAPERS[run.options.workflow]
        yield Section("workflow", title, text, list(_parts(run)), gathers=taken)


def _methods(run: Run) -> Iterator[str]:
    if "scalings" in run:
        yield "Mini-groups by Pearson and Euclidean distance were compared under three scalings."
    if "patch_labels" in run:
        yield "DBSCAN's clusters were tested for each label, adjusting for multiplicity."
    if "hierarchical" in run:
        yield "Trees by expression and by the map were compared by their cophenetic correlation."
    if "clusterings" in run:
        yield (
            "DBSCAN was compared with hierarchical clustering, k-means and Gaussian mixtures, "
            "on the genes and on the map."
        )


MODULE = Module(
    needs=["landscape", "minigroups", "gene_som"],
    question="groups",
    steps=_steps,
    sections=_sections,
    methods=_methods,
)
