"""Genes that move together: their clusters, the SOM, the SGI map, and their profiles."""

from __future__ import annotations

from functools import partial
from typing import Any

from exprmap import get, pl, pp, tl
from exprmap._axis import select
from exprmap._lookup.times import sample_times
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, distance_name, inform
from exprmap.report._modules._common import JIA, METACLUSTERS, SWEEP, among, map_caption
from exprmap.report._parts import (
    Column,
    Figure,
    Finding,
    Map,
    Method,
    Module,
    Parts,
    Section,
    Table,
    if_done,
)
from exprmap.report._run import Run

_SOM, _CONSENSUS, _KMEANS = "gene_som", "gene_consensus", "gene_kmeans"
# The methods can show no more genes, and a random few samples settle their correlations.
_MAX_GENES, _MAX_SAMPLES = 5000, 2000
# The paper shows 3 to 6.
_JIA_CLUSTERS = 5
_USUAL_METACLUSTERS = 8
_MAX_FOR_FULL_SWEEP = 1000
_MAX_PORTRAITS, _MAX_GROUPS, _MAX_LINES = 30, 40, 8
# Beyond these, the SOM's profiles are panels of tiny text, unless the user chose the grid.
_MAX_PANELS, _MAX_ON_AXIS = 20, 12
_HEADINGS = {"size": "Genes", "share": "Share explained", "highest": "Highest in"}


def _steps(run: Run) -> None:
    inform("Grouping and mapping the genes.")
    options, where = run.options, run.where
    if run.n_genes > _MAX_GENES:
        run.require("on_som", pp.select_variable, n_top=_MAX_GENES, key_added="on_som", **where)
        where["mask_var"] = "on_som"
    if run.n_samples > _MAX_SAMPLES:
        where["mask_obs"] = run.drawn(_MAX_SAMPLES)
    if run.follows("seltag") or options.grid or options.time:
        run.attempt(_SOM, tl.som, what="the gene SOM", grid=options.grid, **where)
    _cluster(run, where)
    if run.state.gene_clusters and run.follows("jia2018"):
        _map(run, run.state.gene_clusters)
    if options.time:
        try:
            sample_times(select(run.adata, **run.where), options.time)
        except UnsuitableDataError as refusal:
            run.skip("time_course", str(refusal), what="the time course")
    if _SOM in run and (_time(run) or options.gene_sets):
        n_filled = run.adata.var[_SOM].nunique()
        n_clusters = min(options.n_gene_clusters or _USUAL_METACLUSTERS, n_filled)
        what = "the SOM's metaclusters"
        run.attempt(METACLUSTERS, tl.som_metaclusters, n_clusters, what=what, key=_SOM)


def _cluster(run: Run, where: dict[str, Any]) -> None:
    asked, options = run.options.n_gene_clusters, {"what": "gene clusters", "axis": "var", **where}
    if run.options.workflow == "jia2018":
        run.attempt(_KMEANS, tl.kmeans, min(asked or _JIA_CLUSTERS, run.n_genes - 1), **options)
    else:
        # Gene clusters sum up patterns, which is of use even where these blend, so none is tested.
        run.attempt(_CONSENSUS, tl.consensus, n_clusters=asked, n_null=0, **options)
    run.state.gene_clusters = next((key for key in (_KMEANS, _CONSENSUS) if key in run), None)


def _map(run: Run, clusters: str) -> None:
    n_genes = int(run.adata.var[clusters].count())
    # The full sweep would take longer than all the rest of the analysis.
    short = (10,) if run.is_experiment else (3, 5, 10, 20, 40)
    n_pcs = sorted({min(n, run.n_samples - 1, n_genes - 1) for n in short})
    is_full = n_genes <= _MAX_FOR_FULL_SWEEP and run.draws("jia2018")
    run.attempt(
        "sgi", tl.sgi, clusters, what="the gene map", n_pcs=None if is_full else n_pcs, n_restarts=1
    )


def _time(run: Run) -> str | None:
    return None if "time_course" in run.skipped else run.options.time


