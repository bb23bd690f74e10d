"""A heat map with trees, annotation bars, gaps between groups, and legends.

It is one panel, whose units are inches from the top left corner of the matrix. Bars, the names of
groups and trees lie at negative places, above the matrix and to its left.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap.core.cluster.tree_lines import leaf_order, tree_lines
from exprmap.get.internal import palette
from exprmap.pl._chart import (
    INK,
    SMALL,
    Cells,
    Gradient,
    Groups,
    Layer,
    Lines,
    Panel,
    Scale,
    Text,
    short,
)
from exprmap.pl._common.parts import text_width, trimmed, value_range

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAR, _TREE, _GAP, _PAD = 0.12, 0.5, 0.035, 0.04
_MIN_FONT = 5.0
# The font size that a line of one inch has room for.
_FONT_PER_INCH = 72 / 1.15
_QUANTITY_COLORMAPS = ("Greens", "Purples", "Oranges", "Greys")


@dataclass(frozen=True)
class Side:
    """The rows or the columns of a heat map. Everything is in the order of the matrix."""

    names: Sequence[Any] | np.ndarray | pd.Index | None = None
    #: A scipy linkage. It is drawn, and its leaves give the order.
    tree: np.ndarray | None = None
    #: A bar for each column, the first outermost. Floats are quantities; all else are classes.
    annotations: pd.DataFrame | None = None
    #: The annotation at whose changes there is a gap. Without a tree, its groups are named.
    split_by: str | None = None
    label: str = ""
    label_if_unnamed: str = ""
    italic: bool = False


def annotated_heatmap(
    values: np.ndarray,
    rows: Side,
    columns: Side,
    scale: Gradient,
    *,
    colors: Mapping[str, Mapping[str, str]] | None = None,
    square: bool = False,
    title: str = "",
    note: str = "",
    ax: Axes | None = None,
) -> Panel:
    """Describe a heat map of ``values``, at its natural size or at that of ``ax``.

    ``colors`` maps an annotation to its groups' colours. Others get colours that are still free.
    """
    width, height = _matrix_size(*values.shape, square=square)
    left = _Margin(rows, len(values), height, is_top=False)
    top = _Margin(columns, values.shape[1], width, is_top=True)
    if ax is not None:
        inches = np.divide(ax.bbox.size, ax.figure.dpi)
        width, height = np.maximum(inches - (left.depth, top.depth), inches / 2)
        left = _Margin(rows, len(values), height, is_top=False)
        top = _Margin(columns, values.shape[1], width, is_top=True)
    scales: dict[Any, Any] = _bar_scales([top.bars, left.bars], colors or {})
    for margin in (left, top):
        if margin.group_font:
            scales[margin.side.split_by] = replace(scales[margin.side.split_by], legend=False)
    ordered = values[np.ix_(left.order, top.order)]
    layers: list[Layer] = [
        Cells(top.centers, left.centers, top.step, left.step, color=ordered, scale=scale),
        *top.layers(scales, top.bars.columns),
        *left.layers(scales, left.bars.columns.difference(top.bars.columns)),
    ]
    return Panel(
        layers,
        top.axis((-left.depth, width)),
        left.axis((height, -top.depth)),
        short(title, 120),
        size=(width + left.depth, height + top.depth),
        note=note,
        fitted=True,
    )


class _Margin:
    """Places the items of one side, and lays out their bars, group names and tree."""

    def __init__(self, side: Side, n: int, inches: float, *, is_top: bool) -> None:
        self.side, self.is_top, self.inches = side, is_top, inches
        self.order = np.arange(n) if side.tree is None else leaf_order(side.tree)
        self.bars = (
            pd.DataFrame(side.annotations, range(n))
            if side.annotations is None
            else side.annotations.iloc[self.order]
        )
        codes = pd.factorize(self.bars[side.split_by])[0] if side.split_by else np.zeros(n)
        breaks = np.flatnonzero(np.diff(codes)) + 1
        gap = min(_GAP, 0.08 * inches / max(len(breaks), 1))
        self.step = (inches - gap * len(breaks)) / n
        items = np.arange(n)
        self.centers = self.step * (items + 0.5) + gap * np.searchsorted(breaks, items, "right")
        self.starts = np.append(0, breaks)
        self.middles = (self.centers[self.starts] + self.centers[np.append(breaks, n) - 1]) / 2
        #: How far from the matrix the parts reach.
        self.depth = 0.0
        self.bar_places = {
            name: -self._reserve(_BAR) - _BAR / 2 for name in self.bars.columns[::-1]
        }
        self.outer: list[Layer] = [self._group_names()] if self.group_font else []
        if side.tree is not None:
            self.outer.append(self._tree(side.tree))

    @property
    def group_room(self) -> float:
        """The least distance between the names of two groups."""
        return np.diff(self.middles).min(initial=self.inches)

    @property
    def group_font(self) -> float:
        """The font size of the groups' names, or 0 if they cannot all be written."""
        if self.side.split_by is None or self.side.tree is not None:
            return 0
        size = min(8, _FONT_PER_INCH * self.group_room)
        is_scattered = self.bars[self.side.split_by].iloc[self.starts].duplicated().any()
        return 0 if size < _MIN_FONT or is_scattered else size

    def axis(self, limits: tuple[float, float]) -> Scale:
        """Name the items, if all of them fit."""
        side, size = self.side, min(SMALL, _FONT_PER_INCH * self.step)
        look: dict[str, Any] = {"line": False, "tick_marks": False, "opposite": not self.is_top}
        if side.names is None or size < _MIN_FONT:
            return Scale(side.label or side.label_if_unnamed, limits, (), **look)
        names = [short(name, 28) for name in np.asarray(side.names, object)[self.order]]
        angle = 90 if self.is_top and text_width(names, size) > 0.85 * self.step else 0
        look |= {"size": size, "angle": angle, "italic": side.italic}
        return Scale(side.label, limits, self.centers, names, **look)

    def layers(self, scales: Mapping[str, Any], titled: pd.Index) -> list[Layer]:
        """Describe the bars, the outermost first, and what lies outside them."""
        layers: list[Layer] = []
        for name, column in self.bars.items():
            middle, end, scale = np.array([self.bar_places[name]]), self.inches + _PAD, scales[name]
            if isinstance(scale, Groups):
                values = column.astype(str).where(column.notna()).to_numpy(object)
            else:
                values = column.to_numpy(float, na_value=np.nan)
            if self.is_top:
                bar = Cells(self.centers, middle, self.step, _BAR, color=values[None], scale=scale)
                title = Text(end, middle, [short(name, 28)], align="left")
            else:
                bar = Cells(
                    middle, self.centers, _BAR, self.step, color=values[:, None], scale=scale
                )
                title = Text(middle, end, [short(name, 28)], align="right", angle=90)
            layers += [bar, title] if name in titled else [bar]
        return layers + self.outer

    def _tree(self, tree: np.ndarray) -> Lines:
        lines, root = tree_lines(tree, self.centers), 1.02 * tree[:, 2].max() or 1
        lines[..., 1] = -self._reserve(_TREE) - _TREE * lines[..., 1] / root
        width = float(np.clip(18 * self.step, 0.3, 0.7))
        return Lines(lines if self.is_top else lines[..., ::-1], color=INK, linewidth=width)

    def _reserve(self, thickness: float) -> float:
        """Take a strip outside the parts so far, and return its distance from the matrix."""
        start = self.depth + (0.015 if self.depth else _PAD)
        self.depth = start + thickness
        return start

    def _group_names(self) -> Text:
        groups, size = self.bars[self.side.split_by].iloc[self.starts], self.group_font
        names = ["(none)" if pd.isna(group) else short(group) for group in groups]
        length = text_width(names, size)
        if self.is_top and length <= self.group_room:
            return Text(self.middles, -self._reserve(0.16) - 0.09, names, size)
        start = -self._reserve(length + _PAD) - _PAD
        if self.is_top:
            return Text(self.middles, start, names, size, align="left", angle=90)
        return Text(start, self.middles, names, size, align="right")


