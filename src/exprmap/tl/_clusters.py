"""Clusterings that choose their own number of clusters, and are tested against noise."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Items, Mask, Results, Rng, seed_from, select, stored_params, tool
from exprmap._axis.columns import flags
from exprmap._design import StudyDesign
from exprmap._lookup.annotations import classes_or_numbers, is_identifier, user_columns
from exprmap._provenance import columns_of, keys_made_by, mask_of, traits_of
from exprmap._utils.checks import number, one_of, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform
from exprmap.core.cluster.consensus import (
    N_FOLDS,
    STABLE,
    Consensus,
    find_consensus,
    finest_real_level,
)
from exprmap.core.cluster.dbscan import MAX_UNASSIGNED, MIN_SAMPLES, Search, search_eps
from exprmap.core.cluster.noise import noise_test, rows_used
from exprmap.core.cluster.regrouping import Params
from exprmap.core.groups import group_means
from exprmap.core.preprocess.scaling import fill_missing, is_flat, scalable
from exprmap.core.stats.replicates import combine
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.inputs import MIN_ITEMS, MapInput, map_input, on_map

# Genes vary along few directions, so fewer landmarks describe them, and fewer are tested.
_MAX_POINTS = {"obs": 600, "var": 200}
_MAX_TESTED = {"obs": 300, "var": 150}
# A clustering this near the best silhouette is worth pointing out.
_NEARLY_AS_GOOD = 0.05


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
    cut_from = _unproven_source(items)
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
    if reason := _why_no_test(items, n_null, cut_from):
        return _untested(reason), found.best
    how = {"zscore": params["scale"] == "zscore", "seed": params["seed"], "n_jobs": n_jobs}
    x = fill_missing(items.matrix())[0] if how["zscore"] else found.landmarks.points
    replicates = combine(units, found.landmarks.own)
    first = np.unique(replicates, return_index=True)[1]
    test = _against_noise(items, x[first], n_null, **how)
    if len(first) < len(x):
        # One of the replicates brings its own oddities, and their mean varies less than a lone
        # sample. Either can pass for clusters, so both must beat noise.
        of_means = _against_noise(items, group_means(x, replicates), n_null, **how)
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


@tool(makes="groups", needs_features=True)
def dbscan(
    adata: AnnData,
    basis: str = "tsne",
    *,
    eps: float | None = None,
    min_samples: int = MIN_SAMPLES,
    max_unassigned: float = MAX_UNASSIGNED,
    min_clusters: int = 2,
    n_null: int = 99,
    axis: Axis | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the clusters on a map by DBSCAN, and test them against noise.

    DBSCAN joins points that lie within a radius of each other, and leaves isolated points
    unassigned. Many radii are tried, and the one that separates the clusters best, by their mean
    silhouette, is chosen. With a mask, a subset is clustered again on the same coordinates. The
    p-value is that of :func:`exprmap.tl.consensus`: it tells whether the values behind the map hold
    clusters at all, and does not depend on the map or the radius.

    Parameters
    ----------
    {adata}
    {basis}
    eps
        A radius, in the map's units, to use in place of the best one.
    min_samples
        The number of items within the radius, itself included, that makes an item a core point.
    max_unassigned
        The largest share of items that the chosen radius may leave out of all clusters.
    min_clusters
        The chosen radius must yield at least this many clusters. Raise it where one distant group
        makes a coarse split score best.
    n_null
        The number of noise data sets. The smallest p-value is ``1 / (n_null + 1)``; 0 skips the
        test.
    {axis}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``obs["dbscan"]`` or ``var["gene_dbscan"]``, all missing if no radius qualifies.
        ``uns[key]`` holds the ``search`` table, ``eps``, ``n_clusters``, ``silhouette`` and
        ``p_value``. Where no fair test exists, that is NaN and ``p_value_note`` says why.
        ``n_tested`` counts the items that were tested.

    See Also
    --------
    exprmap.pl.landscape : Draw a map with its clusters and labels.
    exprmap.pl.dbscan_search : Draw how DBSCAN's radius was chosen.
    exprmap.get.dbscan_search : What each radius gave.
    exprmap.tl.consensus : Find clusters, and how many there are.

    References
    ----------
    Ester M, Kriegel HP, Sander J, Xu X (1996). A density-based algorithm for discovering clusters
    in large spatial databases with noise. *Proceedings of KDD*, 226-231.

    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.tsne(adata, n_restarts=1)
    >>> em.tl.dbscan(adata, n_null=19)
    >>> print(adata.uns["dbscan"]["p_value"])
    0.05
    """
    items = select(adata, axis=axis, mask_obs=mask_obs, mask_var=mask_var, basis=basis)
    key = items.key("dbscan", key_added)
    rules: dict[str, Any] = {
        "min_samples": whole_number("min_samples", min_samples, minimum=2),
        "max_unassigned": number("max_unassigned", max_unassigned, minimum=0, maximum=1),
        "min_clusters": whole_number("min_clusters", min_clusters, minimum=2),
    }
    if eps is not None and number("eps", eps) <= 0:
        raise ValueError(f"`eps` must be above 0, not {eps}.")
    n_null, seed = whole_number("n_null", n_null, minimum=0), seed_from(rng)
    if not np.array_equal(items.features, select(adata, axis=axis, basis=basis).features):
        raise ValueError(
            f"The map '{items.source}' fixes the {items.feature_noun}s, so only {items.noun}s can "
            "be masked here. Make another map to use others."
        )
    items = on_map(items, minimum=max(min_samples, MIN_ITEMS))

    found = search_eps(items.coords(items.source), eps=eps, n_jobs=n_jobs, **rules)
    cut_from = _unproven_source(items)
    if np.isnan(found.eps):
        note = (
            f"No clusters: no `eps` gives {min_clusters} or more with at most {max_unassigned:.0%} "
            f"of the {items.noun}s unassigned."
        )
        test: dict[str, Any] = {"p_value": 1.0, "p_value_note": note, "n_tested": 0}
    elif reason := _why_no_test(items, n_null, cut_from):
        test = _untested(reason)
    else:
        test = _test_values(items, n_null, seed, n_jobs)
    if test["p_value_note"] and (n_null or np.isnan(found.eps)):
        inform(test["p_value_note"])
    if eps is None and not test["p_value"] > ALPHA:
        _point_out_finer(found)

    results = Results(items, key, "dbscan", basis=items.source, eps=found.eps, **rules)
    results.note(n_null=n_null, seed=seed, cut_from=cut_from)
    results.groups(key, found.codes)
    results.summary(
        search=pd.DataFrame(found.table),
        eps=found.eps,
        n_clusters=found.codes.max() + 1,
        silhouette=found.silhouette,
        **test,
    )
    return results.commit(copy)


