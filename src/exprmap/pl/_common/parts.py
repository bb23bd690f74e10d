"""Layers, axes and colour scales that several plots use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import matplotlib as mpl
import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis
from exprmap.pl._chart import (
    ACCENT,
    INK,
    MISSING,
    Gradient,
    Groups,
    Layer,
    Lines,
    Points,
    Scale,
    short,
)
from exprmap.pl._common.words import color_title

if TYPE_CHECKING:
    from anndata import AnnData

_LUMINANCE = (0.3, 0.59, 0.11, 0)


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
