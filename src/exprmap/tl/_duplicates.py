from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Items, Mask, Results, select, tool
from exprmap._lookup.counts import counts_beside, values_as_read
from exprmap._utils.checks import number, one_of
from exprmap._utils.memory import require_memory
from exprmap.core.groups import largest_first, members
from exprmap.core.neighbors.distances import between, prepare
from exprmap.core.neighbors.duplicates import LIKENESS_METRICS, first_equal_rows, joined, near_pairs
from exprmap.core.neighbors.libraries import best_counted, dispersion, poisson_pairs
from exprmap.tl._common.inputs import distance_input

# Two draws from one library have a dispersion of 1. A copy, however it was scaled, has far less.
_POISSON_RANGE = (0.5, 2.0)


@tool(any_values=True)
def duplicates(
    adata: AnnData,
    label: str | None = None,
    *,
    metric: str = "spearman",
    tolerance: float = 0.02,
    max_distance: float | None = None,
    axis: Axis = "obs",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find repeated or near-identical samples, which make any grouping look better than it is.

    It finds columns that were copied, even if they were rescaled afterwards. With counts, raw or
    normalised, it also finds one library that was sequenced twice and given two names. Such samples
    differ by counting noise alone.

    Parameters
    ----------
    {adata}
    label
        The column that says which samples belong together. Lanes of one library that share it
        are technical replicates.
    metric
        A distance without ``abs_`` or ``anti_``. The default also finds a copy that was rescaled
        or logged, and is not swayed by a few very high values. ``"identical"`` finds equal values
        only, but takes linear time and keeps sparse data sparse.
    tolerance
        Two items are copies if their distance is at most this share of the usual spacing: the
        median distance to the second-nearest neighbour.
    max_distance
        A fixed bound on the distance, in place of ``tolerance``.
    {axis}
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes each set of copies to ``obs["duplicates"]`` (missing for all other samples), and
        marks all but each set's first in ``obs["duplicates_redundant"]``. Technical replicates
        that make up a whole label are in no set.
        ``uns["duplicates"]["table"]`` is that of :func:`exprmap.get.duplicates`.

    See Also
    --------
    exprmap.get.duplicates : The results as a table.
    exprmap.tl.sample_qc : Check the quality of each sample.

    Examples
    --------
    Four of these samples are exact copies of others.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.duplicates(adata)
    >>> em.get.duplicates(adata)[["name", "duplicate_of"]]
           name duplicate_of
    0  liver_19     liver_15
    1  liver_22     liver_16
    2  liver_20     liver_17
    3  liver_21     liver_18
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    key = items.key("duplicates", key_added)
    one_of("metric", metric, [*LIKENESS_METRICS, "identical"])
    tolerance = number("tolerance", tolerance, minimum=0, maximum=1)
    if max_distance is not None:
        max_distance = number("max_distance", max_distance, minimum=0)
    if metric == "identical":
        x = items.matrix(keep_sparse=True, compact=True)
        near, bound = np.empty((0, 2), int), 0.0
        first_equal = first_equal_rows(x)
    else:
        require_memory(
            # Ranking holds several working copies.
            8 * 8 * len(items) * len(items.feature_names),
            f"Comparing {len(items):,} x {len(items.feature_names):,} values",
            "Select fewer genes with `mask_var`, or pass principal components as `use_rep`.",
        )
        items, x = distance_input(items, metric, minimum=2)
        first_equal = first_equal_rows(x)
        near, bound = near_pairs(
            x, first_equal, metric, tolerance=tolerance, max_distance=max_distance, n_jobs=n_jobs
        )
    labels = np.full(len(items), -1) if label is None else items.labels(label).codes.astype(int)
    everyone = np.arange(len(items))
    counts = None if metric == "identical" else _counts(items)
    lanes = np.empty((0, 2), int) if counts is None else poisson_pairs(counts)
    codes = joined(len(items), np.vstack([np.column_stack([everyone, first_equal]), near, lanes]))

    later = [(row, rows[:k]) for rows in members(codes).values() for k, row in enumerate(rows) if k]
    copies = np.array([row for row, _ in later], int)
    originals = np.array([earlier[0] for _, earlier in later], int)
    identical = first_equal[copies] == first_equal[originals]
    distances = [
        0.0 if same else between(prepare(x[[first]], metric), prepare(x[[row]], metric)).item()
        for row, first, same in zip(copies, originals, identical, strict=True)
    ]
    spreads = np.array([_min_dispersion(counts, *pair) for pair in later], float)
    is_drawn_again = (spreads > _POISSON_RANGE[0]) & (spreads < _POISSON_RANGE[1])
    is_lane = is_drawn_again & (labels[copies] == labels[originals]) & (labels[copies] >= 0)
    # Were a label's only replicates counted once, nothing could be tested.
    n_lanes = np.bincount(originals[is_lane], minlength=len(items))
    is_whole_label = n_lanes + 1 == np.bincount(labels + 1)[labels + 1]
    is_whole_label &= n_lanes == np.bincount(originals, minlength=len(items))
    codes = largest_first(np.where(np.isin(codes, codes[is_whole_label]), -1, codes))
    redundant = np.isin(everyone, copies) & (codes >= 0)
    table = pd.DataFrame(
        {
            "set": np.where(codes[copies] >= 0, (codes[copies] + 1).astype(str), ""),
            "name": items.names[copies],
            "duplicate_of": items.names[originals],
            "distance": np.array(distances, float),
            "identical": identical,
            "relation": np.select(
                [is_lane, is_drawn_again], ["technical replicate", "same library"], "copy"
            ),
            "dispersion": spreads,
        }
    )

    results = Results(
        items,
        key,
        "duplicates",
        label=label,
        metric=metric,
        tolerance=tolerance if max_distance is None else None,
        max_distance=bound,
        on_counts=counts is not None,
    )
    results.groups(key, codes)
    results.column(f"{key}_redundant", redundant)
    results.summary(table=table, n_redundant=int(redundant.sum()))
    results.names_in("table/name", "table/duplicate_of")
    return results.commit(copy)


def _counts(items: Items) -> np.ndarray | None:
    """Return the counts of the best-counted genes, if the samples' values are or were counts."""
    if items.axis != "obs" or items.use_rep:
        return None
    x, judged = values_as_read(counts_beside(items).unrecorded())
    return best_counted(x) if judged.kind == "counts" else None


def _min_dispersion(counts: np.ndarray | None, row: int, earlier: np.ndarray) -> float:
    """Compare with several of a set, since a copy of one lane is a copy all the same."""
    if counts is None:
        return np.nan
    return float(np.fmin.reduce([dispersion(counts[row], counts[k])[0] for k in earlier[:10]]))
