"""Heat maps under bars of annotation: of genes, of distances between samples, and of consensus.

Each is one panel, whose units are inches from the top left corner of the matrix. Bars, the names of
groups and trees lie at negative places, above the matrix and to its left.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Mask, stored
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import item_labels
from exprmap._utils.messages import counted
from exprmap.core.cluster.trees import leaf_order, tree_lines
from exprmap.get.internal import Heatmap, consensus_rows, distance_heatmap, gene_heatmap, palette
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MISSING,
    MUTED,
    SMALL,
    Cells,
    Gradient,
    Groups,
    Layer,
    Lines,
    Panel,
    Points,
    Scale,
    Text,
    short,
)
from exprmap.pl._parts import (
    column_title,
    column_titles,
    curve,
    group_colors,
    plot,
    text_width,
    trimmed,
    value_range,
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
_BAR, _TREE, _GAP, _PAD = 0.12, 0.5, 0.035, 0.04
_MIN_FONT = 5.0
# The font size that a line of one inch has room for.
_FONT_PER_INCH = 72 / 1.15
_QUANTITY_COLORMAPS = ("Greens", "Purples", "Oranges", "Greys")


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
    titles = column_titles(adata, drawn.annotations.columns)
    gene_bars, gene_title = None, None
    if drawn.gene_groupby is not None:
        gene_title = column_title(adata, drawn.gene_groupby)
        if drawn.gene_groupby == drawn.groupby:
            gene_title = titles[drawn.groupby]
        elif gene_title in titles.values():
            gene_title = f"{gene_title} of genes"
        gene_bars = pd.DataFrame({gene_title: drawn.rows["gene_group"]})
    rows = Side(
        drawn.rows["symbol"],
        drawn.row_tree,
        gene_bars,
        gene_title if drawn.row_tree is None else None,
        label_if_unnamed=counted(len(drawn.values), "gene"),
        italic=True,
    )
    names = drawn.samples.names if len(drawn.samples) <= _MAX_NAMED_SAMPLES else None
    limits = value_range(drawn.values) if scale == "none" else _centred_limits(drawn.values)
    shades = Gradient(limits, _LEGENDS[scale], cmap or ("viridis" if scale == "none" else "RdBu_r"))
    return _over_samples(drawn, rows, names, shades, title=title or "", ax=ax)


def _over_samples(
    drawn: Heatmap, rows: Side, names: pd.Index | None, scale: Gradient, **look: Any
) -> Panel:
    """Describe a heat map whose columns are samples, under the bars of their annotations."""
    adata, n = drawn.samples.adata, len(drawn.samples)
    titles = column_titles(adata, drawn.annotations.columns)
    classes = drawn.annotations.select_dtypes("category").columns
    # The first bar, and any whose colours the user chose, look as they do on the maps.
    colors = {
        titles[name]: group_colors(adata, name, "obs")
        for name in classes
        if name == classes[0] or f"{name}_colors" in adata.uns
    }
    of_all = f" of {drawn.n_samples:,}" if n < drawn.n_samples else ""
    columns = Side(
        names,
        drawn.sample_tree,
        drawn.annotations.rename(columns=titles),
        titles[drawn.groupby] if drawn.groupby and drawn.sample_tree is None else None,
        label_if_unnamed=f"{n:,}{of_all} samples",
    )
    return annotated_heatmap(
        drawn.values, rows, columns, scale, colors=colors, note=drawn.note, **look
    )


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
    # The zeros of the diagonal would take most of the colour scale.
    between = drawn.values[np.triu_indices_from(drawn.values, 1)]
    legend = "Distance" if metric == "euclidean" else f"Distance ({metric})"
    scale = Gradient((0.8 * between.min(), between.max() or 1), legend, "Blues_r")
    names = drawn.samples.names
    rows = Side(names, drawn.row_tree)
    return _over_samples(drawn, rows, names, scale, square=True, title=title or "", ax=ax)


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
    key, entry = stored(adata, key, "consensus")
    items, rows = consensus_rows(adata, key, entry["params"]["axis"])
    names = [annotations] if isinstance(annotations, str) else list(annotations or ())
    bars = pd.DataFrame({name: annotation(items, name)[rows] for name in names})
    classes = bars.select_dtypes("category").columns
    colors = {name: group_colors(adata, name, items.axis) for name in classes[:1]}
    cluster = f"{_CLUSTER} " if _CLUSTER in names else _CLUSTER
    levels = get.consensus(adata, key).iloc[rows].reset_index(drop=True)
    clusters = pd.DataFrame({cluster: levels[f"level_{entry['n_clusters']}"]})
    colors[cluster] = group_colors(adata, key, items.axis)
    order = leaf_order(entry["linkage"])
    if colors.keys() != {cluster}:
        # The clusters are numbered at the side, so their colours would only clash with the bars'.
        colors[cluster] = dict(zip(clusters[cluster].iloc[order].unique(), cycle((MUTED, MISSING))))
    held = entry["tree"]["n_clusters"]
    for k in sorted({held.min(), held.max()} - {entry["n_clusters"]}):
        clusters[f"{k} clusters"] = levels[f"level_{k}"]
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
    scores = _levels(get.consensus_levels(adata, key))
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


@dataclass(frozen=True)
class Side:
    """The rows or the columns of a heat map. Everything is in the order of the matrix."""

    names: Sequence[Any] | np.ndarray | pd.Index | None = None
    #: A scipy linkage. It is drawn, and its leaves give the order.
    tree: np.ndarray | None = None
    #: A bar for each column, the first outermost. Floats are quantities, and text is classes.
    annotations: pd.DataFrame | None = None
    #: The annotation at whose changes there is a gap. Without a tree, its groups are named.
    split_by: str | None = None
    #: The axis's title, where the items cannot be named.
    label_if_unnamed: str = ""
    italic: bool = False


def annotated_heatmap(
    values: np.ndarray,
    rows: Side,
    columns: Side,
    scale: Gradient,
    *,
    colors: Mapping[str, Mapping[str, str]] | None = None,
    square: bool = False,
    title: str = "",
    note: str = "",
    ax: Axes | None = None,
) -> Panel:
    """Describe a heat map of ``values``, at its natural size or at that of ``ax``.

    ``colors`` maps an annotation to its groups' colours. Others get colours that are still free.
    """
    width, height = _matrix_size(*values.shape, square=square)
    left = _Margin(rows, len(values), height, is_top=False)
    top = _Margin(columns, values.shape[1], width, is_top=True)
    if ax is not None:
        inches = np.divide(ax.bbox.size, ax.figure.dpi)
        width, height = np.maximum(inches - (left.depth, top.depth), inches / 2)
        left = _Margin(rows, len(values), height, is_top=False)
        top = _Margin(columns, values.shape[1], width, is_top=True)
    scales: dict[Any, Any] = _bar_scales([top.bars, left.bars], colors or {})
    for margin in (left, top):
        if margin.outer and margin.side.tree is None:
            # Groups that are named need no legend.
            scales[margin.side.split_by] = replace(scales[margin.side.split_by], legend=False)
    ordered = values[np.ix_(left.order, top.order)]
    layers: list[Layer] = [
        Cells(top.centers, left.centers, top.step, left.step, color=ordered, scale=scale),
        *top.layers(scales, top.bars.columns),
        *left.layers(scales, left.bars.columns.difference(top.bars.columns)),
    ]
    return Panel(
        layers,
        top.axis((-left.depth, width)),
        left.axis((height, -top.depth)),
        short(title, 120),
        size=(width + left.depth, height + top.depth),
        note=note,
        fitted=True,
    )


class _Margin:
    """Places the items of one side, and lays out their bars, group names and tree."""

    def __init__(self, side: Side, n: int, inches: float, *, is_top: bool) -> None:
        self.side, self.is_top, self.inches = side, is_top, inches
        self.order = np.arange(n) if side.tree is None else leaf_order(side.tree)
        self.bars = (
            pd.DataFrame(side.annotations, range(n))
            if side.annotations is None
            else side.annotations.iloc[self.order]
        )
        codes = pd.factorize(self.bars[side.split_by])[0] if side.split_by else np.zeros(n)
        breaks = np.flatnonzero(np.diff(codes)) + 1
        gap = min(_GAP, 0.08 * inches / max(len(breaks), 1))
        self.step = (inches - gap * len(breaks)) / n
        items = np.arange(n)
        self.centers = self.step * (items + 0.5) + gap * np.searchsorted(breaks, items, "right")
        #: How far from the matrix the parts reach.
        self.depth = 0.0
        self.bar_places = {
            name: -self._reserve(_BAR) - _BAR / 2 for name in self.bars.columns[::-1]
        }
        #: What lies outside the bars.
        self.outer: list[Layer] = []
        if side.tree is not None:
            self.outer = [self._tree(side.tree)]
        elif side.split_by is not None:
            self.outer = self._group_names(np.append(0, breaks), np.append(breaks, n) - 1)

    def axis(self, limits: tuple[float, float]) -> Scale:
        """Name the items, if all of them fit."""
        side, size = self.side, min(SMALL, _FONT_PER_INCH * self.step)
        look: dict[str, Any] = {"line": False, "tick_marks": False, "opposite": not self.is_top}
        if side.names is None or size < _MIN_FONT:
            return Scale(side.label_if_unnamed, limits, (), **look)
        names = [short(name, 28) for name in np.asarray(side.names, object)[self.order]]
        angle = 90 if self.is_top and text_width(names, size) > 0.85 * self.step else 0
        look |= {"size": size, "angle": angle, "italic": side.italic}
        return Scale("", limits, self.centers, names, **look)

    def layers(self, scales: Mapping[str, Any], titled: pd.Index) -> list[Layer]:
        """Describe the bars, the outermost first, and what lies outside them."""
        layers: list[Layer] = []
        for name, column in self.bars.items():
            middle, end, scale = np.array([self.bar_places[name]]), self.inches + _PAD, scales[name]
            values = column.to_numpy()
            if self.is_top:
                bar = Cells(self.centers, middle, self.step, _BAR, color=values[None], scale=scale)
                title = Text(end, middle, [short(name, 28)], align="left")
            else:
                bar = Cells(
                    middle, self.centers, _BAR, self.step, color=values[:, None], scale=scale
                )
                title = Text(middle, end, [short(name, 28)], align="right", angle=90)
            layers += [bar, title] if name in titled else [bar]
        return layers + self.outer

    def _tree(self, tree: np.ndarray) -> Lines:
        lines, root = tree_lines(tree, self.centers), 1.02 * tree[:, 2].max() or 1
        lines[..., 1] = -self._reserve(_TREE) - _TREE * lines[..., 1] / root
        width = float(np.clip(18 * self.step, 0.3, 0.7))
        return Lines(lines if self.is_top else lines[..., ::-1], color=INK, linewidth=width)

    def _reserve(self, thickness: float) -> float:
        """Take a strip outside the parts so far, and return its distance from the matrix."""
        start = self.depth + (0.015 if self.depth else _PAD)
        self.depth = start + thickness
        return start

    def _group_names(self, firsts: np.ndarray, lasts: np.ndarray) -> list[Layer]:
        """Name the groups between the gaps, if all of them can be."""
        groups = self.bars[self.side.split_by].iloc[firsts]
        middles = (self.centers[firsts] + self.centers[lasts]) / 2
        room = np.diff(middles).min(initial=self.inches)
        size = min(8, _FONT_PER_INCH * room)
        if size < _MIN_FONT or groups.duplicated().any():
            return []
        names = ["(none)" if pd.isna(group) else short(group) for group in groups]
        length = text_width(names, size)
        if self.is_top and length <= room:
            return [Text(middles, -self._reserve(0.16) - 0.09, names, size)]
        start = -self._reserve(length + _PAD) - _PAD
        if self.is_top:
            return [Text(middles, start, names, size, align="left", angle=90)]
        return [Text(start, middles, names, size, align="right")]


def _matrix_size(n_rows: int, n_columns: int, *, square: bool) -> tuple[float, float]:
    """Make room in the cells for their names, up to what a page holds."""
    width = float(np.clip(max(0.11 * n_columns, min(0.28 * n_columns, 3.2)), 1.2, 5.6))
    if square:
        return max(width, 2.2), max(width, 2.2)
    can_be_named = n_rows <= 110
    return width, float(np.clip(0.115 * n_rows, min(0.25 * n_rows, 2.2), 9 if can_be_named else 6))


def _bar_scales(
    tables: Sequence[pd.DataFrame], chosen: Mapping[str, Mapping[str, str]]
) -> dict[str, Groups | Gradient]:
    """Assign each annotation a gradient, or a colour for each of its groups."""
    names = dict.fromkeys(name for table in tables for name in table)
    taken = {color for name in names for color in chosen.get(name, {}).values()}
    scales: dict[str, Groups | Gradient] = {}
    colormaps = cycle(_QUANTITY_COLORMAPS)
    for name in names:
        column = pd.concat([table[name] for table in tables if name in table])
        if column.dtype.kind == "f":
            scales[name] = Gradient(value_range(column), name, trimmed(next(colormaps)))
            continue
        groups = pd.Categorical(column).remove_unused_categories().categories
        if name in chosen:
            colors = {group: chosen[name][group] for group in groups}
        else:
            wanted = palette(len(taken) + len(groups))
            free = [color for color in wanted if color not in taken] or wanted
            colors = dict(zip(groups, cycle(free)))
            taken.update(colors.values())
        scales[name] = Groups(colors, name)
    return scales
