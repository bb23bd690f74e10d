"""What several plots use: the decorator, colour scales, layers, the parts of a map, and words."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, overload

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, select, stored_params
from exprmap._axis.items import GeneChoice
from exprmap._lookup.annotations import gene_named
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.messages import counted
from exprmap.get.internal import asked_for, caveat_on, palette, with_help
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
# A reader's words for the columns and maps that tools name by their keys.
_TITLES = {
    "consensus": "Cluster",
    "consensus_confidence": "Confidence in the cluster",
    "dbscan": "Density cluster",
    "hierarchical": "Tree cluster",
    "hierarchical_map": "Tree cluster on the map",
    "kmeans": "K-means cluster",
    "leiden": "Leiden cluster",
    "louvain": "Louvain cluster",
    "minigroup": "Mini-group",
    "som": "SOM node",
    "som_metacluster": "Metacluster",
    "size_factor": "Size factor",
    "qc_sex": "Sex, by expression",
    "qc_flag": "Flagged for quality",
}
_MAPS = {
    "tsne": "t-SNE",
    "ssp": "t-SNE-SSP",
    "sgi": "t-SNE-SGI",
    "pca_map": "PCA",
    "pca": "PCA",
    "mds_map": "MDS",
    "neighbor_map": "Neighbour map",
    "umap": "UMAP",
}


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


def distinct_colors(names: Collection[Any]) -> dict[Any, str]:
    """Give each name a colour of the palette."""
    return dict(zip(names, palette(len(names)), strict=True))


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
    return tuple(map(tuple, Gradient((0, 1), cmap=cmap).rgba(np.linspace(0.1, 0.95, 18))))


def ink_on(scale: Gradient, values: Any, ink: Any = INK) -> np.ndarray:
    """Choose the colour of text on each value's shade: white where that is dark."""
    return np.where(scale.rgba(values) @ _LUMINANCE < 0.5, "white", ink)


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
    area = (np.sqrt(size) + 5) ** 2
    return Points(
        points["x"],
        points["y"],
        area,
        color="none",
        edge=color,
        linewidth=1,
        label=label,
        names=points.get("name"),
    )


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


def group_names(parts: Iterable[tuple[Any, pd.DataFrame]], scale: Groups) -> Names:
    """Name the largest of these sets of points, each in its group's colour."""
    parts = sorted(parts, key=lambda part: -len(part[1]))[:MAX_NAMES_ON_MAP]
    groups = [group for group, _ in parts]
    central = [_central_member(members) for _, members in parts]
    x, y, names = ([member.get(column) for member in central] for column in ("x", "y", "name"))
    # Pale colours are darkened, so that text in them can be read.
    colors = scale.rgba(groups)
    colors[:, :3] *= np.minimum(1, 0.36 / np.maximum(colors @ _LUMINANCE, 0.01))[:, None]
    size = SMALL if len(parts) <= 40 else 5.5
    return Names(x, y, groups, size, color=colors, names=None if None in names else names)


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
        shown = points[pd.notna(asked_for(adata, axis, points["name"], names))]
    crowded = names is True and len(shown) > MAX_NAMES_ON_MAP
    texts = shown.get("symbol", shown["name"])
    return Names(shown["x"], shown["y"], texts, if_room=crowded, names=shown["name"])


def column_title(adata: AnnData, name: str) -> str:
    """Head a legend or an axis for a column. A name that the user chose stays as it is."""
    params = stored_params(adata, name)
    if params.get("tool") == "markers" and params["groupby"] != name:
        return f"Markers by {column_title(adata, params['groupby'])}"
    usual = name.removeprefix("gene_")
    is_result = any(key in adata.uns for key in (name, name.rpartition("_")[0], "normalize"))
    return _TITLES.get(usual, name) if is_result else name


def groups_phrase(adata: AnnData, name: str) -> str:
    """Name a grouping within a sentence: ``the density clusters`` or ``the groups of 'arm'``."""
    title = column_title(adata, name)
    if title == name:
        return f"the groups of '{name}'"
    proper = title.startswith(("K-", "SOM", "Leiden", "Louvain"))
    head, on, place = (title if proper else title.lower()).partition(" on ")
    return f"the {head}s{on}{place}"


def column_titles(adata: AnnData, names: Iterable[str]) -> dict[str, str]:
    """Head several columns. If two would have one title, all keep their names."""
    titles = {name: column_title(adata, name) for name in names}
    return titles if len(set(titles.values())) == len(titles) else {name: name for name in titles}


def map_title(adata: AnnData, basis: str) -> str:
    """Name a map by its method, unless the user named it."""
    usual = basis.removeprefix("gene_")
    tool = stored_params(adata, basis).get("tool", usual)
    return _MAPS.get(usual, basis) if tool == usual else basis


def color_title(adata: AnnData, color: str, axis: Axis) -> str:
    """Head the legend for a ``color``, which may be a gene."""
    gene = gene_named(select(adata, axis=axis), color)
    return column_title(adata, color) if gene is None else f"{gene_labels(adata)[gene]} expression"


def choice_note(params: Mapping[str, Any], consequence: str) -> str:
    """Word the footnote of a result whose data has seen a label. Any other gets none."""
    return caveat_on(GeneChoice.recorded_in(params), consequence)


def verdict(entry: Mapping[str, Any]) -> str:
    """Sum up a result of ``tl.dbscan`` or ``tl.consensus`` in a few words."""
    if not entry["n_clusters"]:
        return "no clusters"
    clusters, p_value = counted(entry["n_clusters"], "cluster"), entry["p_value"]
    if np.isnan(p_value):
        return f"{clusters}, not tested against noise"
    doubt = ", which may be chance" if entry["p_value_note"] else ""
    return f"{clusters}{doubt} (p = {p_value:.2g} against noise)"


def minus_log10(p_values: Any) -> Any:
    """Turn p-values into strengths; those that underflow to 0 get the largest possible."""
    return -np.log10(np.maximum(p_values, np.finfo(float).tiny))


def part_shown(n_shown: int, n: int, which: str) -> str:
    """Word the end of a title, such as `` (the 30 largest of 95)``, if some are left out."""
    return f" (the {n_shown:,} {which} of {n:,})" if n_shown < n else ""


def p_labels(p_values: Iterable[float]) -> list[str]:
    """Write the adjusted p-values that stand beside bars."""
    return ["not tested" if np.isnan(p) else f"adj. p = {p:.2g}" for p in p_values]


def untested_note(notes: Iterable[str]) -> str:
    """Word the footnote that gives the first reason why a test was not made."""
    return next((f"Not tested: {note[0].lower()}{note[1:]}" for note in notes if note), "")