def _test_values(items: Items, n_null: int, seed: int, n_jobs: int | None) -> dict[str, Any]:
    """Test the values behind the map against noise."""
    params = stored_params(items.adata, items.source)
    if traits_of(params.get("tool")).makes != "map":
        return _untested(
            f"'{items.source}' was not made by tl.tsne or another of exprmap's maps, so the "
            "values behind it are unknown. tl.consensus tests the values that you name."
        )
    if items.adata.X is None and not (items.layer or items.use_rep):
        return _untested("the values that were mapped are gone.")
    x = items.keep(rows_used(len(items), _MAX_TESTED[items.axis])).matrix()
    scale = params.get("scale", "none")
    x = fill_missing(x[scalable(x, scale)])[0]
    if len(x) < MIN_ITEMS or is_flat(x.T).all():
        return _untested(f"too few different {items.noun}s can be tested.")
    return _against_noise(items, x, n_null, zscore=scale != "none", seed=seed, n_jobs=n_jobs)


def _point_out_finer(found: Search) -> None:
    n_clusters, counts = found.codes.max() + 1, found.table["n_clusters"]
    is_finer = found.table["valid"] & (counts >= 2 * n_clusters)
    finer = np.where(is_finer, found.table["silhouette"], -np.inf)
    if finer.max() >= found.silhouette - _NEARLY_AS_GOOD:
        n_finer = counts[finer.argmax()]
        inform(
            f"Found {n_clusters} clusters. {n_finer} fit nearly as well (silhouette "
            f"{finer.max():.2f} against {found.silhouette:.2f}): set `min_clusters` to {n_finer} "
            "to get those."
        )


