"""Heat maps under bars of annotation: of genes, of distances between samples, and of consensus."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Mask
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import gene_labels, item_labels
from exprmap._utils.messages import counted
from exprmap.core.cluster.tree_lines import leaf_order
from exprmap.get.internal import (
    StoredConsensus,
    caveat_on,
    distance_heatmap,
    gene_heatmap,
)
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MISSING,
    MUTED,
    Gradient,
    Panel,
    Points,
    Scale,
)
from exprmap.pl._common.annotated_heatmap import Side, annotated_heatmap
from exprmap.pl._common.parts import (
    curve,
    group_colors,
    value_range,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    column_title,
    verdict,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_LEGENDS = {"zscore": "z-score", "center": "Difference from mean", "none": "Expression"}
_MAX_NAMED_SAMPLES = 60
# The colours end here, so that a few extreme cells do not wash out the rest.
_SHARE_IN_RANGE = 0.99
_CLUSTER = "Cluster"
_MIN_LEVELS_SHOWN = 12


@plot
def heatmap(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    groupby: str | None = None,
    annotations: str | Sequence[str] | None = None,
    n_top: int | None = None,
    scale: str = "zscore",
    cluster_genes: bool | None = None,
    cluster_samples: bool | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    cmap: str | Sequence[str] | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw a heat map of genes by samples, under bars that show the samples' annotations.

    If there are more than 2,000 samples, the same share of each group is drawn.

    Parameters
    ----------
    genes
        Ids or symbols; the key of :func:`exprmap.tl.markers`; a column of ``var`` that selects or
        groups genes; or ``"variable"``. By default the stored markers, or else the 50 most
        variable genes.
    groupby
        The groups in which the samples are set out; for markers, by default their own.
    annotations
        The sample annotations to show as bars. By default, the first that have a few classes.
    n_top
        The number of markers or variable genes to draw, for each group if they are in groups.
    scale
        ``"zscore"``, ``"center"`` or ``"none"``, for each gene.
    cluster_genes
        Order the genes by Ward's tree. By default, unless they are listed or in groups.
    cluster_samples
        Order the samples by Ward's tree. By default, unless they are in groups.
    cmap
        The name of a matplotlib colour map, or the colours of the scale from low to high.
    title
        A title above the plot.

    See Also
    --------
    exprmap.get.heatmap : The numbers behind this plot.
    exprmap.tl.markers : Find the genes that mark each group.
    exprmap.pl.sample_distances : Draw the distances between samples.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> ax = em.pl.heatmap(adata, "variable", n_top=30, annotations="tissue")
    """
    drawn = gene_heatmap(
        adata,
        genes,
        groupby=groupby,
        annotations=annotations,
        n_top=n_top,
        scale=scale,
        cluster_genes=cluster_genes,
        cluster_samples=cluster_samples,
        layer=layer,
        mask_obs=mask_obs,
    )
    titles = {name: column_title(adata, name) for name in drawn.annotations}
    if len(set(titles.values())) < len(titles):
        titles = {name: name for name in titles}
    classes = drawn.annotations.select_dtypes("category").columns
    # The first bar, and any whose colours the user chose, look as they do on the maps.
    colors = {
        titles[name]: group_colors(adata, name, "obs")
        for name in classes
        if name == classes[0] or f"{name}_colors" in adata.uns
    }
    gene_bars, gene_title = None, None
    if drawn.gene_groupby is not None:
        gene_title = column_title(adata, drawn.gene_groupby)
        if drawn.gene_groupby == drawn.groupby:
            gene_title = titles[drawn.groupby]
        elif gene_title in titles.values():
            gene_title = f"{gene_title} of genes"
        gene_bars = pd.DataFrame({gene_title: drawn.gene_groups})

    n_genes, n_samples = drawn.values.shape
    rows = Side(
        gene_labels(adata)[drawn.genes],
        drawn.gene_tree,
        gene_bars,
        gene_title if drawn.gene_tree is None else None,
        label_if_unnamed=counted(n_genes, "gene"),
        italic=True,
    )
    columns = Side(
        drawn.samples.names if n_samples <= _MAX_NAMED_SAMPLES else None,
        drawn.sample_tree,
        drawn.annotations.rename(columns=titles),
        titles[drawn.groupby] if drawn.groupby and drawn.sample_tree is None else None,
        label_if_unnamed=_sample_count(n_samples, drawn.n_samples),
    )
    limits = value_range(drawn.values) if scale == "none" else _centred_limits(drawn.values)
    shades = Gradient(limits, _LEGENDS[scale], cmap or ("viridis" if scale == "none" else "RdBu_r"))
    return annotated_heatmap(
        drawn.values,
        rows,
        columns,
        shades,
        colors=colors,
        title=title or "",
        note=drawn.note,
        ax=ax,
    )


