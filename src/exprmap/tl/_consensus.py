from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from exprmap._axis import Axis, Mask, Results, Rng, seed_from, select, tool
from exprmap._design import StudyDesign
from exprmap._utils.checks import one_of, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform
from exprmap.core.cluster.consensus import (
    N_FOLDS,
    STABLE,
    Consensus,
    find_consensus,
    finest_real_level,
)
from exprmap.core.cluster.regrouping import Params
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.stats.linear import class_means
from exprmap.core.stats.replicates import combine
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.map_input import MIN_ITEMS, MapInput, map_input
from exprmap.tl._common.noise_test import against_noise, unproven_source, untested, why_no_test

if TYPE_CHECKING:
    from anndata import AnnData

# Genes vary along few directions, so fewer landmarks describe them.
_MAX_POINTS = {"obs": 600, "var": 200}


def _find(x: Any, params: Params, n_jobs: int | None, units: np.ndarray | None = None) -> Consensus:
    return find_consensus(
        x,
        are_genes=params["axis"] == "obs" and not params.get("use_rep"),
        max_points=int(params["max_points"]),
        # The bootstrap repeats the whole vote many times, so one round of each view will do.
        n_rounds=1 if params.get("is_resample") else params.get("n_rounds"),
        min_levels=max(int(params.get("n_clusters") or 2), 2),
        units=units,
        fine=params["axis"] == "var",
        refine=params["axis"] == "obs",
        n_jobs=n_jobs,
    )


def _regroup(x: np.ndarray, params: Params, n_jobs: int | None) -> np.ndarray:
    found = _find(fill_missing(x)[0], params, n_jobs)
    return found.codes(int(params.get("n_clusters") or found.best))