def _genes_of(run: Run, key: str) -> str:
    """Describe the genes that the column ``key`` groups."""
    is_capped = run[key]["params"].get("mask_var") != run.state.genes
    genes = f"{run.adata.var[key].count():,} {'most variable ' if is_capped else ''}genes"
    if run.n_samples > _MAX_SAMPLES:
        genes += f", in a random {_MAX_SAMPLES:,} of the samples,"
    return genes


def _first_with_few(run: Run, columns: list[str | None], maximum: int) -> str | None:
    """Choose the first of these columns that has few enough groups to draw."""
    return next((name for name in columns if name and run.obs[name].nunique() <= maximum), None)


def _has_panels(run: Run, n_on_axis: int = 0) -> bool:
    """Tell whether to draw a profile for each cell of the SOM."""
    is_legible = len(run[_SOM]["nodes"]) <= _MAX_PANELS and n_on_axis <= _MAX_ON_AXIS
    return bool(run.options.grid) or is_legible


@if_done(_SOM)
def _som(run: Run) -> Parts:
    used, genes = run[_SOM]["params"], _genes_of(run, _SOM)
    grid = " x ".join(map(str, used["grid"]))
    yield Section(
        "som",
        "Gene grid (SOM)",
        f"A self-organizing map sorts the {genes} into a {grid} grid, with similar profiles side "
        "by side. Any genes can be sorted like this, so the pattern is a summary and not a test.",
        folded=True,
    )
    groupby = _first_with_few(
        run, [run.options.time, run.label, run.state.clusters], _MAX_PORTRAITS
    )
    n_shown = run.obs[groupby].nunique() if groupby else run.n_samples
    if n_shown <= _MAX_PORTRAITS:
        yield Figure(
            "som_portraits",
            "Portraits on the gene SOM",
            lambda: pl.som_portraits(run.adata, groupby, key=_SOM),
            f"The grid, once for each {'group' if groupby else 'sample'}. A cell is red where its "
            "genes are above their usual level, and blue where below.",
        )
    if _has_panels(run, n_shown) and not run.options.time:
        yield Figure(
            "som_profiles",
            "Mean profiles of the gene SOM",
            lambda: pl.som_profiles(run.adata, _SOM, groupby=groupby),
            "Each panel is a cell of the grid, with its n genes. The line is their mean, and "
            "the band one standard deviation to each side.",
        )
    yield Column(_SOM, "SOM cell", "var")
    yield Method(
        f"The {genes} were clustered on a {grid} self-organizing map (Tamayo et al. 1999) by "
        f"{distance_name(used['metric'])}, in {used['n_epochs']} passes."
    )


@if_done("sgi")
def _sgi(run: Run) -> Parts:
    adata, sweep, used = run.adata, run["sgi"]["sweep"], run["sgi"]["params"]
    n_mapped, n_all = len(get.map(adata, "sgi")), adata.n_vars
    which = f"the {n_mapped:,} that were clustered, of" if n_mapped < n_all else "all"
    text = (
        f"Each point is a gene, and genes that move together lie close. It shows {which} {n_all:,}."
    )
    yield Section(
        "gene_map",
        "Gene map (SGI)",
        f"{text} Of a sweep of t-SNE maps, this is the one on which the gene clusters' outlines "
        "cover the least area, which is the A-value.",
        folded=True,
        map="sgi",
    )
    yield Table("sgi_sweep", "The SGI sweep", sweep, on_page=False)
    if run.draws("jia2018"):
        caption = f"{text} Each colour is a gene cluster. Outlines overlap where those blend."
        yield Figure("sgi", "The SGI map", lambda: pl.map(adata, "sgi"), caption)
        if len(sweep) > 1:
            yield Figure("sgi_sweep", "The SGI sweep", lambda: pl.sweep(adata, "sgi"), SWEEP)
    caption = f"{text} {map_caption(run, 'sgi')}"
    yield Map("sgi", "Genes (SGI)", caption, axis="var", color=run.state.gene_clusters)
    yield Method(
        "Following Jia et al. 2018, the gene clusters were mapped by t-SNE of z-scored genes "
        f"at perplexity {used['perplexity']:.3g}, on {used['n_pcs']} principal "
        f"components{among(sweep['n_pcs'], 'numbers')}."
    )


