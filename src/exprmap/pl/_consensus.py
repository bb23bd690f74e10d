"""The consensus matrix, under its tree and annotation, and the scores of its levels."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from exprmap import get
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import item_labels
from exprmap._utils.messages import counted
from exprmap.core.cluster.tree_lines import leaf_order
from exprmap.get.internal import StoredConsensus
from exprmap.pl._common.annotated_heatmap import Side, annotated_heatmap
from exprmap.pl._common.style import ACCENT, INK, MISSING, MUTED, group_colors, plot
from exprmap.pl._common.words import verdict

if TYPE_CHECKING:
    from anndata import AnnData

_CLUSTER = "Cluster"
_MAX_NAMED_ITEMS = 60
_MIN_LEVELS_SHOWN = 12
# In inches: the height of the levels' panel, and the room around it.
_PANEL, _BELOW, _ABOVE, _LEFT = 0.85, 0.5, 0.15, 0.65


@plot
def consensus(
    adata: AnnData,
    annotations: str | Sequence[str] | None = None,
    *,
    key: str | None = None,
    title: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how often each pair of items was put in one cluster, and how well each level scores.

    Sound clusters are dark blocks on a white ground. Bars show the chosen level, and the coarsest
    and finest that hold.

    Parameters
    ----------
    {adata}
    annotations
        Columns, or genes, to show as bars above the matrix.
    {key}
    title
        By default, the number of clusters and their p-value.
    ax
        Axes for the matrix alone; by default a new figure, which has the levels' scores too.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the matrix.
    """
    found = StoredConsensus.of(adata, key)
    entry, items, rows = found.entry, found.items, found.shown_rows
    names = [annotations] if isinstance(annotations, str) else list(annotations or ())
    bars = pd.DataFrame({name: annotation(items, name)[rows] for name in names})
    classes = bars.select_dtypes("category").columns
    colors = {name: group_colors(adata, name, items.axis) for name in classes[:1]}

    cluster = _CLUSTER + " " * (_CLUSTER in names)
    levels = found.levels()
    clusters = pd.DataFrame({cluster: levels[entry["n_clusters"]][rows]})
    colors[cluster] = group_colors(adata, found.key, items.axis)
    order = leaf_order(entry["linkage"])
    if colors.keys() != {cluster}:
        # The clusters are numbered at the side, so their colours would only clash with the bars'.
        colors[cluster] = dict(zip(clusters[cluster].iloc[order].unique(), cycle((MUTED, MISSING))))
    for k in sorted({min(levels), max(levels)} - {entry["n_clusters"]}):
        clusters[f"{k} clusters"] = levels[k][rows]

    shown = f"One {items.noun} from each of {len(rows):,} pools of similar ones"
    labels = item_labels(items)[rows] if len(rows) <= _MAX_NAMED_ITEMS else None
    drawn = annotated_heatmap(
        entry["matrix"][order],
        Side(
            None if labels is None else np.asarray(labels)[order],
            annotations=clusters.iloc[order],
            split_by=cluster,
        ),
        Side(
            tree=entry["linkage"],
            annotations=bars.assign(**{cluster: clusters[cluster]}),
            split_by=cluster,
            label=shown * (len(rows) < len(items)),
        ),
        legend="Share of votes together",
        cmap="Blues",
        limits=(0, 1),
        colors=colors,
        square=True,
        title=f"{counted(len(items), items.noun)}: {verdict(entry)}" if title is None else title,
        note=entry["p_value_note"] * bool(entry["params"]["n_null"] and not entry["n_tested"]),
        ax=ax,
    )
    if ax is None:
        _draw_levels(_panel_below(drawn), get.consensus_levels(adata, found.key))
    return drawn


def _panel_below(matrix: Axes) -> Axes:
    """Lengthen a fitted figure, and add axes as wide as the matrix at its foot."""
    figure, box = matrix.get_figure(root=True), matrix.get_position()
    assert figure is not None
    before, added = figure.get_figheight(), _BELOW + _PANEL + _ABOVE
    height = before + added
    figure.set_figheight(height)
    matrix.set_position(
        (box.x0, (box.y0 * before + added) / height, box.width, box.height * before / height)
    )
    left = max(box.x0, _LEFT / figure.get_figwidth())
    return figure.add_axes((left, _BELOW / height, box.x1 - left, _PANEL / height))


def _draw_levels(ax: Axes, levels: pd.DataFrame) -> None:
    finest = levels["n_clusters"][levels["holds"] | levels["chosen"]].max()
    levels = levels[levels["n_clusters"] <= max(2 * finest, _MIN_LEVELS_SHOWN)]
    ax.plot("n_clusters", "agreement", data=levels, color=MUTED, linewidth=0.8, label="_")
    kinds = {
        "Chosen": (levels["chosen"], ACCENT, ACCENT),
        "Also holds": (levels["holds"] & ~levels["chosen"], INK, INK),
        "Does not hold": (~levels["holds"] & ~levels["chosen"], "white", MUTED),
    }
    for label, (rows, fill, edge) in kinds.items():
        if rows.any():
            style: dict[str, Any] = {
                "mfc": fill,
                "mec": edge,
                "mew": 0.7,
                "ms": 4,
                "clip_on": False,
            }
            ax.plot(
                levels["n_clusters"][rows], levels["agreement"][rows], "o", label=label, **style
            )
    ax.set(xlabel="Number of clusters", ylabel="Agreement", ylim=(0, 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0, handletextpad=0.1)