@tool(makes="groups", regroup=_regroup)
def consensus(
    adata: AnnData,
    n_clusters: int | None = None,
    *,
    scale: str = "auto",
    n_rounds: int | None = None,
    max_points: int | None = None,
    n_null: int = 99,
    axis: Axis = "obs",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the clusters on which several methods agree, and test whether they are real.

    Use it to look for subtypes of samples, or for groups of genes, when you do not know how many
    there are. The data is clustered many times, by spectral, Louvain and Ward clustering, on
    different subsamples and on different views of the values, such as sets of genes. Each run votes
    on which items belong together. The votes are summarised as a tree, which is cut into the number
    of clusters that matches them best. Each possible cut is called a level. Each cluster of samples
    is then cut at any gaps of its own, which finds rare types. Close samples of one unit of the
    design, such as a patient, count once. Only the p-value depends on ``rng``.

    Parameters
    ----------
    {adata}
    n_clusters
        The level of the tree to take in place of the best one.
    scale
        ``"zscore"`` compares the shapes of profiles, and ``"none"`` their values. ``"auto"`` takes
        the first for genes, and the second for samples and for ``use_rep``.
    n_rounds
        The number of subsamples of each view, up to 10. By default there are 30 to 54 in all.
    max_points
        More items than this are pooled into as many landmarks, which are clustered in their
        place: 600 samples or 200 genes by default. Time grows with its square or faster.
    n_null
        The number of noise data sets. The smallest p-value is ``1 / (n_null + 1)``; 0 skips the
        test.
    {axis}
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obs["consensus"]`` and ``obs["consensus_confidence"]``; for genes, these are in
        ``var`` and start with ``gene_``. The confidence is the share of votes for an item's cluster
        against its closest rival, so 0.5 is a tie. ``uns[key]`` holds ``n_clusters``, the tables
        ``levels`` and ``tree``, and the ``p_value`` against Gaussian noise with the data's
        covariance. Where no fair test exists, that is NaN and ``p_value_note`` says why.
        ``separated`` tells whether the clusters have gaps between them, and are not cuts through
        a gradient. In the table ``gaps``, clusters without a gap between them share a ``group``,
        which is 0 for a cluster of one or two, which is too small to tell.

    See Also
    --------
    exprmap.get.consensus : The results as a table.
    exprmap.get.consensus_levels : The score of each number of clusters.
    exprmap.pl.consensus : Draw how often samples were clustered together.
    exprmap.tl.markers : Find the genes that mark each group.
    exprmap.tl.associations : Measure which annotations the groups follow.

    References
    ----------
    Monti S, Tamayo P, Mesirov J, Golub T (2003). Consensus clustering: a resampling-based method
    for class discovery and visualization of gene expression microarray data. *Machine Learning* 52,
    91-118.

    Blondel VD, Guillaume JL, Lambiotte R, Lefebvre E (2008). Fast unfolding of communities in large
    networks. *Journal of Statistical Mechanics*, P10008.

    Examples
    --------
    To save time, this takes half of the samples and skips the test against noise.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> adata = adata[::2].copy()
    >>> em.tl.consensus(adata, n_null=0)
    >>> em.get.consensus(adata)[["name", "cluster"]].head(3)
               name cluster
    0  cerebellum_1       2
    1  cerebellum_3       2
    2  cerebellum_5       2
    """
    items = select(
        adata, axis=axis, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var
    )
    key = items.key("consensus", key_added)
    if one_of("scale", scale, ("auto", "none", "zscore")) == "auto":
        scale = "zscore" if items.axis == "var" and not use_rep else "none"
    params: dict[str, Any] = {
        "n_clusters": _optional("n_clusters", n_clusters, 1),
        "scale": scale,
        "n_rounds": _optional("n_rounds", n_rounds, 1),
        "max_points": _optional("max_points", max_points, 20) or _MAX_POINTS[items.axis],
        "n_null": whole_number("n_null", n_null, minimum=0),
        "seed": seed_from(rng),
    }
    if (n_rounds or 0) > N_FOLDS:
        raise ValueError(f"`n_rounds` can be at most {N_FOLDS}, not {n_rounds}.")
    if len(items) < max(MIN_ITEMS, n_clusters or 0):
        raise UnsuitableDataError(
            f"Finding {n_clusters or 2:,} clusters takes at least "
            f"{max(MIN_ITEMS, n_clusters or 0):,} {items.noun}s, and there are {len(items):,}."
        )
    params["max_points"] = max(params["max_points"], 2 * (n_clusters or 0))
    values = map_input(items, scale)
    items = values.items

    unit, units = StudyDesign(items).units()
    how = {"axis": items.axis, "use_rep": use_rep, **params}
    found = _find(values.x, how, n_jobs, units if unit else None)
    chosen = params["n_clusters"] or found.best
    cut_from = unproven_source(items)
    test, finest = _test(values, found, units, params, cut_from, n_jobs)
    gaps = _gaps(found, chosen)
    levels = _levels(found, chosen, finest)
    if test["p_value_note"] and n_null:
        inform(test["p_value_note"])
    if others := levels["n_clusters"][levels["holds"] & ~levels["chosen"]].tolist():
        inform(
            f"Found {chosen} clusters of {items.noun}s. Other values of `n_clusters` that hold: "
            f"{', '.join(map(str, others))}."
        )

    results = Results(items, key, "consensus", **params)
    results.note(n_rounds=found.n_rounds, cut_from=cut_from, unit=unit or None)
    results.groups(key, found.codes(chosen))
    results.column(f"{key}_confidence", found.confidence(chosen))
    results.keep_array("leaf", found.landmarks.own[:, None])
    results.summary(
        n_clusters=chosen,
        separated=_are_separated(gaps) and not test["p_value"] > max(ALPHA, 1 / (n_null + 1)),
        gaps=gaps,
        levels=levels,
        tree=_tree(found, sorted({chosen, *levels["n_clusters"][levels["holds"]]})),
        matrix=found.matrix.astype(np.float32),
        linkage=found.tree,
        n_filled=values.n_filled,
        **test,
    )
    results.drop_pairs(f"{key}_support")
    return results.commit(copy)


def _optional(name: str, value: int | None, minimum: int) -> int | None:
    return None if value is None else whole_number(name, value, minimum=minimum)


def _test(
    values: MapInput,
    found: Consensus,
    units: np.ndarray,
    params: Params,
    cut_from: str | None,
    n_jobs: int | None,
) -> tuple[dict[str, Any], int]:
    """Return the entries of the test, and the finest level that passes it."""
    items, n_null = values.items, params["n_null"]
    if reason := why_no_test(items, n_null, cut_from):
        return untested(reason), found.best
    how = {"zscore": params["scale"] == "zscore", "seed": params["seed"], "n_jobs": n_jobs}
    x = fill_missing(items.matrix())[0] if how["zscore"] else found.landmarks.points
    replicates = combine(units, found.landmarks.own)
    first = np.unique(replicates, return_index=True)[1]
    test = against_noise(items, x[first], n_null, **how)
    if len(first) < len(x):
        # One of the replicates brings its own oddities, and their mean varies less than a lone
        # sample. Either can pass for clusters, so both must beat noise.
        of_means = against_noise(items, class_means(x, replicates), n_null, **how)
        test = max(test, of_means, key=lambda each: each["p_value"])
    leaves = found.landmarks.own[first]
    return test, 1 if test["p_value_note"] else finest_real_level(x[first], leaves, found, **how)


def _gaps(found: Consensus, level: int) -> pd.DataFrame:
    names, sizes = np.arange(1, level + 1).astype(str), np.bincount(found.codes(level))
    return pd.DataFrame({"cluster": names, "size": sizes, "group": found.separate_sets(level) + 1})


def _are_separated(gaps: pd.DataFrame) -> bool:
    """Tell whether there are gaps, and no run of clusters without any holds most of the items."""
    groups = gaps[gaps["group"] > 0].groupby("group")["size"]
    is_blend = (groups.count() > 1) & (groups.sum() > gaps["size"].sum() / 2)
    return groups.ngroups > 1 and not is_blend.any()


def _levels(found: Consensus, chosen: int, finest: int) -> pd.DataFrame:
    n_clusters = np.arange(2, len(found.cuts) + 1)
    stability = np.array([found.weakest(level) for level in n_clusters.tolist()])
    return pd.DataFrame(
        {
            "n_clusters": n_clusters,
            "agreement": found.agreement[1:],
            "stability": stability,
            "holds": ((stability >= STABLE) | (n_clusters == found.best)) & (n_clusters <= finest),
            "best": n_clusters == found.best,
            "chosen": n_clusters == chosen,
        }
    )


def _tree(found: Consensus, levels: list[int]) -> pd.DataFrame:
    tables, above = [], np.full(len(found.landmarks.own), "")
    for level in levels:
        codes = found.codes(level)
        _, first, sizes = np.unique(codes, return_index=True, return_counts=True)
        names = np.arange(1, level + 1).astype(str)
        nodes = found.cuts[level - 1, found.landmarks.own[first]]
        columns = {"n_clusters": level, "cluster": names, "parent": above[first], "size": sizes}
        tables.append(pd.DataFrame(columns | {"stability": found.stability[nodes], "node": nodes}))
        above = names[codes]
    return pd.concat(tables)
