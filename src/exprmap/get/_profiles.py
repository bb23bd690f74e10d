"""Profiles across the samples: of genes, of gene clusters, and of a self-organizing map's nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.special import fdtrc

from exprmap._axis import Items, Mask, column_kind, select
from exprmap._axis.scale_check import why_unfit
from exprmap._axis.selecting import warn_if_stale
from exprmap._design.sheet import column_meaning
from exprmap._lookup.annotations import (
    annotation,
    classes_or_numbers,
    is_gene_column,
    is_identifier,
    user_columns,
)
from exprmap._lookup.stored_som import StoredSom
from exprmap._lookup.symbols import (
    find_genes,
    gene_labels,
    gene_values,
    item_labels,
    strongest,
    symbol_column,
)
from exprmap._lookup.times import sample_times
from exprmap._provenance import keys_made_by, stored_params, why_stale
from exprmap._utils.arrays import dense
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed, suggestion, warn
from exprmap.core.groups import members
from exprmap.core.preprocess.scaling import is_flat, observed_mean, scale_items
from exprmap.core.preprocess.selection import feature_variances
from exprmap.core.som.matching import facing
from exprmap.core.som.profiles import node_means, node_spreads, standardised
from exprmap.core.stats.linear import correlations_with
from exprmap.core.stats.significance import ALPHA
from exprmap.get._help import with_help

_MIN_SAMPLES = 3
# In a large cohort, an annotation can beat chance and still explain next to nothing.
_MIN_SHARE = 0.1
_MIN_FOR_ODD_SAMPLE, _ODD_SHARE = 6, 2 / 3
_USUAL_CLUSTERS = ("gene_consensus", "gene_kmeans", "gene_som_metacluster", "gene_hierarchical")
_MAX_CONDITIONS = 6


@with_help
def similar_genes(
    adata: AnnData,
    gene: str,
    n: int = 20,
    *,
    opposite: bool = False,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
) -> pd.DataFrame:
    """List the genes whose values correlate best with one gene's, across the samples.

    Use it on a log scale. A gene counts only if it has values in half of the samples that have
    one for ``gene``.

    Parameters
    ----------
    gene
        An id or a symbol, in any letter case. Of several probes for a symbol, that with the
        highest mean is used, and none is listed.
    n
        The number of genes to list.
    opposite
        List the most negative correlations instead.

    Returns
    -------
    pandas.DataFrame
        ``gene``, ``symbol`` and Pearson's ``correlation``, the strongest first.
    """
    samples = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    n = whole_number("n", n)
    (probes,) = find_genes(adata, [gene])
    chosen = strongest(samples, probes)
    if len(probes) > 1:
        inform(f"Of {len(probes)} probes for '{gene}', '{adata.var_names[chosen]}' is the highest.")
    profile = gene_values(samples, np.array([chosen]))[:, 0]
    n_values = np.count_nonzero(~np.isnan(profile))
    if n_values < _MIN_SAMPLES or is_flat(profile[None])[0]:
        problem = "is the same in all samples" if n_values >= _MIN_SAMPLES else "has under 3 values"
        raise UnsuitableDataError(f"'{gene}' {problem}, so nothing can be said to move with it.")

    x = samples.matrix(keep_sparse=True)
    if layer is None and (problem := why_unfit(samples, x)):
        warn(problem)
    found, n_shared = correlations_with(x, profile)
    # A few shared samples would win by chance.
    usable = ~np.isnan(found) & (n_shared >= max(_MIN_SAMPLES, n_values / 2))
    usable &= ~np.isin(samples.features, probes)
    genes, found = samples.features[usable], found[usable]
    best = np.argsort(found if opposite else -found, kind="stable")[:n]
    return pd.DataFrame(
        {
            "gene": adata.var_names[genes[best]].to_numpy(object),
            "symbol": gene_labels(adata)[genes[best]],
            "correlation": found[best],
        }
    )


@with_help
def gene_clusters(
    adata: AnnData,
    genes: str | None = None,
    *,
    annotations: str | Sequence[str] | None = None,
    n_central: int = 5,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Describe each gene cluster by its central genes and the annotations that it follows.

    A cluster's profile is the mean of its genes' z-scores. This describes, and does not test:
    :func:`exprmap.tl.variance_explained` heeds blocks and repeated samples.

    Parameters
    ----------
    genes
        The column of ``var`` with the clusters; by default that of :func:`exprmap.tl.consensus`,
        :func:`exprmap.tl.kmeans` or :func:`exprmap.tl.som_metaclusters`.
    annotations
        The sample annotations to compare the profiles with; by default all of yours.
    n_central
        The number of central genes to name.

    Returns
    -------
    pandas.DataFrame
        A row for each ``cluster``: its ``size``; its ``coherence``, the mean correlation of its
        genes with its profile; the ``central_genes``, which correlate best; the annotation that it
        ``follows`` most (or ``"one sample"``), the ``share`` of the profile's variance that this
        explains, where it is ``highest``, and those that it ``also_follows``; and its most enriched
        ``gene_set``, once :func:`exprmap.tl.enrichment` has run.
    """
    clustered, labels, values, means = _gene_clusters(adata, genes, layer, mask_obs)
    n_central = whole_number("n_central", n_central)
    samples, symbols = _samples_of(clustered), item_labels(clustered)
    if annotations is None:
        annotations = [name for name in user_columns(samples) if not is_identifier(samples, name)]
    followed = _associations(samples, np.atleast_1d(annotations).tolist(), means)
    sets, rows = enriched_sets(adata, clustered.source), []
    for code, name in enumerate(labels.categories):
        members, profile = np.flatnonzero(labels.codes == code), means[code]
        fits = pd.Series(np.nan, members)
        if not np.isnan(profile).all():
            fits[:] = correlations_with(values[members].T, profile)[0]
        central = pd.unique(symbols[fits.sort_values(ascending=False, kind="stable").index])
        share, follows, highest = followed[code][0] if followed[code] else (np.nan, "", "")
        rows.append(
            {
                "cluster": name,
                "size": len(members),
                "coherence": fits.mean(),
                "central_genes": ", ".join(central[:n_central]),
                "follows": follows,
                "share": share,
                "highest": highest,
                "also_follows": ", ".join(each[1] for each in followed[code][1:]),
                "gene_set": sets.get(name, ""),
            }
        )
    return pd.DataFrame(rows).astype({"cluster": labels.dtype})


