"""Numbers and labels over the grid of a self-organizing map, and its training curve."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PatchCollection, PolyCollection
from matplotlib.patches import Wedge
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from exprmap import get
from exprmap._axis import stored
from exprmap._lookup.stored_som import StoredSom
from exprmap._utils.messages import distance_name
from exprmap.get.internal import palette
from exprmap.pl._common import style
from exprmap.pl._common.style import (
    INK,
    MISSING,
    MUTED,
    axes_or_new,
    color_bar,
    group_colors,
    plain,
    plot,
)
from exprmap.pl._common.words import color_title

if TYPE_CHECKING:
    from anndata import AnnData

_EMPTY = "#f1f1f1"
_MAX_COLUMNS_WITH_TEXT = 20
_ANGLES = np.radians(np.arange(30, 390, 60))
_CORNERS = {
    "square": np.array([[0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]]),
    "hexagon": np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / np.sqrt(3),
}


@plot
def som_counts(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw how many items each node of a self-organizing map holds.

    Parameters
    ----------
    {adata}
    {key}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on. Dark lines part the metaclusters, if there are any.
    """
    cells, noun = get.som_cells(adata, key), StoredSom.find(adata, key).items.noun
    ax = _grid_axes(cells, ax, f"{noun.capitalize()}s in each node")
    sizes = cells["size"].where(cells["size"] > 0)
    shades = _shade(ax, cells, sizes, f"{noun.capitalize()}s", "Blues", clim=(0, sizes.max()))
    shades.colorbar.locator = MaxNLocator(5, integer=True)  # type: ignore[union-attr]
    _write(ax, cells, [f"{size:,}" for size in cells["size"]], shades)
    return ax


