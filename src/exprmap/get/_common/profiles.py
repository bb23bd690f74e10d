"""The profiles of gene clusters across the samples, and their averages over replicates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis.columns import column_kind
from exprmap._axis.items import Items, Mask
from exprmap._axis.selecting import select, warn_if_stale
from exprmap._design.sheet import column_meaning
from exprmap._lookup.annotations import user_columns
from exprmap._lookup.times import Times, sample_times
from exprmap._provenance import keys_made_by, stored_params, why_stale
from exprmap._utils.arrays import dense
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import listed
from exprmap.core.preprocess.scaling import scale_items
from exprmap.core.preprocess.variance import feature_variances
from exprmap.core.som.profiles import node_means

if TYPE_CHECKING:
    from anndata import AnnData

_USUAL_CLUSTERS = ("gene_consensus", "gene_kmeans", "gene_som_metacluster", "gene_hierarchical")
_MAX_CONDITIONS = 6


@dataclass(frozen=True)
class GeneClusters:
    """Clustered genes, their ``values`` in the ``samples``, and each cluster's mean z-score."""

    genes: Items
    samples: Items
    labels: pd.Categorical
    values: Any
    means: np.ndarray

    @classmethod
    def find(
        cls, adata: AnnData, column: str | None, layer: str | None = None, mask_obs: Mask = None
    ) -> GeneClusters:
        """Look up a column of ``var``; by default the clusters that a tool has left there."""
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
        means = _mean_z_scores(values, labels.codes, len(labels.categories))
        return cls(genes, samples_of(genes), labels, values, means)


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


def samples_of(genes: Items) -> Items:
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


@dataclass(frozen=True)
class Replicates:
    """Which samples are averaged: those of one group, at one time if there are ``times``."""

    groupby: str | None
    groups: pd.Categorical
    times: Times | None

    @classmethod
    def of(cls, samples: Items, time: str | None, groupby: str | None) -> Replicates:
        """In a time course, ``groupby`` is by default the condition that was followed over time."""
        times = None if time is None else sample_times(samples, time)
        if groupby is None and time is not None and times is not None:
            groupby = _condition(samples, time, times.values)
        elif groupby == time or (groupby == "none" and groupby not in samples.frame):
            groupby = None
        if groupby is None:
            alike = samples.names if times is None else np.full(len(samples), "all")
            return cls(None, pd.Categorical(alike, pd.unique(alike)), times)
        groups = samples.labels(groupby)
        if not len(groups.categories):
            raise UnsuitableDataError(f"'{groupby}' is missing for {listed(samples.names)}.")
        return cls(groupby, groups, times)

    def average(self, levels: np.ndarray) -> pd.DataFrame:
        """Average each row of ``levels``: ``profile`` (the row), ``group``, ``time``, and so on."""
        times = np.zeros(len(self.groups)) if self.times is None else self.times.values
        parts = pd.DataFrame(levels.T).groupby([self.groups, times], observed=True)
        means = parts.mean()
        profile, point = np.indices(means.shape[::-1]).reshape(2, -1)
        at = means.index.get_level_values(1).to_numpy(float)[point]
        table = pd.DataFrame(
            {"profile": profile, "group": means.index.get_level_values(0).array[point]}
        )
        if self.times is not None:
            stages = self.times.stages
            codes = at.astype(int) if stages else np.full(len(at), -1)
            stage = pd.Categorical.from_codes(codes, pd.Index(stages, dtype=object))
            table = table.assign(time=at, stage=stage)
        columns = {"mean": means, "sd": parts.std(), "n_samples": parts.count()}
        table = table.assign(**{name: part.to_numpy().T.ravel() for name, part in columns.items()})
        table.attrs.update(
            groupby=self.groupby or "", time_title=self.times.title if self.times else ""
        )
        return table


def _condition(samples: Items, time: str, times: np.ndarray) -> str | None:
    """Find the column with a few classes, such as strains, that were each followed over time."""
    found: list[tuple[bool, int, str]] = []
    for name in user_columns(samples):
        column = samples.frame[name].iloc[samples.rows]
        role = column_meaning(name, column)
        if (
            name == time
            or column_kind(column) != "classes"
            or role in ("subject", "source", "technical")
        ):
            continue
        n_times = pd.Series(times).groupby(pd.factorize(column.astype(str))[0]).nunique()
        if 2 <= len(n_times) <= _MAX_CONDITIONS and n_times.min() >= 2 and column.notna().all():
            found.append((role != "biological", len(found), name))
    return min(found)[2] if found else None
