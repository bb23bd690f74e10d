"""Dendrograms, alone or face to face."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection

from exprmap import get
from exprmap._axis import stored
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.checks import one_of
from exprmap._utils.messages import distance_name
from exprmap.pl._common import style
from exprmap.pl._common.style import INK, MISSING, MUTED, group_colors, plain, plot
from exprmap.pl._common.words import choice_note, column_title, map_title

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_NAMED_LEAVES = 60
_MAX_VECTOR_LEAVES = 2000
_NO_MAP_TREE = "There is no tree on a map. Make a map, then run tl.hierarchical with that `basis`."
# Across a tanglegram: where each tree's root and leaves are, and where its strip of colours ends.
_ROOT, _LEAVES, _STRIP = 1.0, 0.36, 0.32


@plot
def dendrogram(
    adata: AnnData,
    color: str | None = None,
    *,
    space: str = "expression",
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one tree of :func:`exprmap.tl.hierarchical`, over a strip of colours.

    Parameters
    ----------
    {adata}
    color
        The annotation in the strip; by default, the tree's own clusters.
    space
        ``"expression"`` or ``"map"``.
    {key}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    key, entry = stored(adata, key, "hierarchical")
    params = entry["params"]
    suffix = "_map" * (one_of("space", space, ("expression", "map")) == "map")
    if f"linkage{suffix}" not in entry:
        raise ValueError(_NO_MAP_TREE)
    color = color or key + suffix
    leaves = get.tanglegram(adata, color, key=key).sort_values(f"position{suffix}")
    colors = group_colors(adata, color, params["axis"])
    lines = _lines(get.dendrogram(adata, key), space)

    ax = style.axes_or_new(ax, 8.4, 4.4)
    top = lines[..., 1].max() or 1
    _draw_tree(ax, lines)
    places = leaves[f"position{suffix}"].to_numpy()
    _draw_strip(ax, _cells(places, -0.06 * top, -0.01 * top), _fills(leaves, colors))
    ax.set(xlim=(0, len(leaves) + 1), ylim=(-0.06 * top, 1.02 * top), xticks=[])
    if len(leaves) <= _MAX_NAMED_LEAVES:
        names = leaves["name"]
        if params["axis"] == "var":
            names = names.map(dict(zip(adata.var_names, gene_labels(adata), strict=True)))
        ax.set_xticks(places, [plain(name, 24) for name in names], rotation=90, fontsize=7)
    ax.tick_params(axis="x", length=0)
    ax.spines["bottom"].set_visible(False)
    ax.spines["left"].set_bounds(0, top)
    ax.set_ylabel(f"Height ({'map units' if suffix else distance_name(params['metric'])})")
    where = "on the map" if suffix else "in expression space"
    ax.set_title(f"{params['linkage'].capitalize()} linkage {where}")
    _legend(ax, leaves, colors, column_title(adata, color))
    _caveat(ax, params)
    return ax


@plot
def tanglegram(
    adata: AnnData, color: str | None = None, *, key: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the trees in expression space and on the map face to face, linking each item.

    Parameters
    ----------
    {adata}
    color
        The annotation that colours the links; by default, the clusters in expression space.
    {key}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    key, entry = stored(adata, key, "hierarchical")
    if "linkage_map" not in entry:
        raise ValueError(_NO_MAP_TREE)
    params, color = entry["params"], color or key
    leaves, lines = get.tanglegram(adata, color, key=key), get.dendrogram(adata, key)
    colors = group_colors(adata, color, params["axis"])
    fills, n = _fills(leaves, colors), len(leaves)

    ax = style.axes_or_new(ax, 8, float(np.clip(2 + n / 25, 4, 7.5)))
    left, right = leaves["position"].to_numpy(), leaves["position_map"].to_numpy()
    for side, space, places in ((-1, "expression", left), (1, "map", right)):
        tree = _lines(lines, space)[..., ::-1]
        tree[..., 0] = side * np.interp(tree[..., 0], [0, tree[..., 0].max()], [_LEAVES, _ROOT])
        _draw_tree(ax, tree)
        _draw_strip(ax, _cells(places, side * _STRIP, side * _LEAVES)[..., ::-1], fills)
        heading = (
            "Expression space"
            if side < 0
            else f"Map ({plain(map_title(adata, params['basis']), 24)})"
        )
        ax.text(side * 0.68, 1, heading, transform=ax.get_xaxis_transform(), ha="center", va="top")
    along = np.linspace(0, 1, 24)
    heights = left[:, None] + (right - left)[:, None] * along**2 * (3 - 2 * along)
    links = LineCollection(
        list(np.stack(np.broadcast_arrays(_STRIP * (2 * along - 1), heights), axis=-1)),
        colors=fills,
        linewidths=float(np.clip(300 / n, 0.2, 1.4)),
        alpha=0.7,
        rasterized=n > _MAX_VECTOR_LEAVES,
    )
    ax.add_collection(links)
    ax.set(xlim=(-1.01, 1.01), ylim=(n + 1, -0.05 * n), xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    ax.set_title(f"Cophenetic correlation {entry['cophenetic_correlation']:.2f}", loc="center")
    _legend(ax, leaves, colors, column_title(adata, color))
    _caveat(ax, params)
    return ax


def _caveat(ax: Axes, params: Mapping[str, str]) -> None:
    style.footnote(ax, choice_note(params, "so its branches prove nothing"))


def _lines(table: pd.DataFrame, space: str) -> np.ndarray:
    ends = table.loc[table["space"] == space, ["position", "height", "position_end", "height_end"]]
    return ends.to_numpy(copy=True).reshape(-1, 2, 2)


def _cells(places: np.ndarray, start: float, stop: float) -> np.ndarray:
    corners = np.array([[-0.5, start], [0.5, start], [0.5, stop], [-0.5, stop]])
    return corners + places[:, None, None] * np.array([1, 0])


def _fills(leaves: pd.DataFrame, colors: Mapping[str, str]) -> list[str]:
    return [colors.get(value, MISSING) for value in leaves["value"]]


def _draw_tree(ax: Axes, lines: np.ndarray) -> None:
    many = len(lines) > 3 * _MAX_NAMED_LEAVES
    branches = LineCollection(
        list(lines),
        colors=MUTED if many else INK,
        linewidths=0.45 if many else 0.8,
        capstyle="projecting",
        rasterized=len(lines) > 3 * _MAX_VECTOR_LEAVES,
    )
    ax.add_collection(branches)


def _draw_strip(ax: Axes, cells: np.ndarray, fills: list[str]) -> None:
    many = len(cells) > _MAX_VECTOR_LEAVES
    ax.add_collection(PolyCollection(list(cells), color=fills, linewidths=0.2, rasterized=many))


def _legend(ax: Axes, leaves: pd.DataFrame, colors: Mapping[str, str], title: str) -> None:
    """List the groups in the order in which the tree has them."""
    middles = leaves.reset_index(drop=True).reset_index().groupby("value", observed=True)["index"]
    groups = middles.median().sort_values().index
    if 0 < len(groups) <= style.MAX_LEGEND_ENTRIES:
        style.side_legend(ax, {group: colors[group] for group in groups}, title)
