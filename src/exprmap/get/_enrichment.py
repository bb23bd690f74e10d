"""Enrichment tests, in the order of their heat map."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import stored
from exprmap._utils.checks import whole_number
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData


@with_help
def enrichment(
    adata: AnnData, key: str | None = None, *, significant: bool = False, n_top: int | None = None
) -> pd.DataFrame:
    """Return the tests of :func:`exprmap.tl.enrichment`, strongest first.

    Parameters
    ----------
    significant
        Return only the significant pairs.
    n_top
        Keep only this many labels or gene sets: each group's strongest, then its second, and so on.

    Returns
    -------
    pandas.DataFrame
        The stored table, with ``share`` (of the label's items that are in the group) and
        ``misplaced`` (the group has such items, but is enriched for other labels only). The
        categories of ``label`` are ordered so that a heat map has a diagonal.
    """
    entry = stored(adata, key, "enrichment")[1]
    table = entry["table"].assign(share=lambda rows: rows["overlap"] / rows["label_size"])
    named = table.groupby("group", observed=True)["significant"].transform("any")
    strays = (table["overlap"] > 0) & (table["share"] <= 0.5) & ~table["significant"]
    table["misplaced"] = named & strays & bool(entry["params"].get("label"))
    table = table.sort_values(["p_value", "share"], ascending=[True, False], kind="stable")
    if n_top is not None:
        turn = table.groupby("group", observed=True).cumcount() + len(table) * ~table["significant"]
        in_turn = table["label"].iloc[np.argsort(turn.to_numpy(), kind="stable")]
        table = table[table["label"].isin(in_turn.unique()[: whole_number("n_top", n_top)])]
    homes = table.drop_duplicates("label").sort_values("group", kind="stable")
    table = table.assign(label=table["label"].cat.set_categories(homes["label"].tolist()))
    return (table[table["significant"]] if significant else table).reset_index(drop=True)
