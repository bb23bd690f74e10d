"""Draws the layers of a panel with matplotlib, and moves names apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import Collection, LineCollection, PolyCollection
from matplotlib.patheffects import withStroke

from exprmap._utils.messages import inform
from exprmap.pl._chart import (
    MUTED,
    Areas,
    Bars,
    Cells,
    Gradient,
    Layer,
    Lines,
    Names,
    Points,
    Rule,
    Text,
    short,
)

# Beyond these, a figure's marks are saved as an image, which keeps a PDF small.
_MAX_VECTOR_MARKS = 20_000
_MAX_VECTOR_CELLS = 5000
_GAPS = (0, 4, 9, 16, 25, 38, 55)  # in points, from the anchor to the nearest side of a name
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False) + np.pi / 2
_MAX_OBSTACLES = 2000


def escaped(text: object) -> str:
    """Keep text from being read as mathtext, and give a logarithm a real minus sign."""
    return str(text).replace("$", r"\$").replace("-log₁₀", "\N{MINUS SIGN}log₁₀")


def fills(layer: Layer, n: int) -> np.ndarray:
    """Return the colours of ``n`` marks, with their alpha."""
    colors = np.array(np.broadcast_to(layer.rgba(), (n, 4)))
    colors[:, 3] *= np.asarray(layer.alpha)
    return colors


def draw_layer(ax: Axes, layer: Layer, zorder: float, n_panels: int) -> None:
    """Draw a layer in one of a figure's ``n_panels``."""
    n_marks = len(layer.x) if isinstance(layer, Points) else 0
    if isinstance(layer, Lines | Areas):
        n_marks = sum(map(len, layer.paths)) // 4
    _DRAW[type(layer)](layer, ax, zorder=zorder, rasterized=n_marks * n_panels > _MAX_VECTOR_MARKS)


def _points(layer: Points, ax: Axes, **common: Any) -> None:
    n = len(layer.x)
    x, y, size = (
        np.broadcast_to(np.asarray(each, float), n) for each in (layer.x, layer.y, layer.size)
    )
    inside, outline = fills(layer, n), np.broadcast_to(layer.edge_rgba(), (n, 4))
    shapes = np.broadcast_to(layer.shape, n)
    common["linewidths"] = layer.linewidth if outline.any() else 0
    for shape in np.unique(shapes):
        rows = shapes == shape
        dots = ax.scatter(x[rows], y[rows], _fewest(size[rows]), marker=str(shape), **common)
        dots.set(facecolor=_fewest(inside[rows]), edgecolor=_fewest(outline[rows]))
        _keep_values(dots, layer, rows)


def _fewest(looks: np.ndarray) -> np.ndarray:
    # Marks that are all alike draw far faster, and make a smaller PDF, given one size or colour.
    return looks[:1] if (looks == looks[:1]).all() else looks


def _keep_values(marks: Collection, layer: Layer, rows: Any = slice(None)) -> None:
    """Tie marks to their numbers, so that users can call ``set_cmap`` or ``set_clim``."""
    if isinstance(layer.scale, Gradient):
        scale, values = layer.scale.mappable(), np.asarray(layer.color, float)[rows]
        marks.set(array=values, cmap=scale.cmap, norm=scale.norm)


def _bars(layer: Bars, ax: Axes, **common: Any) -> None:
    n = len(layer.places)
    if n:
        common |= {"color": fills(layer, n), "edgecolor": layer.edge_rgba(), "lw": layer.linewidth}
        bar = ax.barh if layer.horizontal else ax.bar
        bar(layer.places, layer.lengths, layer.width, layer.start, **common)


def _lines(layer: Lines, ax: Axes, **common: Any) -> None:
    colors = fills(layer, len(layer.paths))
    common |= {"linewidth": layer.linewidth, "linestyle": layer.dash}
    if len(layer.paths) == 1:
        ax.plot(*layer.paths[0].T, color=colors[0], **common)
    elif len(layer.paths):
        ax.add_collection(LineCollection(layer.paths, colors=colors, capstyle="round", **common))


def _rule(layer: Rule, ax: Axes, **common: Any) -> None:
    common |= {"color": layer.color, "linewidth": layer.linewidth, "linestyle": layer.dash}
    if layer.x is not None:
        ax.axvline(layer.x, **common)
    elif np.ndim(layer.y) == 0:
        ax.axhline(layer.y, **common)
    else:
        ax.hlines(layer.y, 0, 1, transform=ax.get_yaxis_transform(), **common)


def _areas(layer: Areas, ax: Axes, **common: Any) -> None:
    n = len(layer.paths)
    common |= {
        "facecolors": fills(layer, n),
        "edgecolors": layer.edge_rgba(),
        "joinstyle": "round",
    }
    areas = PolyCollection(layer.paths, linewidths=layer.linewidth, **common)
    _keep_values(areas, layer)
    ax.add_collection(areas)