def _associations(
    samples: Items, names: list[str], profiles: np.ndarray
) -> list[list[tuple[float, str, str]]]:
    """List each profile's annotations, strongest first: adjusted R², name, and where it is high."""
    followed: list[list[tuple[float, str, str]]] = [[] for _ in profiles]
    table = pd.DataFrame(profiles.T)
    for name in names:
        values = classes_or_numbers(samples, name)
        known = table[pd.notna(values)]
        n = known.count()
        if pd.Series(values).nunique() < 2:
            continue
        if isinstance(values, pd.Categorical):
            parts = known.groupby(values.dropna(), observed=True)
            share, df = (
                parts.transform("mean")[known.notna()].var() / known.var(),
                parts.ngroups - 1,
            )
            highest = parts.mean().fillna(-np.inf).idxmax()
        else:
            ranks = pd.Series(values).rank().to_numpy()
            slopes = pd.Series(correlations_with(profiles.T, ranks)[0])
            share, df, highest = slopes**2, 1, np.where(slopes > 0, "high values", "low values")
        share, left = share.clip(upper=1), (n - df - 1).where(n > df + 1)
        p_values = fdtrc(df, left, share / df * left / (1 - share))
        adjusted = 1 - (1 - share) * (n - 1) / left
        evident = (p_values <= ALPHA / (len(names) * len(profiles))) & (adjusted >= _MIN_SHARE)
        for row in np.flatnonzero(evident):
            followed[row].append((adjusted[row], name, highest[row]))
    for found, (_, profile) in zip(followed, table.items(), strict=True):
        # One odd sample is enough to make a cluster of the genes that are off in it.
        squares, n = np.square(profile - profile.mean()), profile.count()
        if not found and n >= _MIN_FOR_ODD_SAMPLE and squares.sum() > 0:
            share, odd = squares.max() / squares.sum() * n / (n - 1), squares.argmax()
            side = "" if profile[odd] > profile.mean() else "all but "
            if share > _ODD_SHARE:
                found.append((share, "one sample", side + samples.names[odd]))
    return [sorted(found, key=lambda each: -each[0]) for found in followed]


