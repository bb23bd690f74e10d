"""Turns a description into the tables and settings from which the R package builds a ggplot.

A ggplot has one scale for each aesthetic and one layer for all its facets. So panels become
facets, like layers are joined, and the colour scales are merged into one legend and one colour bar.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from exprmap.pl import _chart as chart
from exprmap.pl._chart import Gradient, Grid, Groups, Layer, Panel, Scale, short
from exprmap.pl._parts import text_width

# R's user chooses the page. Text shrinks where a figure was meant for a larger one than this.
_PAGE = (8, 5.2)
_ROOM_FOR_LABELS = np.array([400, 300])
_MAX_MERGED = 30
_MAX_OBSTACLES = 1000
# R's PDF device knows only Latin-1.
_SPELLINGS = {
    "…": "...",
    " → ": " -> ",
    " ≤ ": " <= ",
    "log₂": "log2",
    "log₁₀": "log10",
}
_SETTINGS = ("linewidth", "dash", "align", "angle", "bold", "if_room", "horizontal")


def for_ggplot(plot: Panel | Grid) -> dict[str, Any]:
    """Return what ``R/plot.R`` draws."""
    grid = plot if isinstance(plot, Grid) else Grid([plot], 1, plot.size, title=plot.title)
    panels, first = grid.panels, grid.panels[0]
    layers = [layer for panel in panels for layer in panel.layers]
    shape = np.array([grid.n_columns, -(-len(panels) // grid.n_columns)])
    if grid.wraps:
        shape[:] = np.ceil(np.sqrt(len(panels)))
    # The size of a fitted panel leaves out its labels and legends.
    zoom = min(1.1, *_PAGE / (shape * grid.size + ((3.2, 0.8) if first.fitted else 0)))
    gradient = next((each for each in chart.scales_of(layers) if isinstance(each, Gradient)), None)
    groups, prefixes = _merged_groups(layers, gradient)
    x_room, y_room = _ROOM_FOR_LABELS / shape
    xs = [_scale(panel.x, x_room) for panel in panels]
    ys = [_scale(panel.y, y_room) for panel in panels]
    legend_at = grid.legend_at or panels[-1].legend_at
    described = (
        vars(grid)
        | _titles(grid)
        | {
            "panels": None,
            "is_grid": isinstance(plot, Grid),
            "size": np.asarray(grid.size, float),
            "layers": _joined_layers(panels, gradient, prefixes, zoom),
            "x": xs,
            "y": ys,
            "top": first.top and _scale(first.top, x_room),
            "heading_size": min(zoom, 1) ** 0.5 * min(first.title_size, 9),
            "groups": groups,
            "gradient": gradient and _gradient(gradient),
            "keys": _keys(layers, is_shared=len(panels) > 1 and legend_at == "inside"),
            "legend_at": "right" if gradient and gradient.has_legend else legend_at,
            "overhang": _overhang(first, xs[0], ys[0], zoom),
            "equal": first.equal,
            "fitted": first.fitted,
            "items": first.items,
            "note_color": first.note_color,
            "title_style": first.title_style,
        }
    )
    if isinstance(plot, Panel) and plot.below:
        described["below"] = for_ggplot(
            Grid(plot.below, len(plot.below), (2.5, 2.5), title=plot.title)
        )
    return _respelt(described)


def _titles(grid: Grid) -> dict[str, Any]:
    """Title each axis once. Titles that the panels do not share go into their headings."""
    titles: dict[str, Any] = {
        "note": " ".join(dict.fromkeys(panel.note for panel in grid.panels if panel.note))
    }
    own = []
    for side in "xy":
        texts = pd.Series([getattr(panel, side).title or None for panel in grid.panels])
        if texts.nunique() > 1:
            # A row's first panel names the y axis for the others.
            own.append(texts.groupby(texts.index // grid.n_columns).ffill())
        elif not getattr(grid, f"{side}_title"):
            titles[f"{side}_title"] = next(iter(texts.dropna()), "")
    titles["headings"] = [
        "\n".join(filter(None, [panel.title, ", ".join(text for text in texts if pd.notna(text))]))
        for panel, *texts in zip(grid.panels, *own, strict=True)
    ]
    return titles


def _respelt(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _respelt(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_respelt(each) for each in value]
    if isinstance(value, str):
        for sign, spelling in _SPELLINGS.items():
            value = value.replace(sign, spelling)
    return value


def _hex(colors: Any) -> np.ndarray:
    """Write colours as ``#rrggbb``, with the alpha unless they are opaque."""
    codes = (255 * np.reshape(colors, (-1, 4))).round().astype(np.uint8).view(">u4").ravel()
    distinct, places = np.unique(codes, return_inverse=True)
    return np.array([f"#{code:08x}".removesuffix("ff") for code in distinct], object)[places]