def _groupby(run: Run, time: str | None) -> str | None:
    """Choose the column whose groups get a line each, or a place on the x axis."""
    if not time:
        return _first_with_few(run, [run.label, run.state.clusters], _MAX_GROUPS)
    # A label that follows from the time, such as infected or not, would only cut the line.
    spans = {
        name: run.obs.groupby(name, observed=True)[time].nunique() for name in run.state.labels
    }
    return next((name for name, n in spans.items() if n.min() > 1 and len(n) <= _MAX_LINES), None)


def _profiles(run: Run, genes: str, name: str, subject: str) -> Parts:
    """Show the clusters in the column ``genes`` over time, or over the groups of samples."""
    adata, time = run.adata, _time(run)
    groupby = _groupby(run, time)
    # The first clustering of a time course leads, and has the finding.
    leads = bool(time) and genes == (run.state.gene_clusters or METACLUSTERS)
    title = f"{subject} {'over time' if time else 'across the samples'}"
    text = (
        "Genes of one cluster rise and fall together. Its central genes are the most like its "
        "mean profile, and its coherence is its genes' mean correlation with that profile. "
        "Any genes can be cut into clusters, so these are a summary and not a test."
    )
    if genes == METACLUSTERS:
        text += " A metacluster joins similar cells of the gene grid."
    yield Section(f"{name}_profiles", title, text, folded=not leads)
    caption = "The mean z-score of each cluster's genes"
    caption += ", averaged over replicates, ± their SD." if time or groupby else "."
    if time or groupby or run.n_samples <= _MAX_GROUPS:
        draw = partial(pl.profiles, adata, genes, time=time, groupby=groupby)
        yield Figure(f"{name}_profiles", title, draw, caption)
    if time and genes == METACLUSTERS and _has_panels(run):
        grid = partial(pl.som_profiles, adata, _SOM, time=time, groupby=groupby)
        yield Figure("som_time_course", "Each cell of the SOM over time", grid, caption)
    table = get.gene_clusters(adata, genes, annotations=run.annotations("obs"))
    table = table if table["gene_set"].any() else table.drop(columns="gene_set")
    yield Table(f"{name}_summary", "What each follows", table, headings=_HEADINGS)
    if time or groupby:
        means = get.profiles(adata, genes, time=time, groupby=groupby)
        yield Table(f"{name}_profiles", "Profiles", means, on_page=False)
    if leads:
        n = (get.gene_clusters(adata, genes, annotations=time)["follows"] == time).sum()
        verb = "follow" if n > 1 else "follows"
        headline = f"{n or 'None'} of the {len(table)} gene clusters {verb} '{time}'."
        yield Finding("time_course", "info", headline)
        yield Method(
            f"Cluster profiles are mean z-scores, averaged over the replicates at each '{time}'."
        )


def _clusters(run: Run) -> Parts:
    if not (genes := run.state.gene_clusters):
        return
    clusters = counted(run.adata.var[genes].nunique(), "cluster")
    how = f"split into {clusters} by spherical k-means"
    if genes == _CONSENSUS:
        chosen = "as asked" if run.options.n_gene_clusters else "the number that agreed best"
        how = (
            f"z-scored and split into {clusters} ({chosen}) by a consensus of spectral, Louvain "
            "and Ward clusterings"
        )
    yield Method(f"The {_genes_of(run, genes)} were {how}.")
    yield Column(genes, "Gene cluster", "var")
    yield from _profiles(run, genes, "gene_clusters", "Gene clusters")


@if_done(METACLUSTERS)
def _metaclusters(run: Run) -> Parts:
    n_clusters = run[METACLUSTERS]["params"]["n_clusters"]
    yield Method(f"The SOM's nodes were joined into {n_clusters} metaclusters by Ward's method.")
    yield Column(METACLUSTERS, "SOM metacluster", "var")
    yield from _profiles(run, METACLUSTERS, "metaclusters", "SOM metaclusters")


MODULE = Module(
    needs=["gene_choice"],
    question="genes",
    steps=_steps,
    parts=[_som, _clusters, _sgi, _metaclusters],
    citations=JIA
    | {
        "Tamayo et al. 1999": "Tamayo P et al. (1999). Interpreting patterns of gene expression "
        "with self-organizing maps: methods and application to hematopoietic differentiation. "
        "PNAS 96, 2907-2912."
    },
)
