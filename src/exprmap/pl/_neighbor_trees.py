"""Each mini-group as a tree of nearest neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from exprmap import get
from exprmap._axis import Axis
from exprmap._lookup.symbols import gene_labels
from exprmap.get.internal import palette
from exprmap.pl._common import style
from exprmap.pl._common.canvas import draw_points, map_axes, point_size
from exprmap.pl._common.labels import place_labels
from exprmap.pl._common.style import INK, MISSING, group_colors, plot
from exprmap.pl._common.words import color_title

if TYPE_CHECKING:
    from anndata import AnnData

_FAINTEST = 0.12
_MAX_MEMBERS_NAMED = 40


@plot
def neighbor_trees(
    adata: AnnData,
    basis: str = "neighbor_map",
    color: str | None = None,
    *,
    groupby: str | None = None,
    names: str | Sequence[str] | None = None,
    axis: Axis | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a line from each item to its nearest neighbour, so that each mini-group is a tree.

    After :func:`exprmap.tl.stability`, edges with weak support are faint.

    Parameters
    ----------
    {adata}
    {basis}
    color
        The annotation that colours the points; by default, their mini-group.
    groupby
        The mini-groups; by default those for which the map was made.
    names
        Show only the trees that hold these items. Genes may be named by ``var["symbol"]``.
    {axis}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    edges = get.edges(adata, basis, groupby=groupby, names=names, axis=axis)
    axis, groupby = edges.attrs["axis"], edges.attrs["groupby"]
    everyone = get.map(adata, basis, color or groupby, axis=axis)
    points = everyone if names is None else everyone[everyone["name"].isin(edges["source"])]
    colors = None
    if isinstance(points["value"].dtype, pd.CategoricalDtype):
        groups = points["value"].cat.remove_unused_categories().cat.categories
        known = group_colors(adata, color or str(groupby), axis)
        # Among thousands of gene trees, the few on show could otherwise share a colour.
        fresh = names is not None and color is None and f"{groupby}_colors" not in adata.uns
        chosen = palette(len(groups)) if fresh else [known[group] for group in groups]
        colors = dict(zip(groups, chosen, strict=True))

    ax = map_axes(adata, basis, axis, ax)
    if names is not None:
        background = point_size(len(everyone)) / 2
        ax.scatter(everyone["x"], everyone["y"], s=background, color="#e2e2e2", linewidths=0)
    strokes = to_rgba_array([INK] * len(edges))
    strokes[:, 3] = _FAINTEST + (0.85 - _FAINTEST) * edges["support"].fillna(1)
    segments = edges[["x", "y", "x_end", "y_end"]].to_numpy().reshape(-1, 2, 2)
    width = 0.8 if len(edges) < 1000 else 0.35
    ax.add_collection(LineCollection(list(segments), colors=strokes, linewidths=width))
    legend = color and color_title(adata, color, axis)
    draw_points(ax, points, colors, legend, 0.7 * point_size(max(len(points), len(everyone) // 4)))
    ax.set_title("Nearest-neighbour trees")

    key = [
        Line2D([], [], color=INK, alpha=alpha, linewidth=0.8, label=f"support {support}")
        for support, alpha in (("100%", 0.85), ("0%", _FAINTEST))
        if edges["support"].notna().any()
    ]
    listed = dict(colors) if color and colors and len(colors) <= style.MAX_LEGEND_ENTRIES else {}
    if listed and points["value"].isna().any():
        listed["(none)"] = MISSING
    if listed or key:
        style.side_legend(ax, listed, legend if listed else None, key)
    if names is not None:
        members = edges.drop_duplicates("source")
        if axis == "var":
            symbols = dict(zip(adata.var_names, gene_labels(adata), strict=True))
            members = members.assign(source=members["source"].map(symbols))
        _name_members(ax, members)
    return ax


def _name_members(ax: Axes, members: pd.DataFrame) -> None:
    """Name the items asked for, and their tree-mates too where there is room."""
    asked = members["named"].notna().to_numpy()
    places = members[["x", "y"]].to_numpy()
    x, y = places[asked].T
    ax.scatter(x, y, s=55, facecolors="none", edgecolors=INK, linewidths=0.9, zorder=4)
    order = np.argsort(~asked, kind="stable")
    order = order if len(order) <= _MAX_MEMBERS_NAMED else order[: asked.sum()]
    texts = np.where(asked, members["named"].astype(object), members["source"])
    inks = [INK if asked[row] else style.MUTED for row in order]
    place_labels(ax, texts[order].tolist(), places[order], avoid=places, colors=inks)
