"""The cells, profiles and portraits of a self-organizing map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import select
from exprmap._lookup.annotations import annotation
from exprmap._lookup.stored_som import StoredSom
from exprmap._lookup.symbols import gene_labels, symbol_column
from exprmap._provenance import keys_made_by
from exprmap._utils.messages import suggestion
from exprmap.core.groups import contingency, members
from exprmap.core.preprocess.scaling import observed_mean, scale_items
from exprmap.core.som.matching import facing
from exprmap.core.som.profiles import node_means, node_spreads, standardised
from exprmap.get._common.help import with_help
from exprmap.get._common.profiles import Replicates, samples_of

if TYPE_CHECKING:
    from anndata import AnnData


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
        course = Replicates.of(samples_of(items), time, groupby).average(means)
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
    unlabelled = len(values.categories)
    labels = np.where(values.codes < 0, unlabelled, values.codes.astype(np.int64))
    counts = contingency(som.nodes, labels, (len(table), unlabelled + 1))
    shown = counts > 0
    shown[:, unlabelled] |= ~shown.any(axis=1)
    node, label = np.nonzero(shown)
    table = table.iloc[node].reset_index(drop=True)
    return table.assign(
        value=pd.Categorical.from_codes(np.where(label < unlabelled, label, -1), values.categories),
        count=counts[shown],
        share=counts[shown] / np.maximum(table["size"], 1),
    )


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
    chosen = _named(titles, names, "sample" if groupby is None else "group")

    cells = som.layout()[["node", "x", "y", "shape"]]
    portrait, node = np.repeat(chosen, len(cells)), np.tile(np.arange(len(cells)), len(chosen))
    table = cells.iloc[node].reset_index(drop=True)
    table.insert(0, "portrait", pd.Categorical(titles[portrait], titles[chosen].unique()))
    table.insert(1, "n_samples", np.array([len(part) for part in parts])[portrait])
    return table.assign(value=np.concatenate([levels[parts[k]].mean(axis=0) for k in chosen]))


def _named(titles: pd.Index, names: str | Sequence[str] | None, noun: str) -> np.ndarray:
    wanted = titles if names is None else pd.Index(np.atleast_1d(names).astype(str))
    if not len(wanted):
        raise ValueError(f"There is no {noun} to portray.")
    if len(absent := wanted[~wanted.isin(titles)]):
        raise ValueError(
            f"No {noun} on the map is named '{absent[0]}'. {suggestion(absent[0], titles)}"
        )
    return titles.get_indexer_for(wanted.unique())
