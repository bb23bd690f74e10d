"""Maps coloured by an annotation, alone or side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from exprmap import get
from exprmap._axis import Axis, select, stored_params
from exprmap._lookup.annotations import gene_named
from exprmap._lookup.symbols import match_genes
from exprmap._provenance import why_stale
from exprmap._utils.messages import inform, listed
from exprmap.pl._common import style
from exprmap.pl._common.canvas import MAX_NAMES_ON_MAP, draw_points, map_axes, name_groups
from exprmap.pl._common.labels import place_labels
from exprmap.pl._common.style import MISSING, group_colors, plain, plot
from exprmap.pl._common.words import color_title, map_title

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_IN_DEFAULT_LEGEND = 12


@plot
def map(
    adata: AnnData,
    basis: str = "tsne",
    color: str | None = None,
    *,
    hulls: bool | str | None = None,
    labels: bool | None = None,
    names: bool | Sequence[str] = False,
    title: str | None = None,
    size: float | None = None,
    axis: Axis | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map, with group hulls and names if wanted.

    Parameters
    ----------
    {adata}
    {basis}
    color
        An annotation column, or a gene's id or symbol. By default, the groups that chose the map.
    hulls
        Outline each group: ``True`` for the groups of ``color``, or the name of another column.
        By default, the groups that chose the map.
    labels
        Write the groups' names on the map, in place of a legend. By default, above 12 groups.
    names
        Write these items' names beside their points, or all if ``True``; of more than 150, those
        that have room. Genes may be named by symbol, and are written so.
    title
        By default, the map's name and its setting.
    size
        The area of a point.
    {axis}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    items = select(adata, axis=axis, basis=basis)
    basis, axis = items.source, items.axis
    params = stored_params(adata, basis)
    chosen_by = params.get("groupby") if params.get("groupby") in items.frame else None
    color = chosen_by if color is None else color
    outlined = {None: chosen_by, True: color, False: None}.get(hulls, hulls)  # type: ignore[arg-type]
    points = get.map(adata, basis, color, axis=axis)
    shown = _points_named(adata, axis, points, names)
    legend = color and color_title(adata, color, axis)
    if color is not None and gene_named(items, color) is not None:
        # The few samples that have much of a gene must not hide under the rest.
        is_rare = points["value"].median() == points["value"].min()
        points = points.sort_values("value") if is_rare else points
    corners = get.hulls(adata, basis, str(outlined), axis=axis) if outlined else None
    colors = None
    if color is not None and isinstance(points["value"].dtype, pd.CategoricalDtype):
        known = group_colors(adata, color, axis)
        colors = {group: known[group] for group in points["value"].cat.categories}

    ax = map_axes(adata, basis, axis, ax)
    if corners is not None:
        _draw_hulls(ax, corners, colors if outlined == color else None)
    draw_points(ax, points, colors, legend, size)
    ax.set_title(plain(_title(adata, basis, params) if title is None else title, 90))
    if colors:
        if labels or (labels is None and len(colors) > _MAX_IN_DEFAULT_LEGEND):
            name_groups(ax, points, colors)
        elif len(colors) <= style.MAX_LEGEND_ENTRIES:
            unlabelled = {"(none)": MISSING} if points["value"].isna().any() else {}
            style.side_legend(ax, colors | unlabelled, legend)
    if len(shown):
        texts, anchors = shown.get("symbol", shown["name"]).tolist(), shown[["x", "y"]].to_numpy()
        crowded = names is True and len(shown) > MAX_NAMES_ON_MAP
        n_written = place_labels(
            ax, texts, anchors, avoid=points[["x", "y"]].to_numpy(), if_room=crowded
        )
        if n_written < len(shown):
            inform(
                f"{n_written:,} of {len(shown):,} names have room. List those you need in `names`."
            )
    return ax


@plot
def maps(
    adata: AnnData,
    bases: Sequence[str] = ("pca_map", "tsne"),
    colors: str | Sequence[str] | None = None,
    *,
    hulls: bool | str = False,
    labels: bool | None = None,
    axis: Axis | None = None,
) -> Figure:
    """Draw maps side by side, such as PCA or MDS beside t-SNE.

    Parameters
    ----------
    {adata}
    bases
        The maps, one for each column.
    colors
        The annotations, one for each row.
    hulls
        As in :func:`map`.
    labels
        As in :func:`map`. By default, each row has one legend.
    {axis}

    Returns
    -------
    matplotlib.figure.Figure
        The figure with all panels.
    """
    bases = np.atleast_1d(bases).tolist()
    rows: list[Any] = [None] if colors is None else np.atleast_1d(colors).tolist()
    for basis in bases:
        for color in rows:
            get.map(adata, basis, color, axis=axis)
    figure, axes = style.panels(len(rows), len(bases), 3.9 + 1.2 / len(bases), 4.0)
    for row, color in zip(axes, rows, strict=True):
        for ax, basis in zip(row, bases, strict=True):
            map(adata, basis, color, hulls=hulls, labels=bool(labels), axis=axis, ax=ax)
            if ax is not row[-1] and (legend := ax.get_legend()):
                legend.remove()
    return figure


def _points_named(
    adata: AnnData, axis: Axis, points: pd.DataFrame, names: bool | Sequence[str]
) -> pd.DataFrame:
    if isinstance(names, bool):
        return points if names else points[:0]
    asked = np.atleast_1d(names).tolist()
    meant = [pd.Index([name]) for name in asked]
    if axis == "var":
        meant = [adata.var_names[rows] for rows in match_genes(adata, asked)]
    on_map = set(points["name"])
    if absent := [name for name, ids in zip(asked, meant, strict=True) if on_map.isdisjoint(ids)]:
        raise ValueError(f"These `names` are not on the map: {listed(absent)}.")
    return points[points["name"].isin([name for ids in meant for name in ids])]


def _draw_hulls(ax: Axes, corners: pd.DataFrame, colors: Mapping[str, str] | None) -> None:
    groups = list(corners.groupby("group", observed=True))
    edges = [colors[group] if colors else style.MUTED for group, _ in groups]
    outlines = PolyCollection(
        [hull[["x", "y"]].to_numpy() for _, hull in groups],
        facecolors=[to_rgba(edge, 0.16 if colors else 0.07) for edge in edges],
        edgecolors=edges,
        linewidths=0.8,
        joinstyle="round",
    )
    ax.add_collection(outlines)


def _title(adata: AnnData, basis: str, params: Mapping[str, Any]) -> str:
    tool = params.get("tool")
    if tool not in ("ssp", "sgi"):
        return map_title(adata, basis)
    setting = f"perplexity {params['perplexity']:.3g}"
    setting = f"{params['n_pcs']} components" if tool == "sgi" else setting
    entry = adata.uns[basis]
    # The hulls on show are those of the present groups.
    current = "a_value" in entry and not why_stale(adata, basis)
    score = f", A = {entry['a_value']:.2g}" if current else ""
    return f"t-SNE-{tool.upper()}: {setting}{score}"