def _scale(scale: Scale, room: float) -> dict[str, Any]:
    """Describe an axis, whose labels must fit side by side into ``room`` points."""
    return vars(scale) | {
        "limits": scale.limits and np.asarray(scale.limits, float),
        "ticks": None if scale.ticks is None else np.asarray(scale.ticks, float),
        "labels": list(scale.labels) if scale.labels else None,
        "size": min(scale.size, room / len(scale.labels or [""])),
        "line": bool(scale.line),
        "stressed": None,
    }


def _gradient(scale: Gradient) -> dict[str, Any]:
    colors = _hex(scale.mappable().cmap(np.linspace(0, 1, 17)))
    return vars(scale) | {"cmap": colors, "limits": np.asarray(scale.limits, float)}


def _merged_groups(
    layers: Sequence[Layer], gradient: Gradient | None
) -> tuple[dict[str, Any] | None, list[tuple[Groups, str]]]:
    """Make one legend of the groups, and of the ends of any further gradients.

    Also return the scales whose groups are in it, each with the words put before its groups.
    """
    scales = [scale for scale in chart.scales_of(layers) if scale != gradient]
    scales = [scale for scale in scales if scale.has_legend] or scales[:1]
    # Beside others, a long list of groups would leave no room for the plot.
    scales = [
        scale for scale in scales if len(getattr(scale, "colors", ())) <= _MAX_MERGED
    ] or scales[:1]
    colors: dict[str, str] = {}
    prefixes = []
    for scale in scales:
        is_alone = len(scales) == 1 and isinstance(scale, Groups)
        prefix = "" if is_alone else f"{short(scale.title, 20)}: "
        if isinstance(scale, Groups):
            colors |= {prefix + str(group): color for group, color in scale.colors.items()}
            prefixes.append((scale, prefix))
        else:
            ends = [f"{prefix}{end:.3g}" for end in scale.limits]
            colors |= dict(zip(ends, _hex(scale.rgba(scale.limits)), strict=True))
    if not colors:
        return None, []
    groups = {
        "names": np.array(list(colors), object),
        "labels": [short(name, 44) for name in colors],
        "colors": _hex(chart.rgba(list(colors.values()))),
        "title": short(scales[0].title) if prefixes and not prefixes[0][1] else "",
        "has_legend": scales[0].has_legend,
    }
    return groups, prefixes


def _keys(layers: Sequence[Layer], *, is_shared: bool) -> pd.DataFrame:
    """List the legend's entries for the layers that have a label."""
    if is_shared:
        # What follows a colon is one panel's own, and this legend serves them all.
        layers = [replace(layer, label=layer.label.partition(": ")[0]) for layer in layers]
    rows = [
        {
            "label": _respelt(layer.label),
            "fill": _hex(layer.rgba() * [1, 1, 1, layer.alpha])[0],
            "edge": _hex(layer.edge_rgba())[0],
            "shape": getattr(layer, "shape", "none" if hasattr(layer, "dash") else "s"),
            "dash": getattr(layer, "dash", "blank"),
        }
        for layer in chart.labelled(layers)
    ]
    return pd.DataFrame(rows)


def _overhang(panel: Panel, x: dict[str, Any], y: dict[str, Any], zoom: float) -> np.ndarray:
    """Estimate how many points text reaches beyond the axes' labels: to the right, and down."""
    reach = np.zeros(2)
    for layer in panel.layers if panel.fitted else ():
        if isinstance(layer, chart.Text):
            is_outside = [np.min(layer.x) > max(x["limits"]), np.min(layer.y) > max(y["limits"])]
            reach = np.maximum(
                reach, np.where(is_outside, text_width(layer.text, zoom * layer.size), 0)
            )
    labels = [text_width(axis["labels"] or [], 0.85 * axis["size"]) for axis in (y, x)]
    return 72 * np.maximum(reach - labels, 0)


