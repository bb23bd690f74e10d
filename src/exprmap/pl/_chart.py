"""The types in which a plot is described. matplotlib and ggplot2 both draw a description.

Sizes of figures are in inches, fonts and lines in points, and markers in square points. Text is
always plain: the renderers see to it that no name is read as a formula.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.cm import ScalarMappable

INK = "#222222"
MUTED = "#6b6b6b"
MISSING = "#c9c9c9"
ACCENT = "#c1272d"
PLAIN = "#4a6f8a"
BLUE = "#0072b2"
ORANGE = "#e69f00"
SMALL = 7.5
MAX_LEGEND_ENTRIES = 60
SHAPES = "o^sDvPX*<>"


def short(text: object, maximum: int = 32) -> str:
    """Shorten a name in the middle, so that it leaves room for the plot."""
    text = str(text)
    if len(text) <= maximum:
        return text
    return f"{text[: maximum // 2]}…{text[-(maximum // 2 - 1) :]}"


def rgba(colors: Any) -> np.ndarray:
    """Return colours x 4. A report that draws nothing should not have to import matplotlib."""
    from matplotlib.colors import to_rgba_array

    # Alone, "none" would give no row at all.
    return to_rgba_array([colors] if isinstance(colors, str) else colors)


@dataclass(frozen=True)
class Groups:
    """A colour for each group. Any other value is grey."""

    colors: Mapping[str, str]
    title: str = ""
    legend: bool = True

    @property
    def has_legend(self) -> bool:
        """Whether a legend is wanted, and short enough."""
        return self.legend and 0 < len(self.colors) <= MAX_LEGEND_ENTRIES

    def rgba(self, values: Any) -> np.ndarray:
        """Look up the colours of an array of groups."""
        values = np.asarray(values, object)
        codes = pd.Index(list(self.colors), dtype=object).get_indexer(values.ravel())
        return rgba([*self.colors.values(), MISSING])[codes.reshape(values.shape)]


@dataclass(frozen=True)
class Gradient:
    """Colours for numbers: a matplotlib colour map's name, or colours from low to high."""

    limits: tuple[float, float]
    title: str = ""
    cmap: str | Sequence[Any] = "viridis"
    _: KW_ONLY
    missing: str = MISSING
    whole: bool = False
    #: Values go beyond the limits, which the colour bar shows by pointed ends.
    clipped: bool = False
    has_legend: bool = True

    def mappable(self) -> ScalarMappable:
        """Return the same as matplotlib's object."""
        from matplotlib import cm, colormaps, colors

        if isinstance(self.cmap, str):
            colormap = colormaps[self.cmap]
        else:
            colormap = colors.LinearSegmentedColormap.from_list("", list(self.cmap))
        norm = colors.Normalize(*self.limits)
        return cm.ScalarMappable(norm, colormap.with_extremes(bad=self.missing))

    def rgba(self, values: Any) -> np.ndarray:
        """Look up the colours of an array of numbers."""
        return self.mappable().to_rgba(np.asarray(values, float))


@dataclass(frozen=True, kw_only=True)
class Layer:
    """Marks of one type. Places, colours, sizes and alphas are one value, or one for each mark."""

    #: Colours or, with a ``scale``, the values that it colours.
    color: Any = PLAIN
    scale: Groups | Gradient | None = None
    alpha: Any = 1
    #: The colour of the marks' outlines; ``"face"`` is each mark's own.
    edge: Any = "none"
    linewidth: float = 0.5
    #: The layer's entry in the legend.
    label: str = ""
    #: Each mark's sample or gene, whose annotation R adds to the layer, for facets.
    names: Any = None

    def rgba(self) -> np.ndarray:
        """Return the marks' colours, before ``alpha``."""
        return self.scale.rgba(self.color) if self.scale else rgba(self.color)

    def edge_rgba(self) -> np.ndarray:
        """Return the colours of the marks' outlines."""
        is_own = isinstance(self.edge, str) and self.edge == "face"
        return self.rgba() if is_own else rgba(self.edge)


@dataclass(frozen=True)
class Points(Layer):
    """Markers, in matplotlib's letters for shapes. A ``color`` of ``"none"`` gives rings."""

    x: Any
    y: Any
    size: Any = 20
    shape: Any = "o"


@dataclass(frozen=True)
class Bars(Layer):
    """Bars at ``places`` along one axis."""

    places: Any
    lengths: Any
    start: Any = 0
    width: float = 0.8
    horizontal: bool = False


@dataclass(frozen=True)
class Lines(Layer):
    """Lines, each an array of corners x 2. A tree is ``Lines`` too."""

    paths: Any
    _: KW_ONLY
    linewidth: float = 1.3
    dash: Literal["solid", "dashed", "dotted"] = "solid"


