"""The genes that move with a given one."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from exprmap._axis import Mask, documented, select
from exprmap._axis.scale_check import why_unfit
from exprmap._lookup.symbols import find_genes, gene_labels, gene_values, strongest
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, warn
from exprmap.core.preprocess.scaling import is_flat
from exprmap.core.stats.correlation import correlations_with

if TYPE_CHECKING:
    from anndata import AnnData

_MIN_SAMPLES = 3


@documented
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
    {adata}
    gene
        An id or a symbol, in any letter case. Of several probes for a symbol, that with the
        highest mean is used, and none is listed.
    n
        The number of genes to list.
    opposite
        List the most negative correlations instead.
    {layer}
    {mask_obs}
    {mask_var}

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
