"""Numbers and labels over the grid of a self-organizing map, and its training curve."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import stored
from exprmap._lookup.stored_som import StoredSom
from exprmap._utils.checks import number, whole_number
from exprmap._utils.messages import distance_name
from exprmap.pl._chart import (
    BLUE,
    HIDDEN,
    INK,
    SMALL,
    Areas,
    Gradient,
    Grid,
    Layer,
    Lines,
    Panel,
    Rule,
    Scale,
    Text,
    short,
)
from exprmap.pl._common.parts import (
    color_scale,
    curve,
    ink_on,
    value_range,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    color_title,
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
    scale = Gradient((0, cells["size"].max()), f"{noun}s", "Blues", missing=_EMPTY, whole=True)
    counts = [f"{size:,}" for size in cells["size"]]
    layers = _shades(cells, cells["size"].where(cells["size"] > 0), scale, counts)
    return _som_panel(cells, layers, f"{noun}s in each node")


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
    scale = Gradient(value_range(cells["u_distance"]), label, "YlOrBr", missing=_EMPTY)
    layers = _shades(cells, cells["u_distance"], scale, cells["node"])
    return _som_panel(cells, layers, "Distance between nodes (U-matrix)")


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
        means = Gradient(value_range(table["value"]), "Mean in node", missing=_EMPTY)
        return _som_panel(cells, _shades(cells, table["value"], means), title)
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


def _shades(
    cells: pd.DataFrame, values: pd.Series, scale: Gradient, texts: Any = None
) -> list[Layer]:
    """Shade each cell by its value, and write in it where there is room."""
    scale = replace(scale, has_legend=values.notna().any())
    layers: list[Layer] = [Areas(_corners(cells), color=values, scale=scale, edge="white")]
    if texts is not None and (size := _font_size(cells)):
        layers.append(Text(cells["x"], cells["y"], texts, size, color=ink_on(scale, values)))
    return layers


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
