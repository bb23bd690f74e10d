"""The grid of a self-organizing map, and the profiles of its nodes or of other gene clusters."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Mask, select, stored
from exprmap._lookup.stored_som import StoredSom
from exprmap._utils.checks import number, whole_number
from exprmap._utils.messages import counted, distance_name
from exprmap.core.neighbors.distances import parse_metric
from exprmap.core.preprocess.scaling import observed_mean
from exprmap.get.internal import enriched_sets
from exprmap.pl._chart import (
    BLUE,
    HIDDEN,
    INK,
    MISSING,
    MUTED,
    PLAIN,
    SMALL,
    Areas,
    Gradient,
    Grid,
    Groups,
    Layer,
    Lines,
    Panel,
    Points,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._parts import (
    band,
    boxes,
    color_scale,
    color_title,
    column_title,
    curve,
    distinct_colors,
    group_colors,
    ink_on,
    plot,
    segments,
    text_width,
    value_range,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_EMPTY = "#f1f1f1"
_MAX_COLUMNS_WITH_TEXT = 20
_ANGLES = np.radians(np.arange(30, 390, 60))
_CORNERS = {
    "square": np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]]),
    "hexagon": np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / np.sqrt(3),
}
_MAX_PORTRAITS = 400
_MAX_PANELS = 30
_MAX_NAMED = 40
_PANEL_INCHES = 1.85
# In units of one cell: a panel's width and height, and the room for its caption.
_WIDTH, _HEIGHT, _CAPTION = 0.92, 0.74, 0.03
# More genes than this, in no order, draw a solid block.
_MAX_UNSORTED_GENES = 200


@plot
def som_counts(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw how many genes or samples each node of a self-organizing map holds.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.get.som_cells : The numbers behind this plot.
    exprmap.pl.som_umatrix : Draw the distances between neighbouring nodes.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[3, 4])
    >>> ax = em.pl.som_counts(adata)
    """
    cells, noun = get.som_cells(adata, key), StoredSom.find(adata, key).items.noun.capitalize()
    scale = Gradient((0, cells["size"].max()), f"{noun}s", "Blues", whole=True)
    counts = [f"{size:,}" for size in cells["size"]]
    sizes = cells["size"].where(cells["size"] > 0)
    return _shaded(cells, sizes, scale, f"{noun}s in each node", counts)