def _matrix_size(n_rows: int, n_columns: int, *, square: bool) -> tuple[float, float]:
    """Make room in the cells for their names, up to what a page holds."""
    width = float(np.clip(max(0.11 * n_columns, min(0.28 * n_columns, 3.2)), 1.2, 5.6))
    if square:
        return max(width, 2.2), max(width, 2.2)
    can_be_named = n_rows <= 110
    return width, float(np.clip(0.115 * n_rows, min(0.25 * n_rows, 2.2), 9 if can_be_named else 6))


def _bar_scales(
    tables: Sequence[pd.DataFrame], chosen: Mapping[str, Mapping[str, str]]
) -> dict[str, Groups | Gradient]:
    """Assign each annotation a gradient, or a colour for each of its groups."""
    columns: dict[Any, pd.Series] = {}
    for table in tables:
        for name, column in table.items():
            columns[name] = pd.concat([columns[name], column]) if name in columns else column
    taken = {color for name in columns for color in chosen.get(name, {}).values()}
    scales: dict[str, Groups | Gradient] = {}
    colormaps = cycle(_QUANTITY_COLORMAPS)
    for name, column in columns.items():
        if column.dtype.kind == "f":
            limits = value_range(column.to_numpy(float, na_value=np.nan))
            scales[name] = Gradient(limits, name, trimmed(next(colormaps)))
            continue
        groups = pd.Categorical(column).remove_unused_categories().categories.map(str)
        if name in chosen:
            colors = {group: chosen[name][group] for group in groups}
        else:
            wanted = palette(len(taken) + len(groups))
            free = [color for color in wanted if color not in taken] or wanted
            colors = dict(zip(groups, cycle(free)))
            taken.update(colors.values())
        scales[name] = Groups(colors, name)
    return scales
