"""Suspect labels, ranked for a second look."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from exprmap._axis import select, stored, stored_params
from exprmap._utils.checks import one_of
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData

_MODEL_COLUMNS = ("verdict", "score", "separation", "p_value", "swapped_with")


@with_help
def outliers(
    adata: AnnData, key: str | None = None, *, part: Literal["flagged", "all", "labels"] = "flagged"
) -> pd.DataFrame:
    """Return the samples that :func:`exprmap.tl.outliers` flagged, most suspect first.

    Parameters
    ----------
    part
        ``"flagged"`` for those samples, ``"all"`` for every sample that has a rank, or ``"labels"``
        for each ``label``'s ``size``, ``separation`` and ``status``. After the vote, the samples
        that are flagged only for their cluster follow the others in both.

    Returns
    -------
    pandas.DataFrame
        A row for each sample: ``name``, its given ``label``, the ``suggested`` one, the
        ``evidence`` in words, the flags ``outlier`` and ``off_cluster``, the ``verdict``, the
        ``score``, the ``separation`` of its class from the likeliest other in standard deviations,
        a ``p_value`` that allows for all samples having been tried, the sample that it was
        ``swapped_with``, its ``cluster`` and the ``cluster_label``.
        Flagged samples also have their neighbours' ``votes`` for the suggestion
        and their ``own_votes``, and the distance to the nearest sample of either label
        (``distance_own``, ``distance_suggested``).
    """
    if key is None and stored_params(adata, "outlier"):
        key = "outlier"
    key, entry = stored(adata, key, "outliers", allow_subset=True)
    if one_of("part", part, ("flagged", "all", "labels")) == "labels":
        return entry["labels"].reset_index(drop=True)
    params = entry["params"]
    # The rank ties a sample to its row, whatever it has since been renamed to.
    ranks = select(adata, axis=params["axis"]).column(f"{key}_rank").dropna().sort_values()
    table = entry["table"].iloc[ranks.to_numpy(int) - 1].reset_index(drop=True)
    renamed = dict(zip(table["name"], ranks.index, strict=True))
    table["name"] = pd.Series(ranks.index, dtype=object)
    # Release 0.1.0 stored none of these, and 0.2.0 no p-value.
    table = table.assign(**{name: None for name in _MODEL_COLUMNS if name not in table})
    table["swapped_with"] = (
        table["swapped_with"].astype(object).map(lambda old: renamed.get(old, old))
    )
    if part == "flagged" and params.get("method") == "model":
        table = table[table["outlier"].fillna(False).astype(bool)]
    evidence = [_evidence(row, params) for row in table.itertuples()]
    table.insert(3, "evidence", pd.Series(evidence, table.index, dtype=object))
    return table


def _evidence(row: Any, params: Mapping[str, Any]) -> str:
    clauses = []
    if pd.notna(row.swapped_with):
        clauses.append(f"it and '{row.swapped_with}' each fit the other's label")
    elif row.verdict == "another class":
        clauses.append(f"a model of the other samples takes it for '{row.suggested}'")
    elif row.verdict == "between classes":
        clauses.append(f"it lies between '{row.label}' and '{row.suggested}'")
    elif row.verdict == "unlike any class":
        clauses.append("it is far from its own class, and fits no other")
    if pd.notna(row.votes):
        neighbours = f"{params['n_neighbors']} nearest neighbours"
        clauses.append(f"{row.votes} of its {neighbours} are '{row.suggested}'")
    if pd.notna(row.off_cluster) and row.off_cluster:
        clauses.append(f"its cluster, {row.cluster}, is enriched for '{row.cluster_label}'")
    return "; ".join(clauses)