@dataclass(frozen=True, kw_only=True)
class Rule(Layer):
    """Lines across the whole panel: at one ``x``, or at any number of ``y``."""

    x: Any = None
    y: Any = None
    color: Any = MUTED
    linewidth: float = 0.8
    dash: Literal["solid", "dashed", "dotted"] = "solid"


@dataclass(frozen=True)
class Areas(Layer):
    """Polygons, each an array of corners x 2. ``alpha`` applies to the inside only."""

    paths: Any


@dataclass(frozen=True)
class Cells(Layer):
    """A heat map of the matrix ``color``. The cells' centres may leave gaps between blocks."""

    x: np.ndarray
    y: np.ndarray
    width: float = 1
    height: float = 1


@dataclass(frozen=True)
class Text(Layer):
    """Text at fixed places."""

    x: Any
    y: Any
    text: Any
    size: float = SMALL
    _: KW_ONLY
    color: Any = INK
    align: Literal["left", "center", "right"] = "center"
    angle: float = 0
    bold: bool = False


@dataclass(frozen=True, kw_only=True)
class Names(Text):
    """Text near its places, moved so that it hides neither other names nor the panel's points."""

    #: More places to keep clear, as an array of points x 2.
    avoid: Any = None
    #: Leave out the names that have no free place close by.
    if_room: bool = False


@dataclass(frozen=True)
class Scale:
    """An x or y axis. Limits from high to low turn it round."""

    title: str = ""
    limits: tuple[float, float] | None = None
    ticks: Any = None
    labels: Sequence[str] | None = None
    _: KW_ONLY
    #: How ticks are chosen and written, where they are not given.
    format: Literal["plain", "whole", "percent", "short", "log"] = "plain"
    n_ticks: int | None = None
    #: Without limits, the room on either side of the marks, as a share of their range.
    margin: float = 0.05
    size: float = 8
    angle: float = 0
    italic: bool = False
    #: The numbers of the ticks whose labels stand out.
    stressed: Sequence[int] = ()
    #: Whether the axis has a line, or from where to where.
    line: bool | tuple[float, float] = True
    tick_marks: bool = True
    #: For a y axis: put it on the right.
    opposite: bool = False

    @property
    def is_hidden(self) -> bool:
        """Whether nothing of the axis is drawn."""
        return not (self.title or self.line or self.ticks is None or len(self.ticks))


HIDDEN = Scale(ticks=(), line=False)


@dataclass(frozen=True)
class Panel:
    """Layers on one pair of axes, the first at the back. Alone, it is drawn as an Axes."""

    layers: Sequence[Layer]
    x: Scale = Scale()
    y: Scale = Scale()
    title: str = ""
    _: KW_ONLY
    size: tuple[float, float] = (5.6, 3.7)
    note: str = ""
    note_color: str = ACCENT
    title_size: float = 10
    title_style: Literal["left", "center", "italic"] = "left"
    #: None leaves the legend and the colour bar to another panel.
    legend_at: Literal["right", "below", "inside"] | None = "right"
    #: One unit is as long on both axes.
    equal: bool = False
    #: Ticks along the top, in the units of ``x``.
    top: Scale | None = None
    #: ``size`` is that of the plotting area alone, and the figure grows around it.
    fitted: bool = False
    #: A row of small panels underneath, which only a figure of its own has room for.
    below: Sequence[Panel] = ()
    #: Whether the ``names`` of marks are samples or genes.
    items: str = "obs"


@dataclass(frozen=True)
class Grid:
    """Panels in rows of ``n_columns``, each of ``size``. It is drawn as a Figure."""

    panels: Sequence[Panel]
    n_columns: int
    size: tuple[float, float]
    _: KW_ONLY
    title: str = ""
    x_title: str = ""
    y_title: str = ""
    share_x: bool = False
    share_y: bool = False
    #: The columns' widths, where they differ.
    widths: Sequence[float] | None = None
    #: The rows and columns mean nothing, so R may choose others that suit its page.
    wraps: bool = False
    #: Where one legend for all panels goes. By default each panel has its own.
    legend_at: Literal["right", "below"] | None = None


def scales_of(layers: Sequence[Layer]) -> list[Groups | Gradient]:
    """List the layers' colour scales, each once."""
    scales = [layer.scale for layer in layers if layer.scale]
    return [scale for place, scale in enumerate(scales) if scales.index(scale) == place]


def labelled(layers: Sequence[Layer]) -> list[Layer]:
    """List the layers that have an entry of their own in the legend, each label once."""
    return list({layer.label: layer for layer in layers if layer.label}.values())


def point_places(panel: Panel) -> np.ndarray:
    """Return the places of a panel's points, which names should leave clear."""
    places = [
        np.column_stack([each.x, each.y]) for each in panel.layers if isinstance(each, Points)
    ]
    return np.vstack([np.empty((0, 2)), *places])
