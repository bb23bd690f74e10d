from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Items, Mask, Results, select, tool
from exprmap._design import Block, StudyDesign, copied_from, shuffle_note
from exprmap._design.contrasts import fit_counts, fit_values
from exprmap._utils.arrays import dense
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import inform, listed, warn
from exprmap.core.stats.confounding import Overlap
from exprmap.core.stats.gene_tests import f_test, marker_aucs, marker_p_values, marker_scores
from exprmap.core.stats.linear import Fit, in_blocks, unit_means
from exprmap.core.stats.replicates import Replicates
from exprmap.core.stats.significance import ALPHA, adjusted_p
from exprmap.tl._common.found_groups import clusters_behind
from exprmap.tl._common.gene_tests import (
    circularity,
    gene_columns,
    log2_factor,
)
from exprmap.tl._common.label_tests import class_labels

_MAX_ROWS = 500_000
_MIN_KEPT = _MAX_MARKERS = 200
# Without p-values, a marker stands this many standard errors above the other samples.
_MIN_SCORE = 3
_BYTES_PER_COMPARISON = 200
# The samples that are ranked for AUCs, in all and of each group.
_MAX_RANKED, _MIN_RANKED = 2000, 50
_MAX_VALUES_RANKED = 20_000_000


@tool
def markers(
    adata: AnnData,
    groupby: str,
    *,
    block: Block = None,
    n_top: int | None = None,
    trend: bool = True,
    p_values: bool | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the genes that set each group of samples apart from all the others.

    Genes that are high in one group alone rank first. The p-values are limma's, with voom's weights
    for counts. Clusters that were found in these same values get no p-values, because clusters
    differ in some genes even in random data. To compare two chosen groups, use
    :func:`exprmap.tl.contrasts`.

    Parameters
    ----------
    {adata}
    groupby
        The column with the groups: a label, or clusters. The values must be on a log scale.
    block
        The columns within which groups are compared, such as the donor or batch; one that is
        nested in the groups is the unit of replication. For a label they are those of the
        design by default, and ``"none"`` uses none.
    n_top
        The number of genes to keep for each group. By default all, while the table stays under
        500,000 rows.
    trend
        Shrink each gene's variance towards that of genes of a similar level, as limma-trend does.
        Counts get voom's weights instead.
    p_values
        ``False`` for groups that were found in these values by a tool that left no trace.
        ``True`` for a label that is mistaken for a clustering, or for a copy of one.
    {layer}
    {mask_obs}
    mask_var
        The genes to use. By default all, even if the groups were found on fewer.
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``uns["markers"]``, whose ``table`` :func:`exprmap.get.markers` describes. Its
        ``p_value_note`` says why there are no p-values, if there are none, and ``n_differential``
        counts the genes that differ between any of the groups at a false discovery rate of 5%.
        ``var["markers_background"]`` marks the genes against which
        :func:`exprmap.tl.enrichment` tests the markers for gene sets.

    See Also
    --------
    exprmap.get.markers : The results as a table.
    exprmap.pl.markers : Draw each group's best markers.
    exprmap.pl.heatmap : Draw a heat map of genes.
    exprmap.tl.contrasts : Test genes for differential expression.
    exprmap.tl.enrichment : Test groups for labels or gene sets.

    References
    ----------
    Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression
    in microarray experiments. *Statistical Applications in Genetics and Molecular Biology* 3,
    Article 3.

    Ritchie ME, et al. (2015). limma powers differential expression analyses for RNA-sequencing and
    microarray studies. *Nucleic Acids Research* 43, e47.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.markers(adata, "tissue")
    >>> em.get.markers(adata, groups="liver", n_top=3)[["gene", "log2_fold_change"]].round(1)
          gene  log2_fold_change
    0     TFR2               3.8
    1    CFHR4               4.9
    2  CYP4F11               2.3
    """
    # The samples and values are those of the grouping, but not the genes on which it was found.
    grouped = select(adata, axis="obs", layer=layer, mask_obs=mask_obs, groupby=groupby)
    genes = select(adata, layer=grouped.layer or "X", mask_var=mask_var)
    masks = grouped.masks | {"var": genes.masks["var"]}
    items = replace(grouped, use_rep=None, masks=masks, gene_choice=genes.gene_choice)
    key, groupby = items.key("markers", key_added), items.source
    n_top = None if n_top is None else whole_number("n_top", n_top)
    labels = class_labels(items, groupby)
    items, labels = items.keep(labels.codes >= 0), labels[labels.codes >= 0]
    codes, n_groups, n_genes = (
        labels.codes.astype(np.int64),
        len(labels.categories),
        len(items.features),
    )
    require_memory(
        _BYTES_PER_COMPARISON * n_groups * n_genes,
        f"Comparing {n_groups:,} groups on {n_genes:,} genes",
        "Use fewer groups, or fewer genes with `mask_var`.",
    )

    clusters = clusters_behind(items, groupby, guess=not p_values)
    note = circularity(items, clusters) or ("none were asked for." if p_values is False else "")
    # A batch may be just what the clusters are, so only the user can make it a block of theirs.
    study = StudyDesign(items, "none" if clusters and block is None else block)
    comparison = study.comparison(groupby, codes, None if clusters else copied_from(items))
    design = comparison.replicates
    if not design.is_free:
        inform(f"Comparing '{groupby}' {shuffle_note(design)}.")
    effects = fit_values(items, comparison)
    _check_comparable(effects.fit, labels.categories, groupby, design)
    tests = (None if note else fit_counts(items, comparison)) or effects
    scores, chances = marker_scores(effects.fit, trend=trend), np.full((n_groups, n_genes), np.nan)
    if not note:
        chances[:, tests.genes] = marker_p_values(tests.fit, trend=trend and not tests.weighted)
    if np.isnan(chances).all():
        no_replicates = f"'{groupby}' has no replicates when compared {shuffle_note(design)}."
        inform(note := f"No p-values: {note or no_replicates}")

    drawn = _drawn(codes, min(_MAX_RANKED, _MAX_VALUES_RANKED // n_genes))
    x = items.keep(drawn).matrix(keep_sparse=True, copy=False)
    # Blocks that hold the groups in equal shares bias no AUC, and would leave it few pairs.
    overlap = Overlap.of(codes, design.strata)
    within = block is not None or (overlap is not None and overlap.strength > 0)
    aucs = marker_aucs(x, codes[drawn], (design.strata * within)[drawn], n_groups, n_jobs)
    n_top = min(n_genes, n_top or max(_MIN_KEPT, _MAX_ROWS // n_groups))
    differences = effects.fit.one_by_one()[0].T
    table, is_marker = _table(items, labels.categories, differences, aucs, scores, chances, n_top)
    results = Results(
        items,
        key,
        "markers",
        groupby=groupby,
        blocks=list(design.blocks),
        unit=design.unit,
        trend=bool(trend),
        weighted=tests.weighted,
        n_top=n_top,
    )
    results.selection(f"{key}_background", _background(x, codes[drawn], effects.fit, is_marker))
    sizes = pd.DataFrame({"group": labels.categories, "size": np.bincount(codes)})
    results.summary(table=table, groups=sizes, n_genes=n_genes, p_value_note=note)
    if not note:
        overall = f_test(tests.fit, trend=trend and not tests.weighted)
        results.summary(n_differential=int(np.sum(adjusted_p(overall) <= ALPHA)))
    results.names_in("table/gene", "table/symbol", of_features=True)
    return results.commit(copy)


def _check_comparable(fit: Fit, groups: pd.Index, groupby: str, design: Replicates) -> None:
    alone = np.isnan(fit.one_by_one()[1]).all(axis=0)
    if alone.all() and design.blocks:
        raise UnsuitableDataError(
            f"No block of {listed(design.blocks)} holds two groups of '{groupby}', so their "
            'effects cannot be told apart. To compare the groups anyway, set `block` to "none".'
        )
    if not fit.squares.any():
        raise UnsuitableDataError(f"No gene varies between the samples that have a '{groupby}'.")
    if alone.any():
        warn(f"No markers for {listed(groups[alone])}: no other group has values in their blocks.")


def _table(
    items: Items,
    groups: pd.Index,
    differences: np.ndarray,
    aucs: np.ndarray,
    scores: np.ndarray,
    p_values: np.ndarray,
    n_top: int,
) -> tuple[pd.DataFrame, np.ndarray]:
    """List each group's best genes, and tell which genes are markers of any group."""
    adjusted = np.array([adjusted_p(row) for row in p_values])
    # A gene that cannot be tested has only its fold change, and one without that comes last.
    merit = np.where(np.isnan(scores), differences if np.isnan(scores).all() else 0, scores)
    order = np.argsort(-np.where(np.isnan(differences), np.nan, merit), axis=1, kind="stable")
    group, rank = np.indices((len(groups), n_top)).reshape(2, -1)
    gene = order[group, rank]
    evident = (scores >= _MIN_SCORE if np.isnan(adjusted).all() else adjusted <= ALPHA) & (
        scores > 0
    )
    is_marker = evident[group, gene] & (rank < min(_MAX_MARKERS, max(10, scores.shape[1] // 10)))

    table = pd.DataFrame(
        {
            "group": pd.Categorical.from_codes(group, groups),
            **gene_columns(items, gene),
            "log2_fold_change": log2_factor(items) * differences[group, gene],
            "auc": aucs[group, gene],
            "score": scores[group, gene],
            "p_value": p_values[group, gene],
            "p_adjusted": adjusted[group, gene],
            "is_marker": is_marker,
        }
    )
    return table, np.bincount(gene[is_marker], minlength=scores.shape[1]) > 0


def _drawn(codes: np.ndarray, n_samples: int) -> np.ndarray:
    """Mark the samples on which AUCs are measured: all, or an even part of each large group."""
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    shares = np.clip(np.maximum(n_samples / len(codes), _MIN_RANKED / sizes), 0, 1)
    drawn = np.empty(len(codes), bool)
    drawn[order] = np.diff(np.floor(shares[codes[order]].cumsum()), prepend=0) > 0
    return drawn


def _background(x: Any, codes: np.ndarray, fit: Fit, is_marker: np.ndarray) -> np.ndarray:
    """Mark the genes that could have been markers.

    Against genes that are hardly detected, any set of well expressed genes would look enriched.
    """
    varies = fit.squares > 0
    if not is_marker.any():
        return varies
    levels = np.fmax.reduce(np.vstack([dense(part) for _, part in unit_means(in_blocks(x), codes)]))
    never_zero = np.ravel((x != 0).sum(axis=0)) == len(codes)
    lowest = min(np.nanmedian(levels[varies]), np.nanquantile(levels[is_marker], 0.05))
    return varies & (is_marker | never_zero | (levels >= lowest))
