from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Axis, Mask, Results, Rng, seed_from, select, tool
from exprmap._design import Block, StudyDesign, shuffle_note, tell_design
from exprmap._lookup.annotations import is_gene_column
from exprmap._utils.checks import number, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.stats.enrichment import label_enrichment
from exprmap.core.stats.replicates import Shuffles
from exprmap.core.stats.significance import ALPHA
from exprmap.tl._common.gene_sets import set_enrichment
from exprmap.tl._common.label_tests import (
    circularity_note,
    class_labels,
    enrichment_table,
)

_MAX_ITEMS_SHUFFLED = 2e7


@tool
def enrichment(
    adata: AnnData,
    groupby: str,
    label: str | None = None,
    *,
    gene_sets: pd.DataFrame | Mapping[str, Iterable[str]] | str | PathLike[str] | None = None,
    gene_symbols: str | None = None,
    block: Block = None,
    n_permutations: int | None = None,
    alpha: float = ALPHA,
    axis: Axis | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test which labels are over-represented in each group, or which gene sets in a result.

    With ``label``, it tells what each cluster of samples holds. With ``gene_sets``, it tells which
    pathways stand out in a contrast, in a group's markers or in a cluster of genes.

    The test is hypergeometric, which is Fisher's one-sided test. Its background is all labelled
    items, or all genes, that were grouped, the unassigned among them. Where samples are repeated or
    lie in blocks, the p-value comes instead from shuffles of the labels that respect this.
    Contrasts need no cut-off: they are tested on the t-statistics of all genes, allowing for
    correlation within a set, as limma's ``cameraPR`` does.

    Parameters
    ----------
    {adata}
    groupby
        The column with the groups, such as ``"dbscan"``. With ``gene_sets``, also the key of
        :func:`exprmap.tl.contrasts` or :func:`exprmap.tl.markers`.
    label
        The column with the labels, or with another grouping.
    gene_sets
        In place of ``label``: ``"hallmark"``, ``"reactome"`` or ``"go"``, the path of a GMT file,
        lists of genes by name, or a table with the columns ``source`` (the set) and ``target`` (the
        gene). Genes are matched by name or symbol.
    gene_symbols
        The column of ``var`` with the symbols; ``"symbol"`` if there is one. Of several probes
        of one gene, only the most variable counts.
    {block}
    n_permutations
        The number of shuffles where there is a unit or a block: 999 to 9,999 by default, more
        for more pairs.
    alpha
        The false discovery rate up to which a pair is marked ``significant``.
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
        Writes ``uns["enrichment"]`` or ``uns["gene_enrichment"]``. Its ``table`` has ``group``,
        ``label``, ``overlap``, ``group_size``, ``label_size``, ``fold``, ``p_value``,
        ``p_adjusted`` (Benjamini-Hochberg) and ``significant``; for gene sets also the ``genes`` of
        each significant pair. ``n_background`` counts the background. If the genes were chosen by
        label, the p-values are NaN and ``p_value_note`` says why. If there are more than a million
        pairs, only those that overlap have a row. For contrasts, ``direction`` is ``"up"`` or
        ``"down"``, the ``overlap`` counts the genes that change that way, and ``folded_into`` names
        a stronger set with mostly the same genes.

    See Also
    --------
    exprmap.get.enrichment : The results as a table.
    exprmap.pl.enrichment : Draw the enriched labels or gene sets.
    exprmap.datasets.gene_sets : The bundled gene sets.
    exprmap.tl.contrasts : Test genes for differential expression.

    References
    ----------
    Wu D, Smyth GK (2012). Camera: a competitive gene set test accounting for inter-gene
    correlation. *Nucleic Acids Research* 40, e133.

    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    Which tissue does each cluster hold?

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.hierarchical(adata, 7)
    >>> em.tl.enrichment(adata, "hierarchical", "tissue")
    >>> em.get.enrichment(adata)[["group", "label", "overlap"]].head(3)
      group   label  overlap
    0     3  kidney       37
    1     4   liver       24
    2     2   colon       34

    Which processes differ between liver and kidney?

    >>> em.tl.contrasts(adata, ["tissue", "liver", "kidney"])
    >>> em.tl.enrichment(adata, "contrasts", gene_sets="hallmark")
    >>> em.get.enrichment(adata, "gene_enrichment")[["label", "direction"]].head(1)
                                label direction
    0  HALLMARK_XENOBIOTIC_METABOLISM        up
    """
    if (label is None) == (gene_sets is None):
        raise ValueError("Pass either a `label` or `gene_sets`.")
    if gene_sets is not None and axis == "obs":
        raise ValueError("`gene_sets` test groups of genes, so `axis` must be 'var'.")
    alpha = number("alpha", alpha, minimum=0, maximum=1)
    if label is None:
        genes, table, total = set_enrichment(
            adata, groupby, gene_sets, gene_symbols, alpha, mask_obs, mask_var
        )
        key = genes.key("enrichment", key_added)
        results = Results(genes, key, "enrichment", groupby=genes.source, label=None, alpha=alpha)
        results.depends_on(genes.source)
        results.summary(table=table, n_background=total, p_value_note="")
        return results.commit(copy)
    if axis is None and isinstance(label, str) and label not in adata.obs and label in adata.var:
        axis = "var" if is_gene_column(adata, groupby) else None
    items = select(adata, axis=axis, mask_obs=mask_obs, mask_var=mask_var, groupby=groupby)
    key, seed = items.key("enrichment", key_added), seed_from(rng)
    groups = items.labels(items.source)
    if not len(groups.categories):
        raise UnsuitableDataError(
            f"There is nothing to test: no {items.noun} is in a '{items.source}' group."
        )

    if label == items.source:
        raise ValueError(f"`groupby` and `label` are both '{label}'. Name two columns.")
    labels = class_labels(items, label)
    note = circularity_note(items, label, grouped=True)
    # Either column may be the one that was made from the genes.
    if not note and label in adata.uns:
        made = select(adata, axis=items.axis, groupby=label)
        note = circularity_note(made, items.source, grouped=True)
    if n_permutations is not None:
        n_permutations = whole_number("n_permutations", n_permutations)
    design, shuffles = StudyDesign(items, block).comparison(label, labels.codes).replicates, None
    if not (note or design.is_free):
        tell_design(label, design, items.noun)
        # Enough for one pair alone to survive the adjustment, unless that takes too long.
        n_pairs = len(groups.categories) * len(labels.categories)
        enough = int(np.clip(min(2 * n_pairs / ALPHA, _MAX_ITEMS_SHUFFLED / len(items)), 999, 9999))
        shuffles = Shuffles(design, n_permutations or enough, seed, n_jobs)
    tests = label_enrichment(groups.codes, labels.codes, shuffles)
    table = enrichment_table(tests, groups.categories, labels.categories, alpha, fair=not note)
    if table.empty:
        raise UnsuitableDataError(
            f"There is nothing to test: no labelled {items.noun} is in a group."
        )
    results = Results(
        items,
        key,
        "enrichment",
        groupby=items.source,
        block=block,
        seed=seed,
        label=label,
        alpha=alpha,
        n_permutations=shuffles and shuffles.count,
    )
    results.summary(
        table=table,
        n_background=tests.total,
        p_value_note=note,
        compared=shuffle_note(design, items.noun),
    )
    return results.commit(copy)