@plot
def som_umatrix(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the U-matrix: how far each node is from those beside it. Ridges part the clusters.

    Parameters
    ----------
    {adata}
    {key}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on, with each node's number. Dark lines part any metaclusters.
    """
    cells, metric = get.som_cells(adata, key), StoredSom.find(adata, key).params["metric"]
    ax = _grid_axes(cells, ax, "Distance between nodes (U-matrix)")
    label = f"Mean {distance_name(metric.removeprefix('anti_'))} to neighbours"
    _write(ax, cells, cells["node"], _shade(ax, cells, cells["u_distance"], label, "YlOrBr"))
    return ax


@plot
def som_annotation(
    adata: AnnData, color: str, key: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw an annotation over a self-organizing map: a pie of labels, or a mean, in each node.

    Parameters
    ----------
    {adata}
    color
        An annotation column, or a gene's id or symbol (a sample's name, on a map of genes).
    {key}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on. A pie's area goes with its node's size.
    """
    table, cells = get.som_annotation(adata, color, key), get.som_cells(adata, key)
    axis = StoredSom.find(adata, key).items.axis
    ax = _grid_axes(cells, ax, plain(color_title(adata, color, axis), 60))
    if "share" not in table:
        _shade(ax, cells, table["value"], "Mean in node", "viridis")
        return ax
    known = group_colors(adata, color, axis)
    colors = {label: known[label] for label in table["value"].cat.categories}
    ax.add_collection(cell_polygons(cells, facecolors=_EMPTY, edgecolors="white"))
    slices = table[table["count"] > 0]
    _draw_pies(ax, slices, colors)
    if len(colors) <= style.MAX_LEGEND_ENTRIES:
        unlabelled = {"(none)": MISSING} if slices["value"].isna().any() else {}
        style.side_legend(ax, colors | unlabelled, f"Largest pie: {cells['size'].max():,}")
    else:
        leading = slices.sort_values("count").drop_duplicates("node", keep="last")
        leading = leading.dropna(subset="value")
        _write(ax, leading, [plain(label, 8) for label in leading["value"]], None)
    return ax


@plot
def som_training(adata: AnnData, key: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw how the distance from item to node fell while a self-organizing map was trained.

    Parameters
    ----------
    {adata}
    {key}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    table, (_, entry) = get.som_training(adata, key), stored(adata, key, "som", allow_subset=True)
    final = entry["quantization_error"]
    ax = axes_or_new(ax, 5.0, 3.2)
    ax.plot(table["epoch"], table["error"], "o-", color=palette(1)[0], markersize=2.5)
    ax.axhline(final, color=MUTED, linewidth=0.8, linestyle="--", label=f"final map: {final:.3g}")
    ax.legend(loc="upper right")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ylabel = f"Mean {distance_name(entry['params']['metric'])} to node"
    ax.set(xlabel="Epoch", ylabel=ylabel, title="Training")
    return ax


def cell_polygons(cells: pd.DataFrame, **options: Any) -> PolyCollection:
    """Make the squares or hexagons of a table with ``x``, ``y`` and ``shape``."""
    return PolyCollection(list(_corners(cells)), **options)


def frame_cells(ax: Axes, cells: pd.DataFrame) -> None:
    """Fit bare axes around the cells."""
    corners = _corners(cells).reshape(-1, 2)
    xlim, ylim = np.array([corners.min(axis=0) - 0.03, corners.max(axis=0) + 0.03]).T
    ax.set(xlim=xlim, ylim=ylim, aspect="equal")
    ax.set_axis_off()


def _corners(cells: pd.DataFrame) -> np.ndarray:
    return cells[["x", "y"]].to_numpy()[:, None] + _CORNERS[cells["shape"].iloc[0]]


def _grid_axes(cells: pd.DataFrame, ax: Axes | None, title: str) -> Axes:
    extent = np.ptp(cells[["x", "y"]].to_numpy(), axis=0) + 1
    width, height = extent * min(0.8, max(0.3, 4.2 / extent.max()), 9 / extent.max())
    ax = axes_or_new(ax, width + 1.5, max(height, 2.2) + 0.5)
    frame_cells(ax, cells)
    ax.set_title(title)
    if cells["metacluster"].notna().any():
        ax.add_collection(LineCollection(_borders(cells), colors=INK, capstyle="round", zorder=3))
    return ax


def _borders(cells: pd.DataFrame) -> list[np.ndarray]:
    """Return the sides that lie between two metaclusters."""
    corners = _corners(cells)
    sides = np.stack([corners, np.roll(corners, 1, axis=1)], axis=2).reshape(-1, 2, 2)
    owners = pd.Series(np.repeat(cells["metacluster"].cat.codes.to_numpy(), corners.shape[1]))
    middles = sides.mean(axis=1).round(3).T
    return list(sides[owners.groupby(list(middles)).transform("min") < owners])


def _shade(
    ax: Axes, cells: pd.DataFrame, values: pd.Series, label: str, cmap: str, **options: Any
) -> PolyCollection:
    shades = cell_polygons(
        cells,
        array=values.to_numpy(float),
        cmap=cmap,
        edgecolors="white",
        linewidths=0.5,
        **options,
    )
    shades.set_cmap(shades.get_cmap().with_extremes(bad=_EMPTY))
    ax.add_collection(shades)
    if values.notna().any():
        color_bar(ax.figure, shades, ax=ax, shrink=0.7, aspect=22, label=label)
    return shades


def _write(ax: Axes, cells: pd.DataFrame, texts: Any, shades: PolyCollection | None) -> None:
    """Write in each cell where there is room, in white on dark shades."""
    across = max(np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim()))
    if across > _MAX_COLUMNS_WITH_TEXT + 1:
        return
    dark = np.zeros(len(cells), bool)
    options: dict[str, Any] = {"path_effects": [withStroke(linewidth=1.5, foreground="white")]}
    if shades is not None:
        dark, options = shades.to_rgba(shades.get_array())[:, :3] @ (0.3, 0.59, 0.11) < 0.5, {}  # type: ignore[arg-type]
    options |= {"ha": "center", "va": "center", "fontsize": 8 if across < 9 else 6}
    for x, y, text, on_dark in zip(cells["x"], cells["y"], texts, dark, strict=True):
        ax.text(x, y, text, color="white" if on_dark else INK, **options)


def _draw_pies(ax: Axes, slices: pd.DataFrame, colors: Mapping[str, str]) -> None:
    ends = 90 + 360 * slices.groupby("node", observed=True)["share"].cumsum()
    # The floor keeps the colours of the smallest nodes visible.
    radii = np.maximum(0.46 * np.sqrt(slices["size"] / slices["size"].max()), 0.1)
    wedges = [
        Wedge((x, y), radius, end - 360 * share, end)
        for x, y, share, radius, end in zip(
            slices["x"], slices["y"], slices["share"], radii, ends, strict=True
        )
    ]
    fills = [colors.get(label, MISSING) for label in slices["value"]]
    ax.add_collection(PatchCollection(wedges, facecolors=fills, linewidths=0, zorder=2))