def _sample_count(n_drawn: int, n: int) -> str:
    return f"{n_drawn:,} of {n:,} samples" if n_drawn < n else f"{n:,} samples"


def _centred_limits(values: np.ndarray) -> tuple[float, float]:
    sizes = np.abs(values[~np.isnan(values)])
    if not sizes.any():
        return -1, 1
    reach = float(np.ceil(2 * (np.quantile(sizes, _SHARE_IN_RANGE) or sizes.max())) / 2)
    return -reach, reach


@plot
def sample_distances(
    adata: AnnData,
    annotations: str | Sequence[str] | None = None,
    *,
    metric: str = "euclidean",
    n_top: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw the distances between samples, ordered by average linkage, with annotation bars.

    Replicates should form blocks along the diagonal. The values are chosen as in
    :func:`exprmap.pl.pca`. If there are more than 2,000 samples, a random 2,000 are drawn.

    Parameters
    ----------
    annotations
        The columns of ``obs`` to draw as bars; by default, up to four that have a few classes.
    n_top
        Use this many of the most variable genes.
    title
        A heading.

    See Also
    --------
    exprmap.get.sample_distances : The numbers behind this plot.
    exprmap.pl.pca : Draw a PCA of the samples.
    exprmap.tl.sample_qc : Check the quality of each sample.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata = adata[::8].copy()
    >>> ax = em.pl.sample_distances(adata, "tissue")
    """
    drawn = distance_heatmap(adata, annotations, metric, n_top, layer, mask_obs, mask_var)
    bars, names, n = drawn.annotations, drawn.samples.names, len(drawn.samples)
    titles = {name: column_title(adata, name) for name in bars}
    main = list(bars.select_dtypes("category"))[:1]
    # The zeros of the diagonal would take most of the colour scale.
    between = drawn.distances[np.triu_indices(n, 1)]
    legend = "Distance" if metric == "euclidean" else f"Distance ({metric})"
    return annotated_heatmap(
        drawn.distances,
        Side(names, drawn.tree),
        Side(
            names,
            drawn.tree,
            bars.rename(columns=titles),
            label_if_unnamed=_sample_count(n, drawn.n_samples),
        ),
        Gradient((0.8 * between.min(), between.max() or 1), legend, "Blues_r"),
        colors={titles[name]: group_colors(adata, name) for name in main},
        square=True,
        title=title or "",
        note=caveat_on(drawn.samples),
        ax=ax,
    )


@plot
def consensus(
    adata: AnnData,
    annotations: str | Sequence[str] | None = None,
    *,
    key: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw how often each pair of samples or genes was put in one cluster.

    Reliable clusters appear as dark blocks on a white background. The bars above show the chosen
    clusters, and the coarsest and finest divisions that are stable. A second panel scores each
    number of clusters.

    Parameters
    ----------
    annotations
        Columns, or genes, to show as bars above the matrix.
    title
        By default, the number of clusters and their p-value.
    ax
        Axes for the matrix alone; by default a new figure, which has the levels' scores too.

    See Also
    --------
    exprmap.tl.consensus : Find clusters, and how many there are.
    exprmap.get.consensus_matrix : The numbers behind this plot.
    exprmap.get.consensus_levels : The score of each number of clusters.

    References
    ----------
    Monti S, Tamayo P, Mesirov J, Golub T (2003). Consensus clustering: a resampling-based method
    for class discovery and visualization of gene expression microarray data. *Machine Learning* 52,
    91-118.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata = adata[::2].copy()
    >>> em.tl.consensus(adata, n_null=0)
    >>> ax = em.pl.consensus(adata, "tissue")
    """
    found = StoredConsensus.of(adata, key)
    entry, items, rows = found.entry, found.items, found.shown_rows
    names = [annotations] if isinstance(annotations, str) else list(annotations or ())
    bars = pd.DataFrame({name: annotation(items, name)[rows] for name in names})
    classes = bars.select_dtypes("category").columns
    colors = {name: group_colors(adata, name, items.axis) for name in classes[:1]}
    cluster = f"{_CLUSTER} " if _CLUSTER in names else _CLUSTER
    levels = found.levels()
    clusters = pd.DataFrame({cluster: levels[entry["n_clusters"]][rows]})
    colors[cluster] = group_colors(adata, found.key, items.axis)
    order = leaf_order(entry["linkage"])
    if colors.keys() != {cluster}:
        # The clusters are numbered at the side, so their colours would only clash with the bars'.
        colors[cluster] = dict(zip(clusters[cluster].iloc[order].unique(), cycle((MUTED, MISSING))))
    for k in sorted({min(levels), max(levels)} - {entry["n_clusters"]}):
        clusters[f"{k} clusters"] = levels[k][rows]
    pooled = f"One {items.noun} from each of {len(rows):,} pools of similar ones"
    labels = (
        np.asarray(item_labels(items))[rows[order]] if len(rows) <= _MAX_NAMED_SAMPLES else None
    )
    top_bars = bars.assign(**{cluster: clusters[cluster]})
    is_untested = entry["params"]["n_null"] and not entry["n_tested"]
    panel = annotated_heatmap(
        entry["matrix"][order],
        Side(labels, None, clusters.iloc[order], cluster),
        Side(None, entry["linkage"], top_bars, cluster, pooled if len(rows) < len(items) else ""),
        Gradient((0, 1), "Share of votes together", "Blues"),
        colors=colors,
        square=True,
        title=f"{counted(len(items), items.noun)}: {verdict(entry)}" if title is None else title,
        note=entry["p_value_note"] if is_untested else "",
        ax=ax,
    )
    scores = _levels(get.consensus_levels(adata, found.key))
    return replace(panel, below=[replace(scores, size=(max(panel.x.limits or ()), 1.5))])


def _levels(levels: pd.DataFrame) -> Panel:
    finest = levels["n_clusters"][levels["holds"] | levels["chosen"]].max()
    levels = levels[levels["n_clusters"] <= max(2 * finest, _MIN_LEVELS_SHOWN)]
    layers = curve(levels["n_clusters"], levels["agreement"], MUTED, linewidth=0.8)
    kinds = {
        "Chosen": (levels["chosen"], ACCENT, ACCENT),
        "Also holds": (levels["holds"] & ~levels["chosen"], INK, INK),
        "Does not hold": (~levels["holds"] & ~levels["chosen"], "white", MUTED),
    }
    for label, (rows, fill, edge) in kinds.items():
        if rows.any():
            x, y = levels["n_clusters"][rows], levels["agreement"][rows]
            layers.append(Points(x, y, 16, color=fill, edge=edge, linewidth=0.7, label=label))
    y = Scale("Agreement", (0, 1.06), line=(0, 1))
    return Panel(layers, Scale("Number of clusters", format="whole"), y)