def _joined_layers(
    panels: Sequence[Panel],
    gradient: Gradient | None,
    prefixes: list[tuple[Groups, str]],
    zoom: float,
) -> list[dict[str, Any]]:
    """Make one table of the layers that are alike in all but their panel."""
    joined: dict[tuple[Any, ...], tuple[int, dict[str, Any], list[pd.DataFrame]]] = {}
    for number, panel in enumerate(panels, 1):
        seen: Counter[tuple[Any, ...]] = Counter()
        for depth, layer in enumerate(panel.layers):
            table, mapped = _table(panel, layer, gradient, prefixes)
            if table.empty:
                continue
            if isinstance(layer, chart.Names):
                table[".size"] = np.clip(layer.size, 6.5, chart.SMALL) * (
                    min(zoom, 1) ** 0.5 if len(panels) > 1 else 1
                )
            elif isinstance(layer, chart.Text) or (
                isinstance(layer, chart.Points) and len(panels) > 1
            ):
                table[".size"] *= zoom
            settings = {name: getattr(layer, name) for name in _SETTINGS if hasattr(layer, name)}
            settings |= {"type": type(layer).__name__, "mapped": mapped}
            look = (*settings.items(), *table.columns)
            # Names keep clear of each other only within one layer.
            seen[look] += not isinstance(layer, chart.Names)
            parts = joined.setdefault((look, seen[look]), (depth, settings, []))[2]
            parts.append(table.assign(**{".panel": number}))
    return [
        settings | {"table": pd.concat(parts, ignore_index=True)}
        for _, settings, parts in sorted(joined.values(), key=lambda entry: entry[0])
    ]


def _table(
    panel: Panel, layer: Layer, gradient: Gradient | None, prefixes: list[tuple[Groups, str]]
) -> tuple[pd.DataFrame, str]:
    """List a layer's marks, and name the scale that colours their ``value``, if any.

    The columns that say how a mark looks begin with a dot, so that they hide no annotation.
    """
    table = pd.DataFrame(_places(layer))
    if table.empty:
        return table, ""
    if layer.names is not None:
        table["name"] = np.asarray(layer.names, object)
    mapped = ""
    if gradient and layer.scale == gradient:
        table["value"], mapped = np.ravel(layer.color).astype(float), "gradient"
    else:
        table[".color"] = np.broadcast_to(_hex(layer.rgba()), len(table))
    for scale, prefix in prefixes:
        if isinstance(layer.scale, Groups) and replace(layer.scale, legend=scale.legend) == scale:
            values = pd.Categorical(np.asarray(layer.color, object).ravel())
            table["value"] = values.rename_categories(
                [f"{prefix}{each}" for each in values.categories]
            )
            mapped = "groups"
    edges = _hex(layer.edge_rgba())
    table[".edge"] = pd.Categorical(edges)[np.arange(len(table)) % len(edges)]
    table[".alpha"] = np.broadcast_to(np.asarray(layer.alpha, float), len(table))
    if isinstance(layer, chart.Lines | chart.Areas):
        piece = np.repeat(np.arange(len(table)), [len(path) for path in layer.paths])
        table = table.iloc[piece].reset_index(drop=True)
        table[["x", "y"]] = np.concatenate(list(layer.paths))
    if isinstance(layer, chart.Names) and not layer.if_room:
        # ggrepel keeps names off the places that have an empty name.
        x, y = chart.point_places(panel).T
        if len(x) <= _MAX_OBSTACLES:
            blanks = table.iloc[np.zeros(len(x), int)].assign(x=x, y=y, **{".text": ""})
            table = pd.concat([table, blanks], ignore_index=True)
    return table, mapped


def _places(layer: Any) -> dict[str, Any]:
    """Return the columns that place a layer's marks, with a row for each mark."""
    if isinstance(layer, chart.Lines | chart.Areas):
        return {".piece": np.arange(len(layer.paths))}
    if isinstance(layer, chart.Rule):
        return {"y": np.atleast_1d(layer.y)} if layer.x is None else {"x": np.atleast_1d(layer.x)}
    if isinstance(layer, chart.Bars):
        places, start = np.asarray(layer.places, float), np.asarray(layer.start, float)
        along, across = "xy" if layer.horizontal else "yx"
        return {
            f"{across}min": places - layer.width / 2,
            f"{across}max": places + layer.width / 2,
            f"{along}min": np.broadcast_to(start, len(places)),
            f"{along}max": start + np.asarray(layer.lengths, float),
        }
    x, y = np.asarray(layer.x, float), np.asarray(layer.y, float)
    if isinstance(layer, chart.Cells):
        rows, columns = (
            np.cumsum(np.diff(centers, prepend=centers[0]) > 1.001 * step)
            for centers, step in ((y, layer.height), (x, layer.width))
        )
        blocks = np.add.outer(rows * len(x), columns).ravel()
        x, y = (each.ravel() for each in np.meshgrid(x - layer.width / 2, y - layer.height / 2))
        return {
            "xmin": x,
            "xmax": x + layer.width,
            "ymin": y,
            "ymax": y + layer.height,
            ".piece": blocks,
        }
    if isinstance(layer, chart.Points):
        return {"x": x, "y": y, ".size": np.asarray(layer.size, float), ".shape": layer.shape}
    is_free = isinstance(layer, chart.Names)
    text = [_respelt(short(each) if is_free else str(each)) for each in layer.text]
    return {"x": x, "y": y, ".size": float(layer.size), ".text": np.array(text, object)}