@plot
def som_umatrix(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw the U-matrix of a self-organizing map: how far each node is from those beside it.

    A ridge of large distances is a border between clusters.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.get.som_cells : The numbers behind this plot.
    exprmap.tl.som_metaclusters : Merge a map's nodes into larger clusters.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[5, 5], axis="obs")
    >>> ax = em.pl.som_umatrix(adata)
    """
    cells, metric = get.som_cells(adata, key), StoredSom.find(adata, key).params["metric"]
    label = f"Mean {distance_name(metric.removeprefix('anti_'))} to neighbours"
    scale = Gradient(value_range(cells["u_distance"]), label, "YlOrBr")
    return _shaded(
        cells, cells["u_distance"], scale, "Distance between nodes (U-matrix)", cells["node"]
    )


@plot
def som_annotation(
    adata: AnnData, color: str, key: str | None = None, *, ax: Axes | None = None
) -> Panel:
    """Draw an annotation over a self-organizing map: a pie of labels, or a mean, in each node.

    Parameters
    ----------
    color
        An annotation column, or a gene's id or symbol (a sample's name, on a map of genes).

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.get.som_annotation : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[3, 4], axis="obs")
    >>> ax = em.pl.som_annotation(adata, "tissue")
    """
    table, cells = get.som_annotation(adata, color, key), get.som_cells(adata, key)
    axis = StoredSom.find(adata, key).items.axis
    title = short(color_title(adata, color, axis), 60)
    if "share" not in table:
        means = Gradient(value_range(table["value"]), "Mean in node")
        return _shaded(cells, table["value"], means, title)
    slices = table[table["count"] > 0]
    scale = replace(
        color_scale(adata, color, axis, slices["value"]),
        title=f"Largest pie: {cells['size'].max():,}",
    )
    layers: list[Layer] = [
        Areas(_corners(cells), color=_EMPTY, edge="white", linewidth=1),
        Areas(_wedges(slices), color=slices["value"], scale=scale),
    ]
    if not scale.has_legend and (size := _font_size(cells)):
        leading = slices.sort_values("count").drop_duplicates("node", keep="last")
        leading = leading.dropna(subset="value")
        names = [short(label, 8) for label in leading["value"]]
        layers.append(Text(leading["x"], leading["y"], names, size, edge="white"))
    return _som_panel(cells, layers, title)


@plot
def som_portraits(
    adata: AnnData,
    groupby: str | None = None,
    key: str | None = None,
    *,
    names: str | Sequence[str] | None = None,
    n_columns: int | None = None,
    limit: float | None = None,
) -> Grid:
    """Draw each sample's or group's portrait on a gene map: red where its genes are high.

    A portrait is the grid of a self-organizing map of genes. Each node is coloured by the level of
    its genes in that sample, so that similar samples have similar portraits.

    Parameters
    ----------
    groupby
        A sample annotation; by default each sample has its own portrait.
    names
        The samples or groups to portray, in this order; by default all.
    n_columns
        The number of portraits in a row.
    limit
        The level at which the shared colour scale ends; by default it covers 99% of the cells.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.get.som_portraits : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[5, 5])
    >>> fig = em.pl.som_portraits(adata, "tissue")
    """
    table = get.som_portraits(adata, groupby, key, names=names)
    cells = table[: table["node"].nunique()]
    levels, heads = table["value"].to_numpy().reshape(-1, len(cells)), table[:: len(cells)]
    if len(levels) > _MAX_PORTRAITS:
        raise ValueError(
            f"{len(levels):,} portraits do not fit in a figure. Set `groupby`, or choose up to "
            f"{_MAX_PORTRAITS} with `names`."
        )
    if n_columns is None:
        n_columns = len(levels) if len(levels) <= 4 else math.ceil(math.sqrt(1.5 * len(levels)))
    n_columns = min(whole_number("n_columns", n_columns), len(levels))
    limit = float(np.quantile(np.abs(levels), 0.99)) if limit is None else limit
    limit = number("limit", limit, minimum=0) or 1.0

    inches = float(np.clip(11 / n_columns, 0.7, 1.9))
    extent = np.ptp(cells[["x", "y"]].to_numpy(), axis=0) + 1
    tall = inches * float(np.clip(extent[1] / extent[0], 0.4, 1.5)) + 0.2
    scale = Gradient((-limit, limit), "Level, less the node's mean", "RdBu_r", clipped=True)
    corners, panels = _corners(cells), []
    x, y = _frame(corners)
    for values, name, n in zip(levels, heads["portrait"], heads["n_samples"], strict=True):
        shades = Areas(corners, color=values, scale=scale, edge="face", linewidth=0.3)
        title = short(name, int(13 * inches) + 2) + (f" ({n:,})" if groupby else "")
        font = SMALL if inches > 1 else 6
        panels.append(
            Panel([shades], x, y, title, equal=True, title_size=font, title_style="center")
        )
    size = (inches + 0.9 / n_columns, max(tall, 1.9 / math.ceil(len(levels) / n_columns)))
    return Grid(panels, n_columns, size, legend_at="right")


@plot
def som_training(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Panel:
    """Draw how the fit of a self-organizing map improved while it was trained.

    The curve is the mean distance from each gene or sample to its node.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.get.som_training : The numbers behind this plot.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[3, 4])
    >>> ax = em.pl.som_training(adata)
    """
    table, (_, entry) = get.som_training(adata, key), stored(adata, key, "som", allow_subset=True)
    final = entry["quantization_error"]
    line = Rule(y=final, dash="dashed", label=f"final map: {final:.3g}")
    return Panel(
        [*curve(table["epoch"], table["error"], BLUE, dots=12), line],
        Scale("Epoch", format="whole"),
        Scale(f"Mean {distance_name(entry['params']['metric'])} to node"),
        "Training",
        size=(5.0, 3.2),
        legend_at="inside",
    )


def _corners(cells: pd.DataFrame) -> np.ndarray:
    return cells[["x", "y"]].to_numpy()[:, None] + _CORNERS[cells["shape"].iloc[0]]


def _frame(corners: np.ndarray) -> list[Scale]:
    """Fit bare x and y axes around the cells."""
    return [replace(HIDDEN, limits=(each.min() - 0.03, each.max() + 0.03)) for each in corners.T]


def _som_panel(cells: pd.DataFrame, layers: list[Layer], title: str) -> Panel:
    """Frame the grid, and draw dark lines between any metaclusters."""
    extent = np.ptp(cells[["x", "y"]].to_numpy(), axis=0) + 1
    width, height = extent * min(0.8, max(0.3, 4.2 / extent.max()), 9 / extent.max())
    if cells["metacluster"].notna().any():
        layers = [*layers, Lines(_borders(cells), color=INK)]
    x, y = _frame(_corners(cells))
    return Panel(layers, x, y, title, size=(width + 1.5, max(height, 2.2) + 0.5), equal=True)


def _borders(cells: pd.DataFrame) -> list[np.ndarray]:
    """Return the sides that lie between two metaclusters."""
    corners = _corners(cells)
    sides = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2, 2)
    owners = pd.Series(np.repeat(cells["metacluster"].cat.codes.to_numpy(), corners.shape[1]))
    middles = sides.mean(axis=1).round(3).T
    return list(sides[owners.groupby(list(middles)).transform("min") < owners])


def _shaded(
    cells: pd.DataFrame, values: pd.Series, scale: Gradient, title: str, texts: Any = None
) -> Panel:
    """Shade each cell by its value, and write in it where there is room."""
    scale = replace(scale, missing=_EMPTY, has_legend=values.notna().any())
    layers: list[Layer] = [Areas(_corners(cells), color=values, scale=scale, edge="white")]
    if texts is not None and (size := _font_size(cells)):
        layers.append(Text(cells["x"], cells["y"], texts, size, color=ink_on(scale, values)))
    return _som_panel(cells, layers, title)


def _font_size(cells: pd.DataFrame) -> float:
    """Return the size of text in a cell, or 0 if there is no room for any."""
    across = np.ptp(cells[["x", "y"]].to_numpy(), axis=0).max() + 1
    return 0 if across > _MAX_COLUMNS_WITH_TEXT + 0.9 else 8 if across < 9 else 6


def _wedges(slices: pd.DataFrame) -> np.ndarray:
    """Return the paths of the pies' slices, which begin at the top."""
    ends = slices.groupby("node", observed=True)["share"].cumsum().to_numpy()
    turns = ends[:, None] - np.outer(slices["share"], np.linspace(0, 1, 48))
    # The floor keeps the colours of the smallest nodes visible.
    radii = np.maximum(0.46 * np.sqrt(slices["size"] / slices["size"].max()), 0.1).to_numpy()
    arcs = np.stack([-np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)], axis=2)
    centers = slices[["x", "y"]].to_numpy()[:, None]
    return np.hstack([centers, centers + radii[:, None, None] * arcs])


