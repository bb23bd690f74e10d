from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from exprmap._axis import Items, Mask, Results, Rng, select, tool
from exprmap._axis.scale_check import judgement_of
from exprmap._provenance import log_steps
from exprmap._utils.arrays import stored_values
from exprmap._utils.checks import number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform
from exprmap._utils.parallel import run_tasks
from exprmap.core.cluster.dbscan import MIN_SAMPLES, Search, search_eps
from exprmap.core.preprocess.expressed import expressed_fractions, is_expressed
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.preprocess.value_kinds import value_kind
from exprmap.core.preprocess.variance import feature_variances
from exprmap.core.stats.significance import ALPHA
from exprmap.core.tsne import Setting, fit_maps
from exprmap.tl._common.label_tests import circularity_note, class_labels, label_scores
from exprmap.tl._common.map_input import DEFAULT_N_PCS, map_input, run_settings

if TYPE_CHECKING:
    from anndata import AnnData

_PAPER_CUTOFFS = np.arange(1, 21) / 2
_MIN_GENES = 2


@tool(any_values=True)
def filter_robustness(
    adata: AnnData,
    label: str,
    *,
    cutoffs: Sequence[float] | None = None,
    min_fraction: float = 0.8,
    log: bool | None = None,
    perplexity: float | None = None,
    n_pcs: int | None = DEFAULT_N_PCS,
    n_restarts: int = 4,
    n_iter: int = 750,
    alpha: float = ALPHA,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Repeat the gene filter, map, DBSCAN and enrichment for each of several filter cut-offs.

    A cluster that appears at every cut-off does not depend on which weakly expressed genes were
    left out. Give it values that have been neither filtered nor centred.

    Parameters
    ----------
    {adata}
    label
        The column with the labels, for which each cut-off's clusters are tested.
    cutoffs
        Cut-offs for :func:`exprmap.pp.select_expressed`, in the units of the values; by default
        0.5, 1, ..., 10, as in Taskesen and Reinders 2016.
    min_fraction
        The minimum share of the samples in which a gene must exceed the cut-off.
    log
        Take ``log2(x + 1)`` after filtering. By default it is taken if the values look like
        counts or linear intensities, none is negative, and they have not been logged.
    perplexity
        As in :func:`exprmap.tl.tsne`.
    n_pcs
        As in :func:`exprmap.tl.tsne`; fewer where a cut-off leaves fewer genes.
    n_restarts
        The number of t-SNE runs for each cut-off.
    {n_iter}
    alpha
        The false discovery rate up to which a cluster counts as enriched.
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``uns["robustness"]``, with a row for each cut-off in ``table`` and the tests in
        ``enrichment``: see :func:`exprmap.get.robustness`.

    See Also
    --------
    exprmap.get.robustness : The results as a table.
    exprmap.pl.robustness : Draw the enrichment at each cut-off.
    exprmap.pp.select_expressed : Keep the genes that are expressed in most samples.
    exprmap.tl.dbscan : Find the clusters on a map.

    References
    ----------
    Taskesen E, Reinders MJT (2016). 2D representation of transcriptomes by t-SNE exposes
    relatedness between human tissues. *PLOS ONE* 11, e0149853.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.filter_robustness(adata, "tissue", cutoffs=[6, 7], n_restarts=1)
    >>> em.get.robustness(adata)[["cutoff", "n_genes"]]
       cutoff  n_genes
    0     6.0      359
    1     7.0      238
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    key = items.key("robustness", key_added)
    given = np.atleast_1d(_PAPER_CUTOFFS if cutoffs is None else cutoffs).tolist()
    cutoffs = sorted({number("cutoffs", cutoff) for cutoff in given})
    min_fraction = number("min_fraction", min_fraction, minimum=0, maximum=1)
    alpha = number("alpha", alpha, minimum=0, maximum=1)
    runs = run_settings(n_restarts, n_iter, rng)
    data = map_input(items, "none")
    setting = Setting(data.perplexity(perplexity), data.components(n_pcs, DEFAULT_N_PCS))
    items = data.items.keep_usable(np.ones(len(data.items), bool), "", minimum=MIN_SAMPLES)
    labels = class_labels(items, label)
    # The filter must see the missing values, which the map's input has filled.
    x = items.matrix() if data.n_filled or data.x.shape[1] < len(items.features) else data.x
    varies = feature_variances(x)[0] > 0
    chosen = [is_expressed(expressed_fractions(x, cutoff), min_fraction) for cutoff in cutoffs]
    # Gene lists are nested, so those of one length are the same.
    lists = {int(genes.sum()): genes for genes in chosen if varies[genes].sum() >= _MIN_GENES}
    if not lists:
        raise UnsuitableDataError(
            f"No cut-off leaves {_MIN_GENES} genes to map. Lower `cutoffs` or `min_fraction`, "
            "and pass values that are not centred."
        )
    log = _take_log(items, stored_values(x), log)
    note = circularity_note(items, label)

    shared, tasks = (x, setting, runs), list(lists.values())
    searches = run_tasks(
        _clusters, shared, tasks, n_jobs=n_jobs, description="Cut-offs", distribute=True
    )
    found = dict(zip(lists, searches, strict=True))
    rows, tests = [], []
    for cutoff, genes in zip(cutoffs, chosen, strict=True):
        row = {"cutoff": cutoff, "n_genes": genes.sum(), "n_clusters": 0}
        if search := found.get(int(genes.sum())):
            scores, table = label_scores(search.codes, labels, alpha, fair=not note)
            row |= {"n_clusters": search.codes.max() + 1, "unassigned": np.mean(search.codes < 0)}
            row |= {"silhouette": search.silhouette, **scores}
            tests.append(table.assign(cutoff=cutoff))
        rows.append(row)
    results = Results(items, key, "filter_robustness", label=label, **vars(setting), **runs)
    results.note(cutoffs=cutoffs, min_fraction=min_fraction, log=log, alpha=alpha)
    results.summary(
        table=pd.DataFrame(rows),
        enrichment=pd.concat(tests),
        labels=labels.categories,
        p_value_note=note,
    )
    return results.commit(copy)


def _take_log(items: Items, values: np.ndarray, log: bool | None) -> bool:
    """Take the logarithm in place, if that is asked for or the values are linear."""
    kind = value_kind(values, judgement_of(items, values))
    if log is None:
        logged = bool(log_steps(items.history))
        log = not logged and kind.lowest >= 0 and kind.is_linear
        inform(
            "The values look linear, so log2(x + 1) follows each filter. Set `log` to decide."
            if log
            else "The values look logged, so they are mapped as they are. Set `log` to decide."
        )
    if log and kind.lowest <= -1:
        raise ValueError(
            f"Values go down to {kind.lowest:g}, which has no logarithm. Turn `log` off."
        )
    if log:
        np.log2(np.add(values, 1, out=values), out=values)
    return bool(log)


def _clusters(shared: tuple[Any, Setting, dict[str, Any]], genes: np.ndarray) -> Search:
    x, setting, runs = shared
    x = x[:, genes] if sparse.issparse(x) else fill_missing(x[:, genes])[0]
    setting = replace(setting, n_pcs=setting.n_pcs and min(setting.n_pcs, x.shape[1]))
    return search_eps(fit_maps(x, [setting], **runs)[0].coords)
