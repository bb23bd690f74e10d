"""The landscape: a map with shaded clusters, names and ringed outliers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from exprmap import get
from exprmap._axis import Axis, Items, select, stored_params
from exprmap._lookup.annotations import annotation
from exprmap._provenance import keys_made_by, why_stale
from exprmap._utils.messages import counted
from exprmap.pl._common.canvas import MAX_NAMES_ON_MAP, draw_points, map_axes, point_size
from exprmap.pl._common.labels import central_point, place_labels
from exprmap.pl._common.rings import ring
from exprmap.pl._common.style import ACCENT, MISSING, MUTED, group_colors, plain, plot
from exprmap.pl._common.words import verdict

if TYPE_CHECKING:
    from anndata import AnnData

# A label is named again in each cluster that holds this share of it.
_SHARE_NAMED = 0.25
_SHADE = 0.1


@plot
def landscape(
    adata: AnnData,
    label: str | None = None,
    groupby: str | None = None,
    *,
    basis: str | None = None,
    outliers: bool | str = True,
    names: bool = False,
    title: str | None = None,
    size: float | None = None,
    axis: Axis | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a map with its clusters shaded, its labels named and its outliers ringed.

    Clusters found in a subset are drawn with that subset alone.

    Parameters
    ----------
    {adata}
    label
        The annotation that colours and names the points, or a gene. By default, the one that
        :func:`exprmap.tl.outliers` or :func:`exprmap.tl.enrichment` used, or else the clusters.
    groupby
        The clusters to shade; by default those of :func:`exprmap.tl.dbscan`, or else of
        :func:`exprmap.tl.consensus`.
    basis
        The map; by default the one on which the clusters were found, or ``"tsne"``.
    outliers
        Ring the samples that :func:`exprmap.tl.outliers` flagged for this label, or those of
        the boolean column so named, such as ``"outlier_off_cluster"``.
    names
        Write the ringed samples' names beside them.
    title
        By default, the number of clusters and their p-value.
    size
        The area of a point.
    {axis}
    {ax}

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if groupby is None:
        only_consensus = keys_made_by(adata, "consensus") and not keys_made_by(adata, "dbscan")
        groupby = "consensus" if only_consensus else "dbscan"
    items = select(adata, axis=axis, groupby=groupby)
    groupby, axis = items.source, items.axis
    params = stored_params(adata, groupby)
    basis = basis or params.get("basis") or "tsne"
    label = label or _usual_label(items) or groupby
    points = _points(items, basis, label, outliers)
    outlines = get.density(adata, groupby, basis, axis=axis)
    named = isinstance(points["value"].dtype, pd.CategoricalDtype)
    colors = group_colors(adata, label, axis) if named else {}

    ax = map_axes(adata, basis, axis, ax, width=7.2, height=6.6)
    ax.margins(0.05)
    _shade(ax, outlines, points, colors)
    size = size or 1.1 * point_size(len(points))
    draw_points(ax, points, colors if named else None, label, size)
    ringed = points[points["ringed"]]
    suspects = ring(ax, ringed, size, "Suspect label")
    if title is None:
        n_groups = counted(points["group"].nunique(), "cluster")
        is_tested = params.get("tool") in ("dbscan", "consensus")
        found = verdict(adata.uns[groupby]) if is_tested else n_groups
        if why_stale(adata, groupby):
            still_true = not why_stale(adata, groupby, allow_subset=True)
            found = f"{n_groups}, found {'before a subset' if still_true else 'on an earlier map'}"
        title = f"{counted(len(points), items.noun)}: {found}"
    ax.set_title(plain(title, 100))
    _key(ax, points, suspects)
    _write_names(ax, points, outlines, colors, ringed if names else ringed[:0])
    return ax


def _usual_label(items: Items) -> str | None:
    for default in ("outlier", "enrichment"):
        label = stored_params(items.adata, items.key(default, None)).get("label")
        if label in items.frame:
            return label
    return None


def _outliers_of(items: Items, label: str) -> str | bool:
    """Name the current result of ``tl.outliers`` for a label, the default one before others."""
    adata, usual = items.adata, items.key("outlier", None)
    for key in sorted(keys_made_by(adata, "outliers"), key=lambda key: key != usual):
        params = adata.uns[key]["params"]
        is_ours = (params.get("label"), params["axis"]) == (label, items.axis)
        if is_ours and not why_stale(adata, key, allow_subset=True):
            return key
    return False


def _points(items: Items, basis: str, label: str, outliers: bool | str) -> pd.DataFrame:
    """Return the table of ``get.map`` for the clustered items, with ``group`` and ``ringed``."""
    adata = items.adata
    mapped = select(adata, axis=items.axis, basis=basis)
    coords = mapped.unmasked().coords(mapped.source)[items.rows]
    on_map = np.isfinite(coords).all(axis=1)
    items = items.keep(on_map)
    if outliers is True:
        outliers = _outliers_of(items, label)
    ringed = np.zeros(len(items), bool)
    if outliers:
        flags = items.column(str(outliers))
        if flags.dtype.kind != "b":
            raise ValueError(f"`outliers` must name a column of True and False, not '{outliers}'.")
        ringed = flags.to_numpy(dtype=bool, na_value=False)
    x, y = coords[on_map].T
    columns = {
        "value": annotation(items, label),
        "group": items.labels(items.source),
        "ringed": ringed,
    }
    return pd.DataFrame({"name": items.names, "x": x, "y": y, **columns})


def _shade(
    ax: Axes, outlines: pd.DataFrame, points: pd.DataFrame, colors: Mapping[str, str]
) -> None:
    """Shade each cluster in the colour of the label that most of it has, or else in grey."""
    tints = {}
    for group, values in points.groupby("group", observed=True)["value"]:
        shares = values.value_counts() / len(values)
        tints[group] = colors.get(shares.index[0], MUTED) if shares.max() > 0.6 else MUTED
    pieces = [piece for _, piece in outlines.groupby("piece")]
    styles = [(tints[piece["group"].iloc[0]], piece["level"].iloc[0] == 1) for piece in pieces]
    shading = PolyCollection(
        [piece[["x", "y"]].to_numpy() for piece in pieces],
        facecolors=[to_rgba(tint, _SHADE) for tint, _ in styles],
        edgecolors=[to_rgba(tint, 0.55 * outermost) for tint, outermost in styles],
        linewidths=0.6,
    )
    ax.add_collection(shading)


def _key(ax: Axes, points: pd.DataFrame, suspects: Line2D) -> None:
    dot: dict[str, Any] = {"xdata": [], "ydata": [], "marker": "o", "linestyle": ""}
    entries = {
        "Cluster": (
            points["group"].notna().any(),
            Patch(facecolor=to_rgba(MUTED, 0.17), edgecolor=to_rgba(MUTED, 0.55), linewidth=0.6),
        ),
        str(suspects.get_label()): (points["ringed"].any(), suspects),
        "No label": (points["value"].isna().any(), Line2D(color=MISSING, markersize=4, **dot)),
    }
    shown = {text: handle for text, (present, handle) in entries.items() if present}
    if shown:
        ax.legend(
            shown.values(),
            shown.keys(),
            loc="upper right",
            bbox_to_anchor=(1, 0),
            borderaxespad=0.2,
            ncols=len(shown),
            handlelength=1.2,
            handletextpad=0.4,
            columnspacing=1,
        )
        ax.set_xlabel(ax.get_xlabel(), loc="left")
        ax.set_ylabel(ax.get_ylabel(), loc="bottom")


def _write_names(
    ax: Axes,
    points: pd.DataFrame,
    outlines: pd.DataFrame,
    colors: Mapping[str, str],
    ringed: pd.DataFrame,
) -> None:
    parts = []
    for name, members in points.groupby("value", observed=True) if colors else ():
        in_clusters = [part for _, part in members.groupby("group", observed=True)]
        large = [part for part in in_clusters if len(part) >= max(3, _SHARE_NAMED * len(members))]
        parts += [(name, part) for part in large or [members]]
    parts = sorted(parts, key=lambda part: -len(part[1]))[:MAX_NAMES_ON_MAP]
    anchors = [central_point(part[["x", "y"]].to_numpy()) for _, part in parts]
    shores = outlines[outlines["level"] <= 2][::6]
    place_labels(
        ax,
        [name for name, _ in parts] + ringed["name"].tolist(),
        np.vstack([*anchors, ringed[["x", "y"]].to_numpy()]),
        avoid=np.vstack([points[["x", "y"]], shores[["x", "y"]]]),
        colors=[colors[name] for name, _ in parts] + [ACCENT] * len(ringed),
        size=float(np.interp(len(parts) + len(ringed), [3, 12, 45, 46], [14, 8, 8, 6])),
    )
    # The lines that tie names to their groups pass under the points.
    for tie in (text for text in ax.texts if not text.get_text()):
        tie.set_zorder(2)