@with_help
def profiles(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    time: str | None = None,
    groupby: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Return the profiles of gene clusters or of single genes, averaged over replicates.

    A cluster's profile is the mean of its genes' z-scores; a single gene keeps its values.

    Parameters
    ----------
    genes
        A column of ``var`` with clusters, or ids or symbols. By default the stored gene clusters.
    time
        The sample annotation with the time: numbers, dates, or text such as ``"Day8"`` and
        ``"30 min"``. Other text gives evenly spaced stages.
    groupby
        The sample annotation whose groups are averaged. With ``time`` it is by default the
        strain or condition that was followed over time, and ``"none"`` pools all samples.

    Returns
    -------
    pandas.DataFrame
        A row for each ``profile``, ``group`` (or sample) and time, with the profile's ``size`` in
        genes and its ``gene_set``, and the ``mean`` and ``sd`` of ``n_samples`` replicates. A time
        course also has ``time``, and ``stage`` if that is no number. ``attrs`` holds the
        ``groupby`` used, and titles for the time axis and the values.
    """
    if genes is None or is_gene_column(adata, genes):
        clustered, labels, _, levels = _gene_clusters(adata, genes, layer, mask_obs)  # type: ignore[arg-type]
        samples, source = _samples_of(clustered), clustered.source
        names, sizes = labels.categories, np.bincount(labels.codes)
    else:
        samples, source = select(adata, layer=layer, mask_obs=mask_obs), ""
        found = find_genes(adata, np.atleast_1d(genes).tolist())
        if not found:
            raise ValueError("`genes` is empty.")
        rows = pd.unique(np.array([strongest(samples, probes) for probes in found]))
        names, sizes = pd.Index(gene_labels(adata)[rows]), np.ones(len(rows), int)
        names = names.where(~names.duplicated(keep=False), names + " " + adata.var_names[rows])
        levels = gene_values(samples, rows).T
    table, sets = _replicate_means(samples, levels, time, groupby), enriched_sets(adata, source)
    codes = table["profile"].to_numpy()
    table["profile"] = pd.Categorical.from_codes(codes, names)
    table.insert(1, "size", sizes[codes])
    table.insert(2, "gene_set", np.array([sets.get(name, "") for name in names], object)[codes])
    table.attrs.update(genes=source, value_title="Mean z-score" if source else "Expression")
    return table


def _gene_clusters(
    adata: AnnData, column: str | None, layer: str | None, mask_obs: Mask
) -> tuple[Items, pd.Categorical, Any, np.ndarray]:
    """Return the clustered genes, their clusters and values, and each cluster's mean z-scores.

    ``column`` is one of ``var``; by default the clusters that a tool has left there.
    """
    column = column or next((name for name in _USUAL_CLUSTERS if name in adata.var), None)
    if column is None:
        raise ValueError(
            "There are no gene clusters yet. Run tl.consensus or tl.kmeans with `axis` 'var', "
            "or name a column of var."
        )
    genes = select(adata, axis="var", groupby=column, layer=layer, mask_obs=mask_obs)
    warn_if_stale(genes)
    labels = genes.labels(genes.source)
    if not len(labels.categories):
        raise UnsuitableDataError(f"No gene is in a cluster of '{genes.source}'.")
    genes, labels = replace(genes.keep(labels.codes >= 0), use_rep=None), labels.dropna()
    values = genes.matrix(keep_sparse=True)
    # Under an absolute correlation, a SOM's node also holds its profile's mirror image.
    som = stored_params(adata, genes.source).get("som", genes.source)
    if f"{som}_mirrored" in adata.var:
        mirrored = genes.column(f"{som}_mirrored").to_numpy(bool, na_value=False)
        values = sparse.diags(np.where(mirrored, -1.0, 1.0)) @ values
    return genes, labels, values, _mean_z_scores(values, labels.codes, len(labels.categories))


def _mean_z_scores(x: Any, codes: np.ndarray, n_clusters: int) -> np.ndarray:
    if sparse.issparse(x) and not np.isnan(x.data).any():
        spreads = np.sqrt(feature_variances(x.T)[0])
        rows = np.flatnonzero(spreads > 0)
        weights = sparse.csr_array(
            (1 / spreads[rows], (codes[rows], rows)), (n_clusters, len(codes))
        )
        sums, sizes = (weights @ x).toarray(), np.bincount(codes[rows], minlength=n_clusters)
        return (sums - sums.mean(axis=1, keepdims=True)) / np.where(sizes, sizes, np.nan)[:, None]
    scores = scale_items(dense(x), "zscore")
    return node_means(scores, codes, np.ones(len(codes)), n_clusters)


def _samples_of(genes: Items) -> Items:
    """Return the samples over which genes were analysed."""
    return select(genes.adata, layer=genes.layer or "X").keep(genes.features)


def enriched_sets(adata: AnnData, groupby: str) -> dict[str, str]:
    """Return each group's most enriched gene set, if ``tl.enrichment`` has found any."""
    for key in keys_made_by(adata, "enrichment"):
        params, table = adata.uns[key]["params"], adata.uns[key]["table"]
        if params["groupby"] == groupby and not params.get("label") and not why_stale(adata, key):
            best = table[table["significant"]].sort_values("p_value").drop_duplicates("group")
            return dict(zip(best["group"].astype(str), best["label"].astype(str), strict=True))
    return {}


def _replicate_means(
    samples: Items, levels: np.ndarray, time: str | None, groupby: str | None
) -> pd.DataFrame:
    """Average each row of ``levels`` over the samples of one group, at one time if there are any.

    In a time course, ``groupby`` is by default the condition that was followed over time.
    """
    times = None if time is None else sample_times(samples, time)
    if groupby is None and times is not None:
        groupby = _condition(samples, time, times.values)
    elif groupby == time or (groupby == "none" and groupby not in samples.frame):
        groupby = None
    alike = samples.names if times is None else np.full(len(samples), "all")
    groups = pd.Categorical(alike, pd.unique(alike)) if groupby is None else samples.labels(groupby)
    if not len(groups.categories):
        raise UnsuitableDataError(f"'{groupby}' is missing for {listed(samples.names)}.")
    when = np.zeros(len(groups)) if times is None else times.values
    parts = pd.DataFrame(levels.T).groupby([groups, when], observed=True)
    means = parts.mean()
    profile, point = np.indices(means.shape[::-1]).reshape(2, -1)
    table = pd.DataFrame(
        {"profile": profile, "group": means.index.get_level_values(0).array[point]}
    )
    if times is not None:
        table["time"] = means.index.get_level_values(1).to_numpy(float)[point]
        codes = table["time"].astype(int) if times.stages else np.full(len(table), -1)
        table["stage"] = pd.Categorical.from_codes(codes, pd.Index(times.stages, dtype=object))
    for name, part in {"mean": means, "sd": parts.std(), "n_samples": parts.count()}.items():
        table[name] = part.to_numpy().T.ravel()
    table.attrs.update(groupby=groupby or "", time_title=times.title if times else "")
    return table


def _condition(samples: Items, time: str | None, times: np.ndarray) -> str | None:
    """Find the column with a few classes, such as strains, that were each followed over time."""
    roles = {}
    for name in user_columns(samples):
        column = samples.frame[name].iloc[samples.rows]
        if name != time and column_kind(column) == "classes" and column.notna().all():
            n_times = pd.Series(times).groupby(pd.factorize(column.astype(str))[0]).nunique()
            if 2 <= len(n_times) <= _MAX_CONDITIONS and n_times.min() >= 2:
                roles[name] = column_meaning(name, column)
    names = [name for name in roles if roles[name] not in ("subject", "source", "technical")]
    return min(names, key=lambda name: roles[name] != "biological", default=None)


@with_help
def som_cells(adata: AnnData, key: str | None = None) -> pd.DataFrame:
    """Return the nodes of a self-organizing map.

    Returns
    -------
    pandas.DataFrame
        A row for each node: ``node``, ``row``, ``col``, the centre ``x``, ``y`` and the ``shape``
        of its cell, its ``size``, its members' mean ``score``, its mean distance to the nodes
        beside it (``u_distance``), and its ``metacluster``, missing until
        :func:`exprmap.tl.som_metaclusters` has run.
    """
    som = StoredSom.find(adata, key)
    return som.layout().assign(
        score=som.average(som.items.column(f"{som.key}_score").to_numpy(float)),
        u_distance=som.entry["nodes"]["u_distance"].to_numpy(),
        metacluster=som.metaclusters(),
    )


@with_help
def som_profiles(
    adata: AnnData, key: str | None = None, *, time: str | None = None, groupby: str | None = None
) -> pd.DataFrame:
    """Return the mean profile of each node's members, and their spread.

    The profiles are those that the map compares: scaled, standardised under a correlation, and
    turned to the node's side under an ``abs_`` distance. They come from the data as they are
    now, so they follow any subsetting.

    Parameters
    ----------
    time
        On a map of genes, the sample annotation with the time. Replicates are then averaged.
    groupby
        With ``time``, the groups to keep apart, as in :func:`profiles`.

    Returns
    -------
    pandas.DataFrame
        A row for each node and feature: ``node``, ``row``, ``col``, ``size``, ``feature`` (and its
        ``symbol``, if genes have any), its ``position`` from 1, ``mean`` and ``sd``. With ``time``,
        a row for each node, ``group`` and ``time`` or ``stage``, whose ``sd`` is that of the node's
        mean over ``n_samples`` replicates.
    """
    som = StoredSom.find(adata, key)
    items, metric = som.items, som.params["metric"]
    profiles = standardised(scale_items(items.matrix(), som.params["scale"]), metric)
    signs = np.ones(len(items))
    if metric.startswith("abs_"):
        signs[items.column(f"{som.key}_mirrored").to_numpy(bool)] = -1
    means = node_means(profiles, som.nodes, signs, len(som.grid))
    cells = som.layout()[["node", "row", "col", "size"]]
    if time is not None:
        if items.axis != "var" or items.use_rep:
            raise ValueError(f"A time course needs a map of genes, and '{som.key}' is none.")
        course = _replicate_means(_samples_of(items), means, time, groupby)
        table = cells.iloc[course.pop("profile")].reset_index(drop=True).join(course)
        table.attrs.update(course.attrs)
        return table
    if groupby is not None:
        raise ValueError("`groupby` applies only with `time`.")
    node, feature = np.indices(means.shape).reshape(2, -1)
    table = cells.iloc[node].reset_index(drop=True).assign(feature=items.feature_names[feature])
    if items.feature_noun == "gene" and symbol_column(adata):
        table["symbol"] = gene_labels(adata)[items.features[feature]]
    return table.assign(
        position=feature + 1,
        mean=means.ravel(),
        sd=node_spreads(profiles, som.nodes, signs, means).ravel(),
    )


@with_help
def som_annotation(adata: AnnData, color: str, key: str | None = None) -> pd.DataFrame:
    """Sum up an annotation over the nodes of a self-organizing map.

    Parameters
    ----------
    color
        An annotation column, or a gene's id or symbol (a sample's name, on a map of genes).

    Returns
    -------
    pandas.DataFrame
        ``node``, ``row``, ``col``, ``x``, ``y``, ``shape``, ``size`` and ``value``. For numbers
        there is a row for each node, with their mean. For labels there is a row for each label
        in a node, with its ``count`` and its ``share`` of the node; items without a label have a
        missing ``value``, and an empty node has one row with a count of 0.
    """
    som = StoredSom.find(adata, key)
    values, table = annotation(som.items, color), som.layout()
    if not isinstance(values, pd.Categorical):
        return table.assign(value=som.average(values))
    items = pd.DataFrame({"place": som.nodes, "value": values})
    counts = items.groupby(["place", "value"], observed=True, dropna=False).size()
    table = table.join(counts.rename("count").reset_index("value")).reset_index(drop=True)
    table["count"] = table["count"].fillna(0).astype(int)
    return table.assign(share=table["count"] / np.maximum(table["size"], 1))


@with_help
def som_portraits(
    adata: AnnData,
    groupby: str | None = None,
    key: str | None = None,
    *,
    names: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Return each sample's or group's portrait: the level of every node of a gene map in it.

    A level is the node's value in the sample, less its mean over the samples that trained the
    map. A group's portrait is the mean of its samples' portraits.

    Parameters
    ----------
    groupby
        A sample annotation; by default each sample has its own portrait.
    names
        The samples or groups to portray, in this order; by default all.

    Returns
    -------
    pandas.DataFrame
        A row for each portrait and node: ``portrait``, ``n_samples``, ``node``, ``x``, ``y``,
        ``shape`` and ``value``.
    """
    usual = key is None and "gene_som" in keys_made_by(adata, "som", "som_assign")
    som = StoredSom.find(adata, "gene_som" if usual else key)
    if som.items.axis != "var" or som.items.use_rep:
        raise ValueError(
            f"Portraits need a map of genes over their expression values, and '{som.key}' is "
            "none. Run tl.som with `axis` 'var'."
        )
    samples = select(adata, axis="obs")
    levels = samples.array(f"{som.key}_codes") - observed_mean(som.entry["codes"], axis=1)
    trained = ~np.isnan(levels[:, 0])
    samples, levels = samples.keep(trained), facing(levels[trained], som.params["metric"])
    if groupby is None:
        titles, parts = samples.names, list(np.arange(len(samples))[:, None])
    else:
        labels = samples.labels(groupby)
        titles, parts = labels.categories, list(members(labels.codes).values())
    chosen = _portrayed(titles, names, "sample" if groupby is None else "group")

    portraits = pd.DataFrame(
        {
            "portrait": pd.Categorical(titles[chosen], titles[chosen].unique()),
            "n_samples": [len(parts[k]) for k in chosen],
        }
    )
    table = portraits.merge(som.layout()[["node", "x", "y", "shape"]], how="cross")
    return table.assign(value=np.concatenate([levels[parts[k]].mean(axis=0) for k in chosen]))


def _portrayed(titles: pd.Index, names: str | Sequence[str] | None, noun: str) -> np.ndarray:
    wanted = titles if names is None else pd.Index(np.atleast_1d(names).astype(str))
    if not len(wanted):
        raise ValueError(f"There is no {noun} to portray.")
    if len(absent := wanted[~wanted.isin(titles)]):
        raise ValueError(
            f"No {noun} on the map is named '{absent[0]}'. {suggestion(absent[0], titles)}"
        )
    return titles.get_indexer_for(wanted.unique())
