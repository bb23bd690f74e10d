"""Names placed on a map so that they hide neither each other nor many points."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.text import Text

from exprmap._utils.messages import inform
from exprmap.pl._chart import MUTED, Names, Panel, point_places, short
from exprmap.pl._render.layers import escaped, fills

_GAPS = (0, 4, 9, 16, 25, 38, 55)  # in points, from the anchor to the nearest side of a name
_ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False) + np.pi / 2
_MAX_OBSTACLES = 2000


def place_names(axes: Sequence[Axes], panels: Sequence[Panel]) -> None:
    """Write the panels' names. This comes last, as it needs the finished layout."""
    waiting = [
        (ax, layer, point_places(panel))
        for ax, panel in zip(axes, panels, strict=True)
        for layer in panel.layers
        if isinstance(layer, Names) and len(layer.text)
    ]
    figure: Any = axes[0].get_figure(root=True)
    if waiting and (engine := figure.get_layout_engine()):
        engine.execute(figure)
    for ax, names, avoid in waiting:
        ax.autoscale_view()
        ax.apply_aspect()
        if (n := _place(ax, names, avoid)) < len(names.text):
            inform(f"{n:,} of {len(names.text):,} names have room. List those you need in `names`.")


def _place(ax: Axes, names: Names, avoid: np.ndarray) -> int:
    """Write each name near its anchor, earlier ones first, and return the number written.

    A name that had to move far is tied to its anchor by a line.
    """
    figure, size, if_room = ax.figure, names.size, names.if_room
    anchors = np.column_stack([names.x, names.y])
    avoid = avoid if names.avoid is None else np.vstack([avoid, names.avoid])
    per_pixel = 72 / figure.dpi
    frame = ax.bbox.get_points() * per_pixel
    marks = ax.transData.transform(avoid[:: 1 + len(avoid) // _MAX_OBSTACLES]) * per_pixel
    directions = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
    to_side = directions / np.abs(directions).max(axis=1)[:, None]
    steps = _GAPS[:2] if if_room else _GAPS
    gaps = np.repeat(steps, len(directions))
    sides = np.tile(to_side, (len(steps), 1))
    shifts = np.tile(directions, (len(steps), 1)) * (gaps[:, None] + 1)
    places = ax.transData.transform(anchors) * per_pixel
    # One text measures all names, as most of a crowd never get one of their own.
    ruler = Text(fontsize=size, figure=figure)
    taken = np.empty((0, 4))

    for text, anchor, place, color in zip(
        names.text, anchors, places, fills(names, len(anchors)), strict=True
    ):
        ruler.set_text(escaped(short(text)))
        half = np.array(ruler.get_window_extent().size) * per_pixel / 2 + 1
        offsets, reach = sides * half + shifts, 2 * half + steps[-1] + 3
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
        label = ax.annotate(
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
        )
        label.set_in_layout(False)
        taken = np.vstack([taken, [*centers[best], *half]])
        if gaps[best] > _GAPS[2]:
            side = offsets[best] - sides[best] * half
            line = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 2}
            tie = ax.annotate("", anchor, xytext=side, textcoords="offset points", arrowprops=line)
            tie.set(in_layout=False, zorder=0.9)
    return len(taken)
