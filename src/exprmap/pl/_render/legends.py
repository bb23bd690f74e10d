"""Draws the legends and colour bars of a description with matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from exprmap.pl._chart import (
    Gradient,
    Groups,
    Layer,
    Lines,
    Points,
    Rule,
    labelled,
    scales_of,
    short,
)
from exprmap.pl._render.layers import edges, escaped, fills

_ROWS = 30
_LOOK: dict[str, Any] = {
    "alignment": "left",
    "borderaxespad": 0.2,
    "handlelength": 1.2,
    "handletextpad": 0.4,
    "labelspacing": 0.3,
    "columnspacing": 0.9,
}
_SQUARES: dict[str, Any] = {"borderpad": 0.1, "handlelength": 0.9, "handleheight": 0.9}
_BESIDE_AXES: dict[str, dict[str, Any]] = {
    "right": {"loc": "upper left", "bbox_to_anchor": (1.01, 1)},
    "below": {"loc": "upper right", "bbox_to_anchor": (1, 0)},
    "inside": {"loc": "best"},
}
_BESIDE_FIGURE = {"right": "outside right upper", "below": "outside lower center"}


def draw_legends(owner: Axes | Figure, layers: Sequence[Layer], place: str) -> None:
    """Give axes or a figure one legend, of groups and labelled layers, and any colour bar."""
    scales = [scale for scale in scales_of(layers) if scale.has_legend]
    groups = [scale for scale in scales if isinstance(scale, Groups)]
    entries = [
        (short(group), _handle(Points((), (), color=color)))
        for scale in groups
        for group, color in scale.colors.items()
    ]
    entries += [(layer.label, _handle(layer)) for layer in labelled(layers)]
    if entries:
        where = _BESIDE_AXES[place] if isinstance(owner, Axes) else {"loc": _BESIDE_FIGURE[place]}
        owner.legend(
            [handle for _, handle in entries],
            [escaped(label) for label, _ in entries],
            title=escaped(short(groups[0].title)) if groups else None,
            ncols=len(entries) if place == "below" else -(-len(entries) // _ROWS),
            **_LOOK | where,
        )
    if entries and place == "below" and isinstance(owner, Axes):
        # The legend takes the line of the axis's title.
        owner.set_xlabel(owner.get_xlabel(), loc="left")
        owner.set_ylabel(owner.get_ylabel(), loc="bottom")
    for scale in scales:
        if isinstance(scale, Gradient):
            _color_bar(owner, scale, on_top=bool(entries) and place == "right")


def _handle(layer: Layer) -> Line2D | Patch:
    fill, edge = fills(layer, 1)[0], edges(layer, 1)[0]
    if isinstance(layer, Lines | Rule):
        return Line2D([], [], color=fill, linewidth=layer.linewidth, linestyle=layer.dash)
    if isinstance(layer, Points):
        colors: Any = {"mfc": tuple(fill), "mec": tuple(edge), "mew": layer.linewidth}
        return Line2D([], [], linestyle="", marker=layer.shape, markersize=5.8, **colors)
    return Patch(facecolor=fill, edgecolor=edge, linewidth=layer.linewidth)


def _color_bar(owner: Any, scale: Gradient, *, on_top: bool) -> None:
    axes = owner.axes if isinstance(owner, Figure) else owner
    width, height = np.divide(owner.bbox.size, owner.figure.dpi)
    place = {"shrink": min(0.8, 2.3 / height), "pad": 0.15 / width}
    bar = owner.figure.colorbar(
        scale.mappable(),
        ax=axes,
        aspect=22,
        label=escaped(short(scale.title, 48)),
        extend="both" if scale.clipped else "neither",
        ticks=MaxNLocator(5, integer=True) if scale.whole else None,
        **{"location": "top", "shrink": 0.4} if on_top else place,
    )
    bar.outline.set_visible(False)


def stack_legends(ax: Any, layers: Sequence[Layer]) -> None:
    """Stack a legend for each scale to the right of the names, in as many columns as they need."""
    dpi = ax.figure.dpi
    corner = ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, ax.transAxes)
    # All places are in inches from the top right corner of the axes.
    x = right = (ax.get_tightbbox().x1 - ax.bbox.x1) / dpi + 0.18
    height = ax.bbox.height / dpi
    y = top = -np.clip(height - 3, 0, -ax.get_ylim()[1])
    room = max(height + top, 3.5)
    for scale in scales_of(layers):
        if not scale.has_legend:
            continue
        needed = 0.55 if isinstance(scale, Gradient) else 0.2 + 0.135 * len(scale.colors)
        if y < top and y - needed < top - room:
            x, y = right + 0.15, top
        title = escaped(short(scale.title))
        if isinstance(scale, Gradient):
            part = ax.inset_axes((x + 0.03, y - 0.29, 0.95, 0.1), transform=corner)
            across = {"orientation": "horizontal", "ticks": MaxNLocator(3)}
            ax.figure.colorbar(scale.mappable(), cax=part, **across).outline.set_visible(False)
            part.tick_params(labelsize=7, length=2, width=0.5, pad=1.5)
            part.text(0, 1.4, title, transform=part.transAxes, size=8, va="bottom")
        else:
            part = Legend(
                ax,
                [Patch(facecolor=color) for color in scale.colors.values()],
                [escaped(short(group)) for group in scale.colors],
                title=title,
                loc="upper left",
                bbox_to_anchor=(x, y),
                bbox_transform=corner,
                ncols=int(np.ceil(needed / room)),
                **_LOOK | _SQUARES,
            )
            ax.add_artist(part).set_clip_on(False)
        box = part.get_tightbbox()
        # Text is a little larger or smaller at the resolution of the saved file.
        right = max(right, (box.x1 + 0.04 * box.width - ax.bbox.x1) / dpi)
        y -= 1.06 * box.height / dpi + 0.12
