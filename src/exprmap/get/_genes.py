"""Lists of genes: markers, contrasts, and those that move with a given one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Mask, as_labels, select, stored
from exprmap._axis.scale_check import why_unfit
from exprmap._lookup.symbols import find_genes, gene_labels, gene_values, strongest
from exprmap._utils.checks import one_of, whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, warn
from exprmap.core.preprocess.scaling import is_flat
from exprmap.core.stats.correlation import correlations_with
from exprmap.core.stats.significance import ALPHA
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData

_MIN_SAMPLES = 3


@with_help
def markers(
    adata: AnnData,
    key: str | None = None,
    *,
    groups: str | Sequence[str] | None = None,
    n_top: int | None = None,
) -> pd.DataFrame:
    """Return the genes of :func:`exprmap.tl.markers`, each group's best first.

    Parameters
    ----------
    groups
        The groups to list; all by default.
    n_top
        The number of genes for each group; by default all that were stored.

    Returns
    -------
    pandas.DataFrame
        A row for each group and gene: ``group``, ``gene``, ``symbol`` (the gene's name where it
        has none), ``log2_fold_change`` and ``auc`` against all other samples, and ``score``, the
        moderated t. ``p_value`` and ``p_adjusted`` (Benjamini-Hochberg, within the group) are
        missing where they would be circular. ``is_marker`` marks up to 200 of the group's clearly
        raised genes.
    """
    entry = stored(adata, key, "markers")[1]
    table, n_stored, n_genes = entry["table"], entry["params"]["n_top"], entry["n_genes"]
    if groups is not None:
        wanted = [str(name) for name in as_labels(np.atleast_1d(groups))]
        known = table["group"].cat.categories
        table = table[table["group"].isin([one_of("groups", name, known) for name in wanted])]
    n_top = n_genes if n_top is None else whole_number("n_top", n_top)
    if n_stored < min(n_top, n_genes):
        inform(
            f"The table holds each group's best {n_stored:,} of {n_genes:,} genes. "
            "For more, run tl.markers with a larger `n_top`."
        )
    table = table.groupby("group", observed=True).head(n_top).reset_index(drop=True)
    table = table.astype({"gene": object, "symbol": object})
    return table.assign(group=table["group"].cat.remove_unused_categories())


@with_help
def contrasts(
    adata: AnnData,
    key: str | None = None,
    *,
    contrast: str | None = None,
    n_top: int | None = None,
    part: str = "genes",
) -> pd.DataFrame:
    """Return the tests of :func:`exprmap.tl.contrasts`, each contrast's lowest p-value first.

    Parameters
    ----------
    contrast
        The name of one contrast; all by default.
    n_top
        Keep only each contrast's leading genes: of those at a false discovery rate of 5%, the ones
        whose change is largest at the near end of its confidence interval.
    part
        ``"genes"``, ``"summary"`` or ``"detection"``.

    Returns
    -------
    pandas.DataFrame
        For ``"genes"``, a row for each contrast and tested gene: ``contrast``, ``gene``,
        ``symbol``, ``mean`` (log2 counts per million, for counts), ``log2_fold_change``, the
        moderated ``t``, ``p_value`` and ``p_adjusted`` (Benjamini-Hochberg, within the contrast).
        ``"summary"`` says what each contrast compares, and counts its genes: ``n_tested``, and
        ``n_up`` and ``n_down`` at a false discovery rate of 5%. ``"detection"`` is empty unless low
        values go missing. It counts the replicates in which a gene was ``detected`` and
        ``detected_reference``, with Fisher's test, and marks the genes that are ``all_or_none``.
    """
    entry = stored(adata, key, "contrasts")[1]
    part = one_of("part", part, ("genes", "summary", "detection"))
    table = entry["table" if part == "genes" else part]
    if contrast is not None:
        one_of("contrast", contrast, entry["summary"]["contrast"].tolist())
        table = table[table["contrast"] == contrast]
    if n_top is not None and part == "genes":
        table = table[table["p_adjusted"] <= ALPHA]
        # These intervals just touch 0 for the last gene that passes.
        t = table["t"].abs()
        critical = t.groupby(table["contrast"], observed=True).transform("min")
        least = table["log2_fold_change"].abs() * (1 - critical / t)
        table = table.iloc[np.lexsort((-least, table["contrast"].cat.codes))]
        table = table.groupby("contrast", observed=True).head(whole_number("n_top", n_top))
    texts = dict.fromkeys(table.select_dtypes("category"), object)
    return table.astype(texts).reset_index(drop=True)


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
