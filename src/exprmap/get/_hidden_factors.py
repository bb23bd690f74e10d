"""The factors that nobody recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from exprmap._axis import select
from exprmap.get._common.help import with_help
from exprmap.get._stored import Entry, stored_table

if TYPE_CHECKING:
    from anndata import AnnData


@with_help
def hidden_factors(
    adata: AnnData, key: str | None = None, *, part: str = "factors"
) -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.hidden_factors`.

    Parameters
    ----------
    part
        ``"factors"``, or ``"items"`` for the samples' scores.

    Returns
    -------
    pandas.DataFrame
        ``"factors"`` has a row for each ``factor``: its ``share`` of the variance, the
        ``share_by_chance`` that noise would reach, its leading ``genes``, and the ``cause`` that
        their classes suggest, if any. ``label_overlap`` is the part of the label's effect that
        looks like the factor, and ``label_p_value`` tests the label allowing for this factor and
        those before it.

        ``"items"`` has a row for each sample: ``name``, ``hidden_1``, ``hidden_2``, ...
    """
    return stored_table(adata, key, "hidden_factors", part, factors="table", items=_scores)


def _scores(adata: AnnData, key: str, entry: Entry) -> pd.DataFrame:
    scores = {f"hidden_{k + 1}": column for k, column in enumerate(select(adata).array(key).T)}
    return pd.DataFrame({"name": adata.obs_names, **scores})
