"""The parts from which every picture of a map is made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, select, stored_params
from exprmap._lookup.symbols import match_genes
from exprmap._utils.messages import listed
from exprmap.pl._chart import (
    MUTED,
    SHAPES,
    SMALL,
    Gradient,
    Groups,
    Layer,
    Names,
    Panel,
    Points,
    Scale,
    short,
)
from exprmap.pl._common.parts import darkened, legend_key
from exprmap.pl._common.words import column_title

if TYPE_CHECKING:
    from anndata import AnnData

MAX_NAMES_ON_MAP = 150
_AXIS_NAMES = {"pca_map": "PC", "mds_map": "MDS", "pca": "PC", "umap": "UMAP"}


def map_panel(
    adata: AnnData, basis: str, axis: Axis, layers: Sequence[Layer], title: str, **look: Any
) -> Panel:
    """Frame a map: equal scales, no ticks, and the caveat on label-chosen genes."""
    source = select(adata, axis=axis, basis=basis).source
    params = stored_params(adata, source)
    name = _AXIS_NAMES.get(params.get("tool", source).lower(), short(source, 48))
    name = "t-SNE" if "perplexity" in params else name
    shares = adata.uns[source].get("variance_ratio", ()) if params else ()
    notes = [f" ({share:.0%})" for share in shares] or ["", ""]
    x, y = (Scale(f"{name} {k + 1}{notes[k]}", ticks=(), margin=0.06) for k in (0, 1))
    look = {"size": (6.2, 5.0), "note": get.map_caveat(adata, basis, axis=axis)} | look
    return Panel(layers, x, y, short(title, 100), equal=True, items=axis, **look)


def point_size(n_points: int) -> float:
    """Return a marker area that suits this many points."""
    return float(np.clip(260 / np.sqrt(n_points), 1, 36))


def dots(
    points: pd.DataFrame, scale: Groups | Gradient | None, size: float | None = None, **look: Any
) -> Points:
    """Draw a table of ``get.map``, in the colours of its ``value`` and with any ``shape``."""
    look = {"edge": "white" if len(points) < 2000 else "none", "linewidth": 0.25} | look
    if scale is not None:
        points = points.iloc[np.argsort(points["value"].notna().to_numpy(), kind="stable")]
        look |= {"color": points["value"], "scale": scale}
    areas: Any = size or point_size(len(points))
    if "shape" in points:
        # A point of no class is a small circle.
        codes = points["shape"].cat.codes.to_numpy()
        look["shape"] = np.array([*SHAPES, "o"])[codes]
        areas = np.where(codes < 0, areas / 4, areas)
    return Points(points["x"], points["y"], areas, names=points.get("name"), **look)


def shape_keys(adata: AnnData, points: pd.DataFrame, shape: str | None) -> list[Layer]:
    """List the classes of the points' ``shape`` in the legend, under a heading."""
    if shape is None:
        return []
    classes = points["shape"].cat.categories
    if len(classes) > len(SHAPES):
        raise ValueError(
            f"'{shape}' has {len(classes)} classes, and `shape` can show {len(SHAPES)}."
        )
    entries = [
        legend_key(short(name), MUTED, each) for name, each in zip(classes, SHAPES, strict=False)
    ]
    return [legend_key(f"{short(column_title(adata, shape))}:", shape="none"), *entries]


def group_names(parts: Sequence[tuple[Any, pd.DataFrame]], scale: Groups) -> Names:
    """Name the largest of these sets of points, each in its group's colour."""
    parts = sorted(parts, key=lambda part: -len(part[1]))[:MAX_NAMES_ON_MAP]
    groups = [group for group, _ in parts]
    central = [_central_member(members) for _, members in parts]
    x, y, names = ([member.get(column) for member in central] for column in ("x", "y", "name"))
    size, color = SMALL if len(parts) <= 40 else 5.5, darkened(scale.rgba(groups))
    return Names(x, y, groups, size, color=color, names=None if None in names else names)


def _central_member(members: pd.DataFrame) -> pd.Series:
    """Return the member nearest the median, which lies on a group even if that is in two parts."""
    points = members[["x", "y"]].to_numpy()
    return members.iloc[np.square(points - np.median(points, axis=0)).sum(axis=1).argmin()]


def item_names(
    adata: AnnData, axis: Axis, points: pd.DataFrame, names: bool | Sequence[str]
) -> Names:
    """Name all points, none, or those listed. Genes may be listed by symbol, and are named so."""
    if isinstance(names, bool):
        shown = points if names else points[:0]
    else:
        asked = np.atleast_1d(names).tolist()
        meant = [pd.Index([name]) for name in asked]
        if axis == "var":
            meant = [adata.var_names[rows] for rows in match_genes(adata, asked)]
        drawn = set(points["name"])
        if absent := [
            name for name, ids in zip(asked, meant, strict=True) if drawn.isdisjoint(ids)
        ]:
            raise ValueError(f"These `names` are not on the map: {listed(absent)}.")
        shown = points[points["name"].isin([name for ids in meant for name in ids])]
    crowded = names is True and len(shown) > MAX_NAMES_ON_MAP
    texts = shown.get("symbol", shown["name"])
    return Names(shown["x"], shown["y"], texts, if_room=crowded, names=shown["name"])
