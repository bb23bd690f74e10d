"""Dendrograms, alone or face to face."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap import get
from exprmap._axis import Axis, stored
from exprmap._lookup.symbols import gene_labels
from exprmap._utils.checks import one_of
from exprmap._utils.messages import distance_name
from exprmap.pl._chart import (
    HIDDEN,
    INK,
    MUTED,
    Areas,
    Groups,
    Layer,
    Lines,
    Panel,
    Scale,
    Text,
    short,
)
from exprmap.pl._common.parts import (
    boxes,
    group_colors,
)
from exprmap.pl._common.plot import plot
from exprmap.pl._common.words import (
    choice_note,
    column_title,
    map_title,
)

if TYPE_CHECKING:
    from anndata import AnnData
    from matplotlib.axes import Axes

_MAX_NAMED_LEAVES = 60
_NO_MAP_TREE = "There is no tree on a map. Make a map, then run tl.hierarchical with that `basis`."
# Across a tanglegram: where each tree's root and leaves are, and where its strip of colours ends.
_ROOT, _LEAVES, _STRIP = 1.0, 0.36, 0.32
_CAVEAT = "so its branches prove nothing"


@plot
def dendrogram(
    adata: AnnData,
    color: str | None = None,
    *,
    space: str = "expression",
    key: str | None = None,
    ax: Axes | None = None,
) -> Panel:
    """Draw one tree of :func:`exprmap.tl.hierarchical`, over a strip of colours.

    Parameters
    ----------
    color
        The annotation in the strip; by default, the tree's own clusters.
    space
        ``"expression"`` or ``"map"``.

    See Also
    --------
    exprmap.tl.hierarchical : Cluster hierarchically.
    exprmap.get.dendrogram : The numbers behind this plot.
    exprmap.pl.tanglegram : Draw two trees face to face.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.hierarchical(adata, 7)
    >>> ax = em.pl.dendrogram(adata, "tissue")
    """
    key, entry = stored(adata, key, "hierarchical")
    params = entry["params"]
    suffix = "_map" if one_of("space", space, ("expression", "map")) == "map" else ""
    if f"linkage{suffix}" not in entry:
        raise ValueError(_NO_MAP_TREE)
    color = color or key + suffix
    leaves = get.tanglegram(adata, color, key=key).sort_values(f"position{suffix}")
    lines, n = _lines(get.dendrogram(adata, key), space), len(leaves)
    top, places = lines[..., 1].max() or 1, leaves[f"position{suffix}"].to_numpy()
    strip = boxes(places - 0.5, -0.06 * top, places + 0.5, -0.01 * top)
    x = Scale("", (0, n + 1), (), line=False, tick_marks=False)
    if n <= _MAX_NAMED_LEAVES:
        names = leaves["name"]
        if params["axis"] == "var":
            names = names.map(dict(zip(adata.var_names, gene_labels(adata), strict=True)))
        x = replace(x, ticks=places, labels=[short(name, 24) for name in names], angle=90, size=7)
    where = "on the map" if suffix else "in expression space"
    unit = "map units" if suffix else distance_name(params["metric"])
    return Panel(
        [_tree(lines), _strip(strip, leaves, _leaf_scale(adata, color, params["axis"], leaves))],
        x,
        Scale(f"Height ({unit})", (-0.06 * top, 1.02 * top), line=(0, top)),
        f"{params['linkage'].capitalize()} linkage {where}",
        size=(8.4, 4.4),
        note=choice_note(params, _CAVEAT),
    )


@plot
def tanglegram(
    adata: AnnData, color: str | None = None, *, key: str | None = None, ax: Axes | None = None
) -> Panel:
    """Draw the tree of the expression values and the tree of the map face to face.

    A line links each sample's places in the two trees. Few crossings mean that the trees agree.

    Parameters
    ----------
    color
        The annotation that colours the links; by default, the clusters in expression space.

    See Also
    --------
    exprmap.tl.hierarchical : Cluster hierarchically.
    exprmap.get.tanglegram : The numbers behind this plot.
    exprmap.pl.dendrogram : Draw the tree.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.pca_map(adata)
    >>> em.tl.hierarchical(adata, 7, basis="pca_map")
    >>> ax = em.pl.tanglegram(adata, "tissue")
    """
    key, entry = stored(adata, key, "hierarchical")
    if "linkage_map" not in entry:
        raise ValueError(_NO_MAP_TREE)
    params, color = entry["params"], color or key
    leaves, lines = get.tanglegram(adata, color, key=key), get.dendrogram(adata, key)
    scale, n = _leaf_scale(adata, color, params["axis"], leaves), len(leaves)
    left, right = leaves["position"].to_numpy(), leaves["position_map"].to_numpy()
    headings = ["Expression space", f"Map ({short(map_title(adata, params['basis']), 24)})"]
    layers: list[Layer] = [Text([-0.68, 0.68], -0.028 * n, headings, 9)]
    for side, space, places in ((-1, "expression", left), (1, "map", right)):
        tree = _lines(lines, space)[..., ::-1]
        tree[..., 0] = side * np.interp(tree[..., 0], [0, tree[..., 0].max()], [_LEAVES, _ROOT])
        strip = boxes(side * _STRIP, places - 0.5, side * _LEAVES, places + 0.5)
        layers += [_tree(tree), _strip(strip, leaves, scale)]
    along = np.linspace(0, 1, 24)
    heights = left[:, None] + (right - left)[:, None] * along**2 * (3 - 2 * along)
    links = np.stack(np.broadcast_arrays(_STRIP * (2 * along - 1), heights), axis=-1)
    width = float(np.clip(300 / n, 0.2, 1.4))
    layers.append(Lines(links, color=leaves["value"], scale=scale, alpha=0.7, linewidth=width))
    return Panel(
        layers,
        replace(HIDDEN, limits=(-1.01, 1.01)),
        replace(HIDDEN, limits=(n + 1, -0.05 * n)),
        f"Cophenetic correlation {entry['cophenetic_correlation']:.2f}",
        size=(8, float(np.clip(2 + n / 25, 4, 7.5))),
        note=choice_note(params, _CAVEAT),
        title_style="center",
    )


def _lines(table: pd.DataFrame, space: str) -> np.ndarray:
    ends = table.loc[table["space"] == space, ["position", "height", "position_end", "height_end"]]
    return ends.to_numpy(copy=True).reshape(-1, 2, 2)


def _tree(lines: np.ndarray) -> Lines:
    many = len(lines) > 3 * _MAX_NAMED_LEAVES
    return Lines(lines, color=MUTED if many else INK, linewidth=0.45 if many else 0.8)


def _strip(cells: np.ndarray, leaves: pd.DataFrame, scale: Groups) -> Areas:
    return Areas(cells, color=leaves["value"], scale=scale, edge="face", linewidth=0.2)


def _leaf_scale(adata: AnnData, color: str, axis: Axis, leaves: pd.DataFrame) -> Groups:
    """List the groups in the order in which the tree has them."""
    places = pd.Series(np.arange(len(leaves))).groupby(leaves["value"].array, observed=True)
    known = group_colors(adata, color, axis)
    colors = {group: known[group] for group in places.median().sort_values().index}
    return Groups(colors, column_title(adata, color))
