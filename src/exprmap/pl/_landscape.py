"""The landscape: a map with shaded clusters, names and ringed outliers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, Items, select, stored_params
from exprmap._lookup.annotations import annotation
from exprmap._provenance import keys_made_by, why_stale
from exprmap._utils.messages import counted
from exprmap.pl._chart import (
    ACCENT,
    MISSING,
    MUTED,
    Areas,
    Gradient,
    Groups,
    Names,
    Panel,
)
from exprmap.pl._common.maps import (
    dots,
    group_names,
    map_panel,
    point_size,
    shape_keys,
)
from exprmap.pl._common.parts import (
    color_scale,
    legend_key,
    rings,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    verdict,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

# A label is named again in each cluster that holds this share of it.
_SHARE_NAMED = 0.25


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
    shape: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw a map with its clusters shaded, its labels named and its outliers ringed.

    Clusters found in a subset are drawn with that subset alone.

    Parameters
    ----------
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
    shape
        A column with up to ten classes, each of which gets its own marker.

    See Also
    --------
    exprmap.tl.dbscan : Find the clusters on a map.
    exprmap.tl.outliers : Find mislabelled and swapped samples.
    exprmap.pl.map : Draw a map.
    exprmap.get.density : The numbers behind this plot.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.tsne(adata, n_restarts=1)
    >>> em.tl.dbscan(adata, n_null=0)
    >>> ax = em.pl.landscape(adata, "tissue")
    """
    if groupby is None:
        only_consensus = keys_made_by(adata, "consensus") and not keys_made_by(adata, "dbscan")
        groupby = "consensus" if only_consensus else "dbscan"
    items = select(adata, axis=axis, groupby=groupby)
    groupby, axis = items.source, items.axis
    params = stored_params(adata, groupby)
    basis = basis or params.get("basis") or "tsne"
    label = label or _usual_label(items) or groupby
    points = _points(items, basis, label, outliers, shape)
    outlines = get.density(adata, groupby, basis, axis=axis)
    scale = color_scale(adata, label, axis, points["value"], legend=False)
    size, ringed = size or 1.1 * point_size(len(points)), points[points["ringed"]]
    layers = [_shading(outlines, points, scale), dots(points, scale, size)]
    if len(outlines):
        layers.append(Areas([], color=MUTED, alpha=0.17, edge=f"{MUTED}8c", label="Cluster"))
    if len(ringed):
        layers.append(rings(ringed, size, f"Suspect label ({len(ringed):,})"))
    if points["value"].isna().any():
        layers.append(legend_key("No label", MISSING))
    layers += shape_keys(adata, points, shape)
    layers.append(_names(points, scale, ringed if names else ringed[:0], outlines))
    title = _title(items, points) if title is None else title
    return map_panel(adata, basis, axis, layers, title, size=(7.2, 6.6), legend_at="below")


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


def _points(
    items: Items, basis: str, label: str, outliers: bool | str, shape: str | None
) -> pd.DataFrame:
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
    if shape is not None:
        columns["shape"] = items.labels(shape)
    return pd.DataFrame({"name": items.names, "x": x, "y": y, **columns})


def _title(items: Items, points: pd.DataFrame) -> str:
    adata, groupby = items.adata, items.source
    found = counted(points["group"].nunique(), "cluster")
    if why_stale(adata, groupby):
        still_true = not why_stale(adata, groupby, allow_subset=True)
        found += f", found {'before a subset' if still_true else 'on an earlier map'}"
    elif stored_params(adata, groupby).get("tool") in ("dbscan", "consensus"):
        found = verdict(adata.uns[groupby])
    return f"{counted(len(points), items.noun)}: {found}"


def _shading(outlines: pd.DataFrame, points: pd.DataFrame, scale: Groups | Gradient) -> Areas:
    """Shade each cluster in the colour of the label that most of it has, or else in grey."""
    colors, tints = scale.colors if isinstance(scale, Groups) else {}, {}
    for group, values in points.groupby("group", observed=True)["value"]:
        shares = values.value_counts() / len(values)
        tints[group] = colors.get(shares.index[0], MUTED) if shares.max() > 0.6 else MUTED
    pieces = outlines.drop_duplicates("piece")
    fills = [tints[group] for group in pieces["group"]]
    # Only the outermost contour has a line, which is half transparent.
    edges = [
        f"{fill}8c" if level == 1 else "none"
        for fill, level in zip(fills, pieces["level"], strict=True)
    ]
    paths = [piece[["x", "y"]].to_numpy() for _, piece in outlines.groupby("piece")]
    return Areas(paths, color=fills, alpha=0.1, edge=edges, linewidth=0.6)


def _names(
    points: pd.DataFrame, scale: Groups | Gradient, ringed: pd.DataFrame, outlines: pd.DataFrame
) -> Names:
    """Name the labels and then the ringed samples, in a font that suits their number."""
    groups = scale if isinstance(scale, Groups) else Groups({})
    parts = []
    for name, members in points.groupby("value", observed=True) if groups.colors else ():
        in_clusters = [part for _, part in members.groupby("group", observed=True)]
        large = [part for part in in_clusters if len(part) >= max(3, _SHARE_NAMED * len(members))]
        parts += [(name, part) for part in large or [members]]
    labels = group_names(parts, groups)
    texts = [*labels.text, *ringed["name"]]
    return Names(
        np.append(labels.x, ringed["x"]),
        np.append(labels.y, ringed["y"]),
        texts,
        float(np.interp(len(texts), [3, 12, 45, 46], [14, 8, 8, 6])),
        color=[*labels.color, *[ACCENT] * len(ringed)],
        names=[*labels.names, *ringed["name"]],
        avoid=outlines.loc[outlines["level"] <= 2, ["x", "y"]].to_numpy()[::6],
    )