def _why_no_test(items: Items, n_null: int, cut_from: str | None) -> str | None:
    """Return the reason, if any, why the items cannot be tested fairly."""
    if items.gene_choice:
        return (
            f"{items.gene_choice.reason}, so they would form "
            f"clusters even in noise. {items.gene_choice.remedy}"
        )
    if cut_from:
        return (
            f"these {items.noun}s were picked as clusters of '{cut_from}', which are not known to "
            "beat noise, and pieces cut from noise look like clusters. Test all of them first."
        )
    return None if n_null else "`n_null` is 0."


def _untested(reason: str) -> dict[str, Any]:
    """Return the entries to store where there is no test."""
    return {"p_value": np.nan, "p_value_note": f"No p-value: {reason}", "n_tested": 0}


def _against_noise(items: Items, x: np.ndarray, n_null: int, **options: Any) -> dict[str, Any]:
    """Test the items' unscaled, complete values, and return the entries to store."""
    p_value = noise_test(x, max_points=_MAX_TESTED[items.axis], n_null=n_null, **options)
    n_tested, note = min(len(x), _MAX_TESTED[items.axis]), ""
    # With few noise data sets, even the smallest possible p-value is above the threshold.
    if p_value > max(ALPHA, 1 / (n_null + 1)):
        note = (
            f"These clusters may be chance: {counted(n_tested, items.noun)} cluster no "
            f"better than noise with their covariance (p = {p_value:.2g})."
        )
    return {"p_value": p_value, "p_value_note": note, "n_tested": n_tested}


def _unproven_source(items: Items) -> str | None:
    """Name the grouping from which the items were picked, unless the data has beaten noise."""
    adata, items = items.adata, items.unrecorded()
    tested = keys_made_by(adata, "dbscan", "consensus")
    earlier = {key: adata.uns[key] for key in tested if _covers(items, key)}
    if any(entry["p_value"] <= ALPHA for entry in earlier.values()):
        return None
    for key, entry in earlier.items():
        # The count on record also tells of clusters that were dropped from the object.
        if _are_whole_groups(items, key, entry["n_clusters"]):
            return key
        if cut_from := entry["params"].get("cut_from"):
            return cut_from
    groupings = [
        column
        for key in adata.uns
        if key not in tested and traits_of(stored_params(adata, key).get("tool")).makes == "groups"
        for column in columns_of(adata, key)
        if column in items.frame and items.frame[column].dtype == "category"
    ]
    picked = next((name for name in groupings if _are_whole_groups(items, name)), None)
    return None if picked is None or _follow_an_annotation(items) else picked


def _covers(items: Items, key: str) -> bool:
    """Tell whether all the items took part in an earlier clustering."""
    took_part = mask_of(items.adata, key, items.axis)
    return key in items.frame and (took_part is None or bool(took_part[items.rows].all()))


def _are_whole_groups(items: Items, column: str, n_groups: int = 0) -> bool:
    """Tell whether the items are some, but not all, of a column's groups."""
    everyone, ours = items.unmasked().labels(column), items.labels(column)
    whole = (ours.codes >= 0).all() and everyone.isin(ours.categories).sum() == len(items)
    return bool(whole and len(ours.categories) < max(n_groups, len(everyone.categories)))


def _follow_an_annotation(items: Items) -> bool:
    """Tell whether the items are classes of the user's, which good groups would match too."""
    return any(
        not isinstance(classes_or_numbers(items.unmasked(), name), np.ndarray)
        and _are_whole_groups(items, name)
        for name in user_columns(items)
        # A column of True and False is most likely the mask itself.
        if flags(items.frame, name) is None and not is_identifier(items, name)
    )
