"""Gene clusters as the samples see them: their profiles, central genes and annotations."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from exprmap._axis import Items, Mask, select
from exprmap._lookup.annotations import (
    classes_or_numbers,
    is_gene_column,
    is_identifier,
    user_columns,
)
from exprmap._lookup.symbols import find_genes, gene_labels, gene_values, item_labels, strongest
from exprmap._utils.checks import whole_number
from exprmap.core.stats.correlation import correlations_with
from exprmap.core.stats.significance import ALPHA
from exprmap.get._common.help import with_help
from exprmap.get._common.profiles import GeneClusters, Replicates, enriched_sets

if TYPE_CHECKING:
    from anndata import AnnData

# In a large cohort, an annotation can beat chance and still explain next to nothing.
_MIN_SHARE = 0.1
_MIN_FOR_ODD_SAMPLE, _ODD_SHARE = 6, 2 / 3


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
    clusters = GeneClusters.find(adata, genes, layer, mask_obs)
    n_central = whole_number("n_central", n_central)
    samples, symbols = clusters.samples, item_labels(clusters.genes)
    if annotations is None:
        annotations = [name for name in user_columns(samples) if not is_identifier(samples, name)]
    followed = _associations(samples, np.atleast_1d(annotations).tolist(), clusters.means)
    sets, rows = enriched_sets(adata, clusters.genes.source), []
    for code, name in enumerate(clusters.labels.categories):
        members, profile = np.flatnonzero(clusters.labels.codes == code), clusters.means[code]
        fits = pd.Series(np.nan, members)
        if not np.isnan(profile).all():
            fits[:] = correlations_with(clusters.values[members].T, profile)[0]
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
    return pd.DataFrame(rows).astype({"cluster": clusters.labels.dtype})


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
        clusters = GeneClusters.find(adata, genes, layer, mask_obs)  # type: ignore[arg-type]
        samples, levels, source = clusters.samples, clusters.means, clusters.genes.source
        names, sizes = clusters.labels.categories, np.bincount(clusters.labels.codes)
    else:
        samples, source = select(adata, layer=layer, mask_obs=mask_obs), ""
        found = find_genes(adata, np.atleast_1d(genes).tolist())
        if not found:
            raise ValueError("`genes` is empty.")
        rows = pd.unique(np.array([strongest(samples, probes) for probes in found]))
        names, sizes = pd.Index(gene_labels(adata)[rows]), np.ones(len(rows), int)
        names = names.where(~names.duplicated(keep=False), names + " " + adata.var_names[rows])
        levels = gene_values(samples, rows).T
    replicates = Replicates.of(samples, time, groupby)
    table, sets = replicates.average(levels), enriched_sets(adata, source)
    codes = table["profile"].to_numpy()
    table["profile"] = pd.Categorical.from_codes(codes, names)
    table.insert(1, "size", sizes[codes])
    table.insert(2, "gene_set", np.array([sets.get(name, "") for name in names], object)[codes])
    table.attrs.update(genes=source, value_title="Mean z-score" if source else "Expression")
    return table
