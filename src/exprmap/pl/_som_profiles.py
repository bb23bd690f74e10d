"""Tamayo's figure: the mean profile of each node, laid out as the grid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from exprmap import get
from exprmap._axis import select
from exprmap._lookup.stored_som import StoredSom
from exprmap.core.neighbors.distances import parse_metric
from exprmap.core.preprocess.scaling import observed_mean
from exprmap.get.internal import enriched_sets, palette
from exprmap.pl._common import style
from exprmap.pl._common.style import INK, MISSING, MUTED, axes_or_new, group_colors, plain, plot
from exprmap.pl._common.time_courses import line_colors, time_ticks
from exprmap.pl._common.words import column_title

if TYPE_CHECKING:
    from anndata import AnnData

# In units of one cell: a panel's width and height, and the room for its caption.
_WIDTH, _HEIGHT, _CAPTION = 0.92, 0.74, 0.03
_MAX_VECTOR_POINTS = 100_000
# More genes than this, in no order, draw a solid block.
_MAX_UNSORTED_GENES = 200


@plot
def som_profiles(
    adata: AnnData,
    key: str | None = None,
    *,
    groupby: str | None = None,
    time: str | None = None,
    spread: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each node's mean profile in its place on the grid, with its spread and its size.

    All panels share one scale. Profiles take the colour of their metacluster, if they have one.
    On a map of samples, more than 200 genes are sorted by their mean level.

    Parameters
    ----------
    {adata}
    {key}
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
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold all panels.
    """
    som = StoredSom.find(adata, key)
    cells, grid = get.som_cells(adata, key), som.grid
    inches = min(1.9, 11 / grid.cols, 15 / grid.rows)
    lines = (
        _over_features(som, groupby, inches)
        if time is None
        else _over_time(som, time, groupby, inches)
    )
    means, sds = lines.means, np.nan_to_num(lines.sds) * spread
    if np.isnan(means).all():
        raise ValueError(f"Too few {som.items.feature_noun}s are left to draw a profile.")
    low, high = np.nanmin(means - sds), np.nanmax(means + sds)
    margin = 0.04 * (high - low) or 1.0

    def height(values: np.ndarray) -> np.ndarray:
        return _HEIGHT * (values - low + margin) / (high - low + 2 * margin)

    ax = axes_or_new(ax, grid.cols * inches + 1.6, grid.rows * inches * 0.7 + 1.2)
    left, bottom = cells["x"].to_numpy(), (grid.rows - cells["row"]).to_numpy()
    across, ticks_across = (_WIDTH * (0.04 + 0.92 * x) for x in (lines.places, lines.ticks))
    node_colors = np.array(palette(len(cells)))[np.maximum(cells["metacluster"].cat.codes, 0)]
    for run, color in lines.runs:
        x = left[:, None] + across[run]
        bands = [bottom[:, None] + height(means + k * sds)[:, run] for k in (-1, 0, 1)]
        colors = np.full(len(cells), color) if color else node_colors
        _draw_run(ax, x, bands, colors, means.size, dots=time is not None and inches > 0.8)
    _draw_panels(ax, cells, left, bottom, inches)

    locator = MaxNLocator(3, steps=[1, 2, 5, 10], min_n_ticks=3 if inches > 0.8 else 2)
    round_values = locator.tick_values(low, high)
    levels = np.array([level for level in round_values if low - margin <= level <= high + margin])
    ticks = np.arange(grid.rows)[:, None] + height(levels)
    ax.set_yticks(ticks.ravel(), [f"{level:g}" for level in levels] * grid.rows, fontsize=6.5)
    ticks = left[bottom == 0][:, None] + ticks_across
    ax.set_xticks(ticks.ravel(), lines.names * grid.cols, rotation=90 * lines.upright, fontsize=6)
    ax.set(xlim=(-0.02, left.max() + 1), ylim=(-0.02, grid.rows), xlabel=lines.title)
    of_what = " of replicates" * (time is not None)
    ax.set_ylabel(_unit(som) + (f", mean ± SD{of_what}" if sds.any() else ", mean"))
    ax.tick_params(length=2, color=MUTED, pad=2)
    ax.spines[:].set_visible(False)
    legend, title = lines.legend, column_title(adata, lines.groupby)
    if not lines.groupby:
        groups, sets = (
            cells["metacluster"].cat.categories,
            enriched_sets(adata, f"{som.key}_metacluster"),
        )
        names = [
            f"{name}: {sets[name].replace('_', ' ')}" if name in sets else name for name in groups
        ]
        legend, title = dict(zip(names, palette(len(groups)), strict=True)), "Metacluster"
    if 0 < len(legend) <= style.MAX_LEGEND_ENTRIES:
        style.side_legend(ax, legend, title)
    return ax


@dataclass(frozen=True)
class _Lines:
    """Nodes x points, and how a panel sets them out from 0 to 1. A run is one line's points."""

    means: np.ndarray
    sds: np.ndarray
    places: np.ndarray
    runs: list[tuple[np.ndarray, str]]
    groupby: str
    legend: Mapping[str, str]
    ticks: np.ndarray
    names: list[str]
    upright: bool
    title: str


