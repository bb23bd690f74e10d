"""Groupings, and the neighbour edges behind mini-groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Items, select, stored, stored_params
from exprmap._axis.selecting import mapped_items, warn_if_stale
from exprmap._lookup.symbols import item_labels, match_genes
from exprmap._utils.messages import suggestion
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData


@with_help
def groups(adata: AnnData, groupby: str = "minigroup", *, axis: Axis | None = None) -> pd.DataFrame:
    """List the members of each group.

    Parameters
    ----------
    groupby
        The column with the groups.

    Returns
    -------
    pandas.DataFrame
        A row for each item, sorted by group with the unassigned last: ``group``, ``name``.
    """
    items = select(adata, axis=axis, groupby=groupby)
    warn_if_stale(items)
    table = pd.DataFrame({"group": items.labels(items.source), "name": items.names})
    return table.sort_values("group", kind="stable", ignore_index=True)


@with_help
def edges(
    adata: AnnData,
    basis: str = "neighbor_map",
    *,
    groupby: str | None = None,
    names: str | Sequence[str] | None = None,
    axis: Axis | None = None,
) -> pd.DataFrame:
    """Return the line from each item to its nearest neighbour, on a map.

    Parameters
    ----------
    groupby
        The mini-groups; by default those for which the map was made.
    names
        Keep only the trees that hold these items. Genes may be named by ``var["symbol"]``.

    Returns
    -------
    pandas.DataFrame
        A row for each edge: ``source``, ``target``, ``group``, ``x``, ``y``, ``x_end``, ``y_end``,
        ``support`` (missing until :func:`exprmap.tl.stability` has run), and ``named``, the name
        by which the source was asked for.
    """
    wanted = [] if names is None else np.atleast_1d(names).astype(str).tolist()
    if axis is None and wanted and not adata.obs_names.isin(wanted).any():
        axis = "var" if {f"X_{basis}", f"X_gene_{basis}"} & set(adata.varm) else None
    items, coords = mapped_items(adata, basis, axis)
    if groupby is None:
        made_for = stored_params(adata, items.source).get("groupby")
        is_minigroups = stored_params(adata, made_for or "").get("tool") == "minigroups"
        groupby = made_for if made_for and is_minigroups else "minigroup"
    groupby = stored(
        adata,
        select(adata, axis=items.axis, groupby=groupby).source,
        "minigroups",
        allow_subset=True,
    )[0]

    source, target = items.pairs(f"{groupby}_neighbors").nonzero()
    support = np.full(len(source), np.nan)
    if len(source) and f"{groupby}_support" in getattr(adata, f"{items.axis}p"):
        support = np.asarray(items.pairs(f"{groupby}_support")[source, target]).ravel()
    labels, named = items.labels(groupby), _named(items, wanted)
    table = pd.DataFrame(
        {"source": items.names[source], "target": items.names[target], "group": labels[source]}
    )
    table[["x", "y", "x_end", "y_end"]] = np.hstack([coords[source], coords[target]])
    table = table.assign(support=support, named=pd.Categorical(named[source]))
    if wanted:
        table = table[table["group"].isin(labels[pd.notna(named)].dropna())]
    table = table.reset_index(drop=True)
    table.attrs.update(axis=items.axis, groupby=groupby)
    return table


def _named(items: Items, wanted: list[str]) -> np.ndarray:
    """Return each item the name by which it was asked for. A symbol may name several probes."""
    found = match_genes(items.adata, wanted) if items.axis == "var" else None
    named = np.full(len(items), None)
    for place, name in enumerate(wanted):
        matches = items.names == name if found is None else np.isin(items.rows, found[place])
        if not matches.any():
            raise ValueError(
                f"No {items.noun} on the map '{items.source}' is named '{name}'. "
                + suggestion(name, [*items.names, *item_labels(items)])
            )
        named[matches] = name
    return named