def _cells(layer: Cells, ax: Axes, **common: Any) -> None:
    colors, borders = (255 * layer.rgba()).round().astype(np.uint8), []
    for side, centers, step in ((1, layer.x, layer.width), (0, layer.y, layer.height)):
        # A gap between two blocks is a transparent cell.
        gaps = np.flatnonzero(np.diff(centers) > 1.001 * step) + 1
        starts = np.insert(centers - step / 2, gaps, centers[gaps - 1] + step / 2)
        borders.append(np.append(starts, centers[-1] + step / 2))
        colors = np.insert(colors, gaps, 0, axis=side)
    is_large = colors[..., 0].size > _MAX_VECTOR_CELLS
    if is_large and layer.edge == "none":
        ax.pcolorfast(*borders, colors, **common)
    else:
        common |= {"edgecolors": layer.edge, "linewidth": layer.linewidth, "rasterized": is_large}
        ax.pcolormesh(*borders, colors / 255, **common)


def _text(layer: Text, ax: Axes, **common: Any) -> None:
    n = len(layer.text)
    common |= {
        "size": layer.size,
        "ha": layer.align,
        "va": "center_baseline",
        "rotation": layer.angle,
        "rotation_mode": "anchor",
        "weight": "bold" if layer.bold else "normal",
    }
    if layer.edge != "none":
        common["path_effects"] = [withStroke(linewidth=1.5, foreground=layer.edge)]
    places = (np.broadcast_to(np.asarray(each, float), n) for each in (layer.x, layer.y))
    for x, y, text, color in zip(*places, layer.text, fills(layer, n), strict=True):
        # Measuring each count of a heat map would take longer than drawing it.
        ax.text(
            x, y, escaped(text), color=tuple(color), in_layout=layer.align != "center", **common
        )


_DRAW: dict[type, Callable[..., None]] = {
    Points: _points,
    Bars: _bars,
    Lines: _lines,
    Rule: _rule,
    Areas: _areas,
    Cells: _cells,
    Text: _text,
}


def draw_names(ax: Axes, names: Names, avoid: np.ndarray) -> None:
    """Write each name near its anchor, earlier ones first, and clear of the places to ``avoid``.

    A name that had to move far is tied to its anchor by a line.
    """
    ax.autoscale_view()
    ax.apply_aspect()
    figure, size, if_room = ax.figure, names.size, names.if_room
    anchors = np.column_stack([names.x, names.y])
    avoid = avoid if names.avoid is None else np.vstack([avoid, names.avoid])
    per_pixel = 72 / figure.dpi
    frame = ax.bbox.get_points() * per_pixel
    marks = ax.transData.transform(avoid[:: 1 + len(avoid) // _MAX_OBSTACLES]) * per_pixel
    # A name is tried at each gap, in each direction.
    gaps = np.repeat(_GAPS[:2] if if_room else _GAPS, len(_ANGLES))
    directions = np.resize(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(gaps), 2))
    sides = directions / np.abs(directions).max(axis=1)[:, None]
    shifts = directions * (gaps[:, None] + 1)
    places = ax.transData.transform(anchors) * per_pixel
    # One text measures all names, as most of a crowd never get one of their own.
    ruler = mpl.text.Text(fontsize=size, figure=figure)
    taken = np.empty((0, 4))

    for text, anchor, place, color in zip(
        names.text, anchors, places, fills(names, len(anchors)), strict=True
    ):
        ruler.set_text(escaped(short(text)))
        half = np.array(ruler.get_window_extent().size) * per_pixel / 2 + 1
        offsets, reach = sides * half + shifts, 2 * half + gaps[-1] + 3
        centers = place + offsets
        near = taken[(np.abs(taken[:, :2] - place) < reach + taken[:, 2:]).all(axis=1)]
        depths = (half + near[:, 2:] - np.abs(centers[:, None] - near[:, :2])).clip(0)
        overlap = depths.prod(axis=2).sum(axis=1)
        if if_room and overlap.all():
            continue
        points = marks[(np.abs(marks - place) < reach).all(axis=1)]
        hidden = (np.abs(centers[:, None] - points) < half + 2).all(axis=2).sum(axis=1)
        outside = (frame[0] - centers + half).clip(0) + (centers + half - frame[1]).clip(0)
        cost = gaps + 5 * hidden + 5 * overlap + 30 * outside.sum(axis=1)
        best = np.where(if_room & (overlap > 0), np.inf, cost).argmin()
        ax.annotate(
            ruler.get_text(),
            anchor,
            xytext=offsets[best],
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=size,
            color=color,
            path_effects=[withStroke(linewidth=2, foreground="white")],
            zorder=6,
            in_layout=False,
        )
        taken = np.vstack([taken, [*centers[best], *half]])
        if gaps[best] > _GAPS[2]:
            side = offsets[best] - sides[best] * half
            line = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
            ax.annotate(
                "",
                anchor,
                side,
                textcoords="offset points",
                arrowprops=line,
                in_layout=False,
                zorder=0.9,
            )
    # Only items can be listed, not the genes that a plot has chosen to name.
    if len(taken) < len(anchors) and names.names is not None:
        inform(
            f"{len(taken):,} of {len(anchors):,} names have room. List those you need in `names`."
        )
