"""Draws a description with matplotlib: the figure, its axes and its legends."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from exprmap.pl._chart import (
    ACCENT,
    MUTED,
    SMALL,
    Gradient,
    Grid,
    Groups,
    Layer,
    Lines,
    Names,
    Panel,
    Points,
    Rule,
    Scale,
    labelled,
    point_places,
    scales_of,
    short,
)
from exprmap.pl._render.layers import draw_layer, draw_names, escaped, fills

# A user's font may lack subscripts, which matplotlib's own has. That lacks Chinese, Japanese and
# Korean, for which Linux, macOS and Windows have the others.
_SPARE_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Yu Gothic",
    "Malgun Gothic",
)
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelsize": 9,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.7,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": SMALL,
    "legend.title_fontsize": 8,
    "legend.frameon": False,
    "text.usetex": False,
    # Keeps the text of a PDF editable, as journals ask.
    "pdf.fonttype": 42,
}
_LEGEND_ROWS = 30
_LEGEND_LOOK: dict[str, Any] = {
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
_laid_out: WeakSet[Figure] = WeakSet()


@contextmanager
def style() -> Iterator[None]:
    """Apply the shared style for a while."""
    # A notebook's backend changes settings as it loads, and leaving the context would undo that.
    plt.draw_if_interactive()
    installed = set(fontManager.get_font_names()) - {FontProperties().get_name()}
    fonts = [*mpl.rcParams["font.family"], *(name for name in _SPARE_FONTS if name in installed)]
    with mpl.rc_context(_STYLE | {"font.family": list(dict.fromkeys(fonts))}):
        yield


def draw(chart: Panel | Grid, ax: Axes | None = None) -> Axes | Figure:
    """Draw a grid on a new figure, or a panel on ``ax`` or a new figure."""
    with style():
        if isinstance(chart, Grid):
            return _draw_grid(chart)
        if ax is None and chart.fitted:
            return _draw_fitted(chart)
        axes = [ax] if ax is not None else _new_axes(chart)
        panels = [chart, *chart.below][: len(axes)]
        for each, panel in zip(axes, panels, strict=True):
            _draw_panel(each, panel)
        _place_names(axes, panels)
        return axes[0]


def _new_axes(panel: Panel) -> list[Axes]:
    """Make a figure with axes for a panel, and for those below it."""
    heights = [each.size[1] for each in (panel, *panel.below[:1])]
    figure = plt.figure(figsize=(panel.size[0], sum(heights)), layout="constrained")
    if not panel.below:
        return [figure.add_subplot()]
    above, below = figure.add_gridspec(2, 1, height_ratios=heights)  # type: ignore[misc]
    places = [*above.subgridspec(1, 1), *below.subgridspec(1, len(panel.below))]  # type: ignore[has-type]
    return [figure.add_subplot(place) for place in places]


def _draw_fitted(panel: Panel) -> Axes:
    """Draw a panel at its own size, and grow the figure until it holds the labels and legends."""
    figure = plt.figure(figsize=panel.size, layout="none")
    ax = figure.add_axes((0, 0, 1, 1))
    _draw_panel(ax, panel)
    box: Any = ax.get_tightbbox()
    foot = np.array([0, panel.below[0].size[1] if panel.below else 0])
    start = (ax.bbox.p0 - box.p0) / figure.dpi + 0.1 + foot
    size = box.size / figure.dpi + 0.2 + foot
    figure.set_size_inches(*size)
    ax.set_position((*start / size, *panel.size / size))
    for below in panel.below:
        # It ends where the panel does, and leaves room for its own ticks and titles.
        right = start[0] + panel.size[0]
        left = max(right - below.size[0], 0.65)
        place = np.array([[left, 0.5], [right - left, foot[1] - 0.65]]) / size
        _draw_panel(figure.add_axes(tuple(place.ravel())), below)
    return ax


def _draw_grid(grid: Grid) -> Figure:
    n, n_columns = len(grid.panels), grid.n_columns
    n_rows = -(-n // n_columns)
    figure, places = plt.subplots(
        n_rows,
        n_columns,
        figsize=(n_columns * grid.size[0], n_rows * grid.size[1]),
        layout="constrained",
        squeeze=False,
        sharex=grid.share_x,
        sharey=grid.share_y,
        width_ratios=grid.widths,
    )
    axes = list(places.flat)
    for ax, panel in zip(axes, grid.panels, strict=False):
        _draw_panel(ax, panel, legend=grid.legend_at is None, n_panels=n)
        if grid.share_y and ax not in places[:, 0] and not (panel.y.tick_marks or panel.y.title):
            # Else it would make a tick for each name that it does not show.
            ax.yaxis.set_visible(False)
    for spare in range(n, len(axes)):
        axes[spare].set_visible(False)
        axes[spare - n_columns].tick_params(labelbottom=True)
    if grid.legend_at:
        layers = [layer for panel in grid.panels for layer in panel.layers]
        _draw_legends(figure, layers, grid.legend_at)
    if grid.title:
        figure.suptitle(escaped(grid.title), x=0.01, ha="left", size=10)
    if grid.x_title:
        figure.supxlabel(escaped(grid.x_title), size=8.5)
    if grid.y_title:
        figure.supylabel(escaped(grid.y_title), size=8.5)
    _place_names(axes[:n], grid.panels)
    return figure


def _place_names(axes: Sequence[Axes], panels: Sequence[Panel]) -> None:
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
        _laid_out.add(figure)
    for ax, names, avoid in waiting:
        draw_names(ax, names, avoid)


def freeze_layout(figure: Figure) -> None:
    """Lay a figure out, unless its names did. With its engine it is drawn twice for each file."""
    if (engine := figure.get_layout_engine()) and figure not in _laid_out:
        engine.execute(figure)
    with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)


def _draw_panel(ax: Axes, panel: Panel, *, legend: bool = True, n_panels: int = 1) -> None:
    if panel.x.format == "log":
        ax.set_xscale("log")
    for depth, layer in enumerate(panel.layers):
        if not isinstance(layer, Names):
            draw_layer(ax, layer, 1 + depth / len(panel.layers), n_panels)
    ax.margins(panel.x.margin, panel.y.margin)
    _set_axis(ax, ax.xaxis, panel.x)
    _set_axis(ax, ax.yaxis, panel.y)
    if panel.top:
        top = ax.secondary_xaxis("top", xlabel=panel.top.title)
        top.set_xticks(panel.top.ticks, panel.top.labels)
        top.minorticks_off()
    if panel.equal:
        ax.set_aspect("equal", adjustable="box" if panel.x.limits else "datalim")
    ax.set_title(
        escaped(panel.title),
        loc="center" if panel.title_style == "center" else "left",
        style="italic" if panel.title_style == "italic" else "normal",
        size=panel.title_size,
        # A title that may have to avoid ticks or an exponent is slow, as it measures the axes.
        y=None if panel.top or panel.y.ticks is None else 1,
        pad=6 if panel.title_size > SMALL else 3,
    )
    if panel.fitted:
        _stack_legends(ax, panel.layers)
    elif legend and panel.legend_at:
        _draw_legends(ax, panel.layers, panel.legend_at)
    if panel.note:
        _footnote(ax, panel.note, panel.note_color)
    elif panel.x.is_hidden and panel.y.is_hidden:
        ax.set_axis_off()


def _set_axis(ax: Axes, axis: Any, scale: Scale) -> None:
    is_x = axis is ax.xaxis
    if scale.opposite:
        axis.tick_right()
        axis.set_label_position("right")
    axis.set_label_text(escaped(scale.title))
    axis.set_tick_params(labelsize=scale.size, labelrotation=scale.angle)
    if not (scale.tick_marks and scale.line):
        axis.set_tick_params(length=2 if scale.tick_marks else 0, pad=2.5, color=MUTED)
    if not scale.tick_marks:
        axis.set_ticks_position("none")
    if scale.ticks is not None:
        # Unlike ``set_ticks``, this makes no ticks for a shared axis that will not show them.
        axis.set_major_locator(ticker.FixedLocator(scale.ticks))
        if scale.labels:
            names = dict(zip(scale.ticks, map(escaped, scale.labels), strict=True))
            axis.set_major_formatter(lambda place, _: names.get(place, ""))
    elif scale.format == "log":
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(ticker.NullFormatter())
    elif scale.n_ticks or scale.format == "whole":
        whole = scale.format == "whole"
        locator = ticker.MaxNLocator(
            scale.n_ticks or "auto", steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 - whole
        )
        axis.set_major_locator(locator)
    if scale.limits:
        (ax.set_xlim if is_x else ax.set_ylim)(scale.limits)
    if scale.format == "percent":
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 6):g}%")
    elif scale.format == "short":
        axis.set_major_formatter(ticker.EngFormatter(sep=""))
    if scale.italic:
        plt.setp(axis.get_ticklabels(), style="italic")
    if 0 < scale.angle < 90:
        plt.setp(axis.get_ticklabels(), ha="right")
    for place in scale.stressed:
        axis.get_major_ticks()[place].label1.set(color=ACCENT, weight="bold")
    if not scale.line:
        ax.spines[["bottom", "top"] if is_x else ["left", "right"]].set_visible(False)
    if isinstance(scale.line, tuple):
        ax.spines["bottom" if is_x else "left"].set_bounds(*scale.line)


def _footnote(ax: Axes, text: str, color: str) -> None:
    inches = ax.bbox.width / ax.figure.dpi
    ax.annotate(
        escaped(textwrap.fill(text, max(45, int(15 * inches)))),
        (0, 0),
        xycoords=("axes fraction", ax.xaxis.label),
        xytext=(0, -4),
        textcoords="offset points",
        va="top",
        fontsize=SMALL,
        color=color,
    )


def _draw_legends(owner: Axes | Figure, layers: Sequence[Layer], place: str) -> None:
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
            ncols=len(entries) if place == "below" else -(-len(entries) // _LEGEND_ROWS),
            **_LEGEND_LOOK | where,
        )
    if entries and place == "below" and isinstance(owner, Axes):
        # The legend takes the line of the axis's title.
        owner.set_xlabel(owner.get_xlabel(), loc="left")
        owner.set_ylabel(owner.get_ylabel(), loc="bottom")
    for scale in scales:
        if isinstance(scale, Gradient):
            _color_bar(owner, scale, on_top=bool(entries) and place == "right")


def _handle(layer: Layer) -> Line2D | Patch:
    fill, edge = fills(layer, 1)[0], layer.edge_rgba()[0]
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
        ticks=ticker.MaxNLocator(5, integer=True) if scale.whole else None,
        **{"location": "top", "shrink": 0.4} if on_top else place,
    )
    bar.outline.set_visible(False)


def _stack_legends(ax: Any, layers: Sequence[Layer]) -> None:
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
            across = {"orientation": "horizontal", "ticks": ticker.MaxNLocator(3)}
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
                **_LEGEND_LOOK | _SQUARES,
            )
            ax.add_artist(part).set_clip_on(False)
        box = part.get_tightbbox()
        # Text is a little larger or smaller at the resolution of the saved file.
        right = max(right, (box.x1 + 0.04 * box.width - ax.bbox.x1) / dpi)
        y -= 1.06 * box.height / dpi + 0.12