@plot
def profiles(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    time: str | None = None,
    groupby: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> Grid:
    """Draw the profiles of gene clusters or of single genes, over time or over groups.

    Replicates are averaged, and their standard deviation is shown. If there are more than 30
    clusters, the largest are drawn. A cluster is named by its gene set, once
    :func:`exprmap.tl.enrichment` has found one.

    Parameters
    ----------
    genes
        A column of ``var`` with clusters, or ids or symbols. By default the stored gene clusters.
    time
        The sample annotation with the time: numbers, dates, or text such as ``"Day8"`` and
        ``"30 min"``. Other text gives evenly spaced stages.
    groupby
        The sample annotation whose groups are averaged. With ``time`` each has its own line; it
        is then by default the strain or condition, and ``"none"`` pools all samples.

    See Also
    --------
    exprmap.get.profiles : The numbers behind this plot.
    exprmap.get.gene_clusters : Describe each gene cluster.
    exprmap.tl.kmeans : Cluster into a given number of groups.
    exprmap.tl.consensus : Find clusters, and how many there are.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.kmeans(adata, 4, axis="var")
    >>> fig = em.pl.profiles(adata, groupby="tissue")
    """
    table = get.profiles(adata, genes, time=time, groupby=groupby, layer=layer, mask_obs=mask_obs)
    about, scale = dict(table.attrs), _line_scale(adata, table)
    sizes = table.groupby("profile", observed=True)["size"].first()
    shown = table[table["profile"].isin(sizes.nlargest(_MAX_PANELS).index)]
    parts = list(shown.groupby("profile", observed=True))
    scale = replace(scale, legend=time is not None and len(scale.colors) > 1)
    n_named = len(scale.colors) if time is None and len(scale.colors) <= _MAX_NAMED else 0
    width = max(_PANEL_INCHES, 0.11 * n_named)
    n_columns = min(len(parts), max(2, int(7.5 / width)))
    n_rows = -(-len(parts) // n_columns)
    n_columns = -(-len(parts) // n_rows)
    if time is not None:
        x = _time_axis(table, 8)
    else:
        names = [short(name, 20) for name in scale.colors][:n_named]
        upright = n_named * max(map(len, names), default=0) > 13 * width
        limits = (-0.7, len(scale.colors) - 0.3)
        x = Scale("", limits, np.arange(n_named), names, size=7, angle=90 if upright else 0)
    kind, panels = _kind(adata, about["genes"]), []
    for name, rows in parts:
        layers = _by_group(rows, scale) if time is None else _time_course(rows, scale)
        panel = Panel(
            layers, x, Scale(n_ticks=5), short(name, 28), title_size=9, title_style="italic"
        )
        if about["genes"]:
            gene_set = rows["gene_set"].iloc[0].replace("_", " ")
            gene_set = textwrap.fill(gene_set, int(15 * width), max_lines=2, placeholder="…")
            title = f"{kind}{short(name, 18)} ({counted(sizes[name], 'gene')})\n{gene_set}".strip()
            zero = Rule(y=0, color=MISSING, linewidth=0.6)
            panel = Panel([zero, *layers], x, panel.y, title, title_size=SMALL)
        panels.append(panel)
    below = text_width(names, 6.6) if n_named else 0
    height = (1.7 if shown["gene_set"].astype(bool).any() else 1.45) + (0.5 + below) / n_rows
    across = about["time_title"] or column_title(adata, about["groupby"]) or "Sample"
    cut = f" (the {len(parts)} largest of {len(sizes)} clusters)" if len(parts) < len(sizes) else ""
    return Grid(
        panels,
        n_columns,
        (width + (1.6 if scale.has_legend else 0.6) / n_columns, height),
        x_title=short(across, 48) + cut,
        y_title=about["value_title"] + (" ± SD" if table["sd"].notna().any() else ""),
        share_x=True,
        wraps=True,
        share_y=bool(about["genes"]),
        legend_at="right",
    )


def _kind(adata: AnnData, column: str) -> str:
    """Return the words before a cluster's number, which must not suggest a cluster of samples."""
    title = column_title(adata, column)
    if title == column:
        return ""
    return "Gene cluster " if "cluster" in title.lower().split() else f"{title} "


def _line_scale(adata: AnnData, table: pd.DataFrame) -> Groups:
    """Return the colour of each group in a table of averaged profiles."""
    groups, groupby = table["group"].unique(), table.attrs["groupby"]
    known = group_colors(adata, groupby, "obs") if groupby else {}
    return Groups(
        {group: known.get(group, PLAIN) for group in groups}, column_title(adata, groupby)
    )


def _time_axis(table: pd.DataFrame, n_fitting: int) -> Scale:
    """Mark all stages, or the sampled times that have room."""
    times = np.unique(table["time"])
    if stages := table["stage"].cat.categories.tolist():
        names = [short(stages[int(time)], 16) for time in times]
        upright = len(names) * max(map(len, names)) > 3 * n_fitting
        return Scale("", None, times, names, size=7, angle=90 if upright else 0)
    ticks, room = [times[0]], np.ptp(times) / n_fitting
    for time in times[1:]:
        if time - ticks[-1] >= room:
            ticks.append(time)
    return Scale("", None, np.array(ticks), [f"{tick:.6g}" for tick in ticks], size=7)


def _time_course(rows: pd.DataFrame, scale: Groups) -> list[Layer]:
    points = rows.dropna(subset="mean").rename(columns={"time": "x", "profile": "line"})
    groups = points.groupby("group", observed=True)
    return [layer for _, line in groups for layer in _ribbons(line, scale)]


def _ribbons(
    points: pd.DataFrame,
    scale: Groups,
    linewidth: float = 1.3,
    dot_size: float = 12,
    max_dots: float = 30,
) -> list[Layer]:
    """Draw ``mean`` ± ``sd`` over ``x``, for each ``line`` and ``group``. Short ones get dots."""
    starts = np.flatnonzero(~points.duplicated(["line", "group"]))
    lengths, groups = np.diff(starts, append=len(points)), points["group"].iloc[starts]
    lines = np.split(points[["x", "mean", "sd"]].fillna(0).to_numpy(), starts[1:])
    bands = [band(x, mean - sd, mean + sd) for x, mean, sd in map(np.transpose, lines)]
    dotted = points[np.repeat(lengths <= max_dots, lengths)]
    layers: list[Layer] = [
        Areas(bands, color=groups, scale=scale, alpha=0.2),
        Lines([line[:, :2] for line in lines], color=groups, scale=scale, linewidth=linewidth),
        Points(dotted["x"], dotted["mean"], dot_size, color=dotted["group"], scale=scale),
    ]
    # ggplot2 remarks on lines that all have one point.
    return layers if lengths.max() > 1 else layers[-1:]


def _by_group(rows: pd.DataFrame, scale: Groups) -> list[Layer]:
    places, mean, sd = np.arange(len(rows)), rows["mean"], rows["sd"].fillna(0)
    size = float(np.clip(400 / len(rows), 1, 20))
    return [
        Lines(segments(places, mean - sd, places, mean + sd)[sd > 0], color=MUTED, linewidth=0.7),
        Points(places, mean, size, color=rows["group"], scale=scale),
    ]


@plot
def som_profiles(
    adata: AnnData,
    key: str | None = None,
    *,
    groupby: str | None = None,
    time: str | None = None,
    spread: bool = True,
    ax: Axes | None = None,
) -> Panel:
    """Draw each node's mean profile in its place on the grid, with its spread and its size.

    All panels share one scale. Profiles take the colour of their metacluster, if they have one.
    On a map of samples, more than 200 genes are sorted by their mean level.

    Parameters
    ----------
    groupby
        An annotation of the features (the samples, on a map of genes). They are then sorted by
        it, and each group has its own line and colour. With ``time`` it is by default the strain
        or condition, and ``"none"`` pools all samples.
    time
        On a map of genes, the sample annotation with the time, which becomes the x axis.
        Replicates are averaged.
    spread
        Shade one standard deviation on either side of the mean: that of the node's members or,
        with ``time``, that of the replicates.

    See Also
    --------
    exprmap.tl.som : Train a self-organizing map.
    exprmap.get.som_profiles : The numbers behind this plot.
    exprmap.tl.som_metaclusters : Merge a map's nodes into larger clusters.

    References
    ----------
    Tamayo P, et al. (1999). Interpreting patterns of gene expression with self-organizing maps.
    *PNAS* 96, 2907-2912.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.som(adata, grid=[2, 3])
    >>> ax = em.pl.som_profiles(adata, groupby="tissue")
    """
    from matplotlib.ticker import MaxNLocator

    som = StoredSom.find(adata, key)
    cells, grid = get.som_cells(adata, key), som.grid
    inches = min(1.9, 11 / grid.cols, 15 / grid.rows)
    if time is None:
        table, scale, x = _over_features(som, groupby, inches)
    else:
        table = get.som_profiles(adata, key, time=time, groupby=groupby)
        table["x"] = table["time"]
        scale = _line_scale(adata, table) if table.attrs["groupby"] else None
        x = replace(
            _time_axis(table, max(2, int(5 * inches))), title=short(table.attrs["time_title"], 48)
        )
    if scale is None:
        scale, groups = _metacluster_scale(som, cells)
        table["group"] = groups[table["node"].cat.codes]
    ends = value_range(table["x"])
    width = float(np.clip(120 / np.sqrt(8 * len(table)), 0.4, 1.3))
    table = table.dropna(subset="mean")
    if table.empty:
        raise ValueError(f"Too few {som.items.feature_noun}s are left to draw a profile.")
    node, mean, sd = table["node"].cat.codes, table["mean"], table["sd"].fillna(0) * spread
    low, high = (mean - sd).min(), (mean + sd).max()
    margin = 0.04 * (high - low) or 1.0
    # From the data's units to those of a cell.
    across = partial(np.interp, xp=ends, fp=(0.04 * _WIDTH, 0.96 * _WIDTH))
    bottom_level, stretch = low - margin, _HEIGHT / (high - low + 2 * margin)
    left, bottom = cells["x"].to_numpy(), (grid.rows - cells["row"]).to_numpy()
    points = table.assign(
        line=node,
        x=left[node] + across(table["x"]),
        mean=bottom[node] + stretch * (mean - bottom_level),
        sd=stretch * sd,
    )
    max_dots = np.inf if time is not None and inches > 0.8 else 1
    locator = MaxNLocator(3, steps=[1, 2, 5, 10], min_n_ticks=3 if inches > 0.8 else 2)
    levels = np.array(
        [at for at in locator.tick_values(low, high) if low - margin <= at <= high + margin]
    )
    spread_of = " ± SD" if time is None else " ± SD of replicates"
    return Panel(
        [*_node_frames(cells, left, bottom, inches), *_ribbons(points, scale, width, 5, max_dots)],
        Scale(
            x.title,
            (-0.02, left.max() + 1),
            np.add.outer(left[bottom == 0], across(x.ticks)).ravel(),
            list(x.labels or ()) * grid.cols,
            size=6,
            angle=x.angle,
            line=False,
        ),
        Scale(
            f"{_unit(som)}, mean{spread_of if sd.any() else ''}",
            (-0.02, grid.rows),
            np.add.outer(np.arange(grid.rows), stretch * (levels - bottom_level)).ravel(),
            [f"{level:g}" for level in levels] * grid.rows,
            size=6.5,
            line=False,
        ),
        size=(grid.cols * inches + 1.6, grid.rows * inches * 0.7 + 1.2),
    )


def _over_features(
    som: StoredSom, groupby: str | None, inches: float
) -> tuple[pd.DataFrame, Groups | None, Scale]:
    """Return the profiles with the features' places as ``x``, any groups' colours, and the axis."""
    adata, noun = som.items.adata, som.items.feature_noun
    table = get.som_profiles(adata, som.key)
    means = table["mean"].to_numpy().reshape(len(som.grid), -1)
    n = means.shape[1]
    by_level = noun == "gene" and n > _MAX_UNSORTED_GENES
    order = np.argsort(observed_mean(means, axis=0)) if by_level else np.arange(n)
    scale = None
    if groupby is not None:
        if som.items.use_rep:
            raise ValueError(
                f"The dimensions of '{som.items.use_rep}' have no `groupby` annotation."
            )
        features = select(adata, axis="obs" if som.items.axis == "var" else "var", groupby=groupby)
        labels = pd.Series(features.unmasked().keep(som.items.features).labels(features.source))
        scale = cast(Groups, color_scale(adata, groupby, features.axis, labels))
        # Features without a label come last in the legend, as "(none)".
        labels = labels.cat.set_categories(list(scale.colors)).fillna(list(scale.colors)[-1])
        order = labels[order].sort_values(kind="stable").index.to_numpy()
        table["group"] = labels.array[table["position"] - 1]
    table = table.iloc[np.add.outer(np.arange(0, len(table), n), order).ravel()]
    names = table.get("symbol", table["feature"]).to_numpy()[:n]
    n_named = n if n <= 11 * inches else 0
    ends = "" if groupby else f", {short(names[0], 20)} to {short(names[-1], 20)}"
    ends = ", by mean level" if by_level else ends
    title = f"{n:,} {noun}s{'' if n_named else ends}"
    x = Scale(
        title, None, np.arange(n_named), [short(name, 16) for name in names[:n_named]], angle=90
    )
    return table.assign(x=np.arange(len(table)) % n), scale, x


def _metacluster_scale(som: StoredSom, cells: pd.DataFrame) -> tuple[Groups, pd.Categorical]:
    """Return the metaclusters' colours, named with their gene sets, and each node's metacluster."""
    sets = enriched_sets(som.items.adata, f"{som.key}_metacluster")
    groups = cells["metacluster"].cat
    names = [
        f"{name}: {sets[name].replace('_', ' ')}" if name in sets else name
        for name in groups.categories
    ] or ["all"]
    scale = Groups(distinct_colors(names), "Metacluster", legend=len(groups.categories) > 0)
    return scale, pd.Categorical.from_codes(np.maximum(groups.codes, 0), names)


def _node_frames(
    cells: pd.DataFrame, left: np.ndarray, bottom: np.ndarray, inches: float
) -> list[Layer]:
    """Give each node a grey box and, where there is room, its name and size above that."""
    layers: list[Layer] = [
        Areas(boxes(left, bottom, left + _WIDTH, bottom + _HEIGHT), color="#f5f5f5")
    ]
    if inches >= 0.5:
        size = float(np.clip(8 * inches, 4.5, 8))
        y = bottom + _HEIGHT + _CAPTION + size / 120 / inches
        counts = [f"n = {n:,}" if inches > 0.7 else f"n={n}" for n in cells["size"]]
        layers.append(Text(left, y, cells["node"], size, align="left", bold=True))
        layers.append(Text(left + _WIDTH, y, counts, size, color=MUTED, align="right"))
    return layers


def _unit(som: StoredSom) -> str:
    metric = parse_metric(som.params["metric"])
    if metric.is_correlation:
        return "z-score" if metric.base == "pearson" else "z-score of ranks"
    return {"zscore": "z-score", "minmax": "Scaled value"}.get(som.params["scale"], "Value")
