"""What several plots use: the decorator, layers, axes, colour scales, and the parts of a map."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, overload

import matplotlib as mpl
import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, select, stored_params
from exprmap._lookup.symbols import match_genes
from exprmap._utils.messages import listed
from exprmap.get.internal import with_help
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MISSING,
    MUTED,
    SHAPES,
    SMALL,
    Gradient,
    Grid,
    Groups,
    Layer,
    Lines,
    Names,
    Panel,
    Points,
    Scale,
    short,
)
from exprmap.pl._common.words import color_title, column_title

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

_RETURNS = {
    "Axes": "matplotlib.axes.Axes\n    The axes drawn on.",
    "Figure": "matplotlib.figure.Figure\n    The figure with all panels.",
}
_LUMINANCE = (0.3, 0.59, 0.11, 0)
MAX_NAMES_ON_MAP = 150
_AXIS_NAMES = {"pca_map": "PC", "mds_map": "MDS", "pca": "PC", "umap": "UMAP"}


@overload
def plot(describe: Callable[Arguments, Panel]) -> Callable[Arguments, Axes]: ...
@overload
def plot(describe: Callable[Arguments, Grid]) -> Callable[Arguments, Figure]: ...
def plot(describe: Callable[..., Any]) -> Callable[..., Any]:
    """Draw the description with matplotlib, on the argument ``ax`` if there is one.

    R calls ``describe`` itself, as the result's ``__wrapped__``.
    """

    @wraps(describe)
    def draw(*args: Any, **kwargs: Any) -> Any:
        from exprmap.pl._render import figure

        return figure.draw(describe(*args, **kwargs), kwargs.get("ax"))

    signature = inspect.signature(describe)
    drawn = "Figure" if signature.return_annotation in (Grid, "Grid") else "Axes"
    draw.__signature__ = signature.replace(return_annotation=drawn)  # type: ignore[attr-defined]
    draw.__annotations__ = describe.__annotations__ | {"return": drawn}
    return with_help(draw, _RETURNS[drawn])


def group_colors(adata: AnnData, groupby: str, axis: Axis | None = None) -> dict[str, str]:
    """Map each group to its colour."""
    table = get.colors(adata, groupby, axis=axis)
    return dict(zip(table["group"], table["color"], strict=True))


def color_scale(
    adata: AnnData, color: str, axis: Axis, values: pd.Series, *, legend: bool = True
) -> Groups | Gradient:
    """Choose the colours for an annotation's values. ``legend`` applies to groups only."""
    title = color_title(adata, color, axis)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return Gradient(value_range(values), title)
    known = group_colors(adata, color, axis)
    colors = {group: known[group] for group in values.cat.remove_unused_categories().cat.categories}
    if values.isna().any():
        colors.setdefault("(none)", MISSING)
    return Groups(colors, title, legend)


def value_range(values: Any) -> tuple[float, float]:
    """Return the lowest and the highest of the values that are known."""
    values = np.asarray(values, float)
    known = values[np.isfinite(values)]
    return (float(known.min()), float(known.max())) if known.size else (0, 1)


def trimmed(cmap: str) -> tuple[tuple[float, ...], ...]:
    """Return a colour map without its palest end, which would look like a blank."""
    return tuple(map(tuple, mpl.colormaps[cmap](np.linspace(0.1, 0.95, 18))))


def ink_on(scale: Gradient, values: Any, ink: Any = INK) -> np.ndarray:
    """Choose the colour of text on each value's shade: white where that is dark."""
    return np.where(scale.rgba(values) @ _LUMINANCE < 0.5, "white", ink)


def darkened(colors: np.ndarray) -> np.ndarray:
    """Darken pale colours, so that text in them can be read."""
    factors = np.minimum(1, 0.36 / np.maximum(colors @ _LUMINANCE, 0.01))
    return np.column_stack([colors[:, :3] * factors[:, None], colors[:, 3]])


def legend_key(label: str, color: str = INK, shape: str = "o", **look: Any) -> Points:
    """Make a layer that is only an entry in the legend."""
    return Points((), (), shape=shape, color=color, label=label, **look)


def curve(x: Any, y: Any, color: str, *, dots: float = 0, **look: Any) -> list[Layer]:
    """Join points by a line, and mark them with dots of this area."""
    line = Lines([np.column_stack([x, y]).astype(float)], color=color, **look)
    return [line, Points(x, y, dots, color=color)] if dots else [line]


def steps(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of a curve that keeps each value until the next."""
    return np.repeat(np.asarray(x), 2)[1:], np.repeat(np.asarray(y), 2)[:-1]


def segments(x: Any, y: Any, x_end: Any, y_end: Any) -> np.ndarray:
    """Return the paths of straight lines."""
    return np.column_stack(np.broadcast_arrays(x, y, x_end, y_end)).reshape(-1, 2, 2)


def boxes(left: Any, bottom: Any, right: Any, top: Any) -> np.ndarray:
    """Return the paths of rectangles."""
    corners = np.broadcast_arrays(left, bottom, right, bottom, right, top, left, top)
    return np.column_stack(corners).reshape(-1, 4, 2)


def band(x: Any, low: Any, high: Any) -> np.ndarray:
    """Return the path of the area between two curves."""
    return np.vstack([np.column_stack([x, low]), np.column_stack([x, high])[::-1]])


def rings(points: pd.DataFrame, size: float, label: str = "", color: str = ACCENT) -> Points:
    """Circle the points of a table with ``x`` and ``y``, which have the area ``size``."""
    look: dict[str, Any] = {"color": "none", "edge": color, "linewidth": 1, "label": label}
    area = (np.sqrt(size) + 5) ** 2
    return Points(points["x"], points["y"], area, names=points.get("name"), **look)


def row_axis(names: Iterable[Any], maximum: int = 32, **look: Any) -> Scale:
    """Make a y axis with a named row at 0, 1, ..., from the top."""
    labels = [short(name, maximum) for name in names]
    axis = Scale("", (len(labels) - 0.4, -0.6), np.arange(len(labels)), labels, tick_marks=False)
    return replace(axis, **look)


def text_width(texts: Sequence[str], size: float) -> float:
    """Estimate the width of the longest text, in inches."""
    return 0.6 * size * max(map(len, texts), default=0) / 72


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