def _over_features(som: StoredSom, groupby: str | None, inches: float) -> _Lines:
    table, noun = get.som_profiles(som.items.adata, som.key), som.items.feature_noun
    means, sds = (table[name].to_numpy().reshape(len(som.grid), -1) for name in ("mean", "sd"))
    names = table.get("symbol", table["feature"]).to_numpy()[: means.shape[1]]
    by_level = noun == "gene" and len(names) > _MAX_UNSORTED_GENES
    order = np.argsort(observed_mean(means, axis=0)) if by_level else np.arange(len(names))
    order, runs, legend = _feature_runs(som, groupby, order)
    names, places = names[order], np.linspace(0, 1, len(names))
    n_named = len(names) if len(names) <= 11 * inches else 0
    ends = "" if groupby else f", {plain(names[0], 20)} to {plain(names[-1], 20)}"
    ends = ", by mean level" if by_level else ends
    return _Lines(
        means[:, order],
        sds[:, order],
        places,
        runs,
        groupby or "",
        legend,
        ticks=places[:n_named],
        names=[plain(name, 16) for name in names[:n_named]],
        upright=True,
        title=f"{len(names):,} {noun}s{'' if n_named else ends}",
    )


def _over_time(som: StoredSom, time: str, groupby: str | None, inches: float) -> _Lines:
    adata = som.items.adata
    table = get.som_profiles(adata, som.key, time=time, groupby=groupby)
    means, sds = (table[name].to_numpy().reshape(len(som.grid), -1) for name in ("mean", "sd"))
    points, groupby = table[: means.shape[1]], table.attrs["groupby"]
    colors, times = line_colors(adata, table), points["time"].to_numpy()
    ticks, names, upright = time_ticks(table, max(2, int(5 * inches)))
    return _Lines(
        means,
        sds,
        (times - times.min()) / np.ptp(times),
        [
            (np.flatnonzero(points["group"] == group), color if groupby else "")
            for group, color in colors.items()
        ],
        groupby,
        colors,
        ticks=(ticks - times.min()) / np.ptp(times),
        names=names,
        upright=upright,
        title=plain(table.attrs["time_title"]),
    )


def _feature_runs(
    som: StoredSom, groupby: str | None, order: np.ndarray
) -> tuple[np.ndarray, list[tuple[np.ndarray, str]], dict[str, str]]:
    """Return the features' order by group, each line's places in it and colour, and the legend."""
    places = np.arange(len(order))
    if groupby is None:
        return order, [(places, "")], {}
    if som.items.use_rep:
        raise ValueError(f"The dimensions of '{som.items.use_rep}' have no `groupby` annotation.")
    adata = som.items.adata
    features = select(adata, axis="obs" if som.items.axis == "var" else "var", groupby=groupby)
    labels = features.unmasked().keep(som.items.features).labels(features.source)
    known = group_colors(adata, groupby, features.axis)
    legend = {label: known[label] for label in labels.categories}
    legend |= {"(none)": MISSING} if labels.isna().any() else {}
    codes = np.where(labels.isna(), len(labels.categories), labels.codes.astype(np.int64))
    runs = np.split(places, np.cumsum(np.bincount(codes))[:-1])
    order = order[np.argsort(codes[order], kind="stable")]
    return order, list(zip(runs, legend.values(), strict=True)), legend


def _draw_run(
    ax: Axes,
    x: np.ndarray,
    bands: list[np.ndarray],
    colors: np.ndarray,
    n_points: int,
    *,
    dots: bool,
) -> None:
    """Draw one stretch of features in every panel. A line passes over its missing values."""
    lower, mean, upper = (np.stack([x, y], axis=2) for y in bands)
    known = ~np.isnan(bands[1])
    drawn = np.flatnonzero(known.any(axis=1))
    options = {"rasterized": n_points > _MAX_VECTOR_POINTS, "color": list(colors[drawn])}
    if dots or x.shape[1] == 1:
        fills = {"color": np.repeat(colors[drawn], x.shape[1]).tolist()}
        ax.scatter(*mean[drawn].reshape(-1, 2).T, s=5, linewidths=0, **options | fills)  # type: ignore[arg-type, misc]
    if x.shape[1] == 1:
        return
    areas = [np.vstack([lower[k, known[k]], upper[k, known[k]][::-1]]) for k in drawn]
    ax.add_collection(PolyCollection(areas, alpha=0.22, linewidths=0, **options))  # type: ignore[arg-type]
    width = float(np.clip(120 / np.sqrt(n_points * 8), 0.4, 1.3))
    lines = [mean[k, known[k]] for k in drawn]
    ax.add_collection(LineCollection(lines, linewidths=width, **options))  # type: ignore[arg-type]


def _draw_panels(
    ax: Axes, cells: pd.DataFrame, left: np.ndarray, bottom: np.ndarray, inches: float
) -> None:
    box = np.array([[0, 0], [_WIDTH, 0], [_WIDTH, _HEIGHT], [0, _HEIGHT]])
    boxes = np.column_stack([left, bottom])[:, None] + box
    ax.add_collection(PolyCollection(list(boxes), facecolors="#f5f5f5", linewidths=0, zorder=0))
    if inches < 0.5:
        return
    size = float(np.clip(8 * inches, 4.5, 8))
    for x, y, node, count in zip(
        left, bottom + _HEIGHT + _CAPTION, cells["node"], cells["size"], strict=True
    ):
        ax.text(x, y, node, color=INK, weight="bold", fontsize=size)
        text = f"n = {count:,}" if inches > 0.7 else f"n={count}"
        ax.text(x + _WIDTH, y, text, color=MUTED, ha="right", fontsize=size)


def _unit(som: StoredSom) -> str:
    metric = parse_metric(som.params["metric"])
    if metric.is_correlation:
        return "z-score" if metric.base == "pearson" else "z-score of ranks"
    return {"zscore": "z-score", "minmax": "Scaled value"}.get(som.params["scale"], "Value")
