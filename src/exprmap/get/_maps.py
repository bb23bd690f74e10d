"""Maps, with what is drawn on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Axis, as_labels, select, stored, stored_params
from exprmap._axis.selecting import mapped_items
from exprmap._lookup.annotations import annotation
from exprmap._lookup.symbols import item_labels, symbol_column
from exprmap._provenance.gene_choice import GeneChoice
from exprmap.core.groups import members
from exprmap.get._common.help import with_help
from exprmap.get._common.palette import palette

if TYPE_CHECKING:
    from anndata import AnnData


@with_help
def map(
    adata: AnnData, basis: str = "tsne", color: str | None = None, *, axis: Axis | None = None
) -> pd.DataFrame:
    """Return the points of a map.

    Parameters
    ----------
    color
        An annotation column, or a gene's id or symbol (a sample's name, on a gene map).

    Returns
    -------
    pandas.DataFrame
        A row for each mapped item: ``name``, ``x``, ``y``, and ``value`` if ``color`` is given.
        Genes that have symbols also get ``symbol``.
    """
    items, coords = mapped_items(adata, basis, axis)
    table = pd.DataFrame({"name": items.names, "x": coords[:, 0], "y": coords[:, 1]})
    if items.axis == "var" and symbol_column(adata):
        table["symbol"] = item_labels(items)
    return table if color is None else table.assign(value=annotation(items, color))


@with_help
def hulls(adata: AnnData, basis: str, groupby: str, *, axis: Axis | None = None) -> pd.DataFrame:
    """Return the corners of each group's convex hull on a map.

    Parameters
    ----------
    groupby
        The column with the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each corner, in drawing order: ``group``, ``name``, ``x``, ``y``.
    """
    from exprmap.core.embedding.hulls import hull_corners

    items, coords = mapped_items(adata, basis, axis)
    labels = items.labels(select(adata, axis=items.axis, groupby=groupby).source)
    corners = [rows[hull_corners(coords[rows])] for rows in members(labels.codes).values()]
    rows = np.concatenate([np.empty(0, int), *corners])
    x, y = coords[rows].T
    return pd.DataFrame({"group": labels[rows], "name": items.names[rows], "x": x, "y": y})


@with_help
def colors(adata: AnnData, groupby: str, *, axis: Axis | None = None) -> pd.DataFrame:
    """Return each group's colour: from ``uns["<groupby>_colors"]``, or else the default.

    Parameters
    ----------
    groupby
        The column with the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each group: ``group`` and ``color``, as ``#rrggbb``.
    """
    items = select(adata, axis=axis, groupby=groupby)
    # Stored colours go by all of a column's categories, used or not.
    groups = as_labels(
        pd.Categorical(items.unmasked().column(items.source)).categories.to_numpy(object)
    )
    chosen = list(adata.uns.get(f"{items.source}_colors", ()))
    if len(chosen) >= len(groups):
        from matplotlib.colors import to_hex

        chosen = [to_hex(color) for color in chosen[: len(groups)]]
    else:
        chosen = palette(len(groups))
    table = pd.DataFrame({"group": np.asarray(groups, object), "color": chosen})
    return table.dropna().drop_duplicates("group", ignore_index=True)


@with_help
def map_caveat(adata: AnnData, basis: str = "tsne", *, axis: Axis | None = None) -> str:
    """Say if a map was made on genes that were chosen by label.

    Returns
    -------
    str
        The sentence that plots print under such a map; empty for any other map.
    """
    items = select(adata, axis=axis, basis=basis)
    # Our own maps know what they were made on, whatever genes have been dropped since.
    params = stored_params(adata, items.source)
    choice = GeneChoice.recorded_in(params) if params else items.gene_choice
    return choice.caveat("so it would separate even in noise") if choice else ""


@with_help
def sweep(
    adata: AnnData, key: str | None = None, *, groupby: str | Sequence[str] | None = None
) -> pd.DataFrame:
    """Return the scores of each setting of :func:`exprmap.tl.ssp` or :func:`exprmap.tl.sgi`.

    Parameters
    ----------
    groupby
        The groupings to score, on the stored maps; by default those given to the tool.

    Returns
    -------
    pandas.DataFrame
        A row for each grouping and setting, with ``chosen`` marking each grouping's best map.
    """
    key, entry = stored(adata, key, "ssp", "sgi", allow_subset=groupby is not None)
    if groupby is None:
        return entry.get("by_grouping", entry["sweep"]).reset_index(drop=True)
    from exprmap.core.embedding.sweep import score_sweep

    items, _ = mapped_items(adata, key, None)
    maps = np.hsplit(items.kept_array(key, "maps"), len(entry["sweep"]))
    tables = []
    for name in np.atleast_1d(groupby).tolist():
        codes = items.labels(select(adata, axis=items.axis, groupby=name).source).codes
        scores = score_sweep(maps, entry["sweep"], codes, entry["params"]["select_by"])
        tables.append(entry["sweep"].assign(**scores, groupby=name))
    return pd.concat(tables, ignore_index=True)


@with_help
def density(
    adata: AnnData, groupby: str = "dbscan", basis: str | None = None, *, axis: Axis | None = None
) -> pd.DataFrame:
    """Return smooth density contours around each group on a map.

    Parameters
    ----------
    groupby
        The column with the groups.
    basis
        The map; by default the one on which the groups were found, or ``"tsne"``.

    Returns
    -------
    pandas.DataFrame
        A row for each corner, in drawing order: ``group``, ``level`` (1, which encloses all
        members, to 4), ``piece`` (a number for each closed line), ``x`` and ``y``.
    """
    from exprmap.core.embedding.density import density_outlines, shading_bandwidth

    grouped = select(adata, axis=axis, groupby=groupby)
    basis = basis or stored_params(adata, grouped.source).get("basis") or "tsne"
    items, coords = mapped_items(adata, basis, grouped.axis)
    groups = items.labels(grouped.source)
    bandwidth = shading_bandwidth(coords[groups.codes >= 0])
    lines = [
        (code, level, line)
        for code, rows in members(groups.codes).items()
        for level, line in density_outlines(coords[rows], bandwidth)
    ]
    piece = np.repeat(np.arange(len(lines)), [len(line) for *_, line in lines])
    codes, levels = np.array([line[:2] for line in lines], int).reshape(-1, 2)[piece].T
    x, y = np.vstack([np.empty((0, 2)), *(line for *_, line in lines)]).T
    group = pd.Categorical.from_codes(codes, groups.categories)
    return pd.DataFrame({"group": group, "level": levels, "piece": piece + 1, "x": x, "y": y})
