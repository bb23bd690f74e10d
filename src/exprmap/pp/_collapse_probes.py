"""One value for each gene, from the probes or transcripts that measure it."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.results import loaded
from exprmap._lookup.symbols import genes_in
from exprmap._provenance import history_of, log_steps
from exprmap._utils.arrays import dense
from exprmap._utils.checks import one_of
from exprmap._utils.messages import counted, inform, suggestion
from exprmap.core.groups import members

_METHODS: dict[str, Any] = {
    "max_mean": np.nanmean,
    "max_variance": np.nanvar,
    "mean": np.nanmean,
    "median": np.nanmedian,
    "sum": np.sum,
}


def collapse_probes(
    adata: AnnData,
    by: str = "symbol",
    *,
    method: Literal["max_mean", "max_variance", "mean", "median", "sum"] = "max_mean",
    keep_ambiguous: bool = False,
) -> AnnData:
    """Collapse probes, transcripts or repeated ids to genes.

    Parameters
    ----------
    adata
        Samples x probes. It is not changed.
    by
        The column of ``var`` that names each probe's gene. Probes without one are left out.
        ``"original_id"`` merges the rows that a file listed under one id.
    method
        ``"max_mean"`` keeps each gene's probe with the highest mean, and ``"max_variance"`` its
        most variable one. ``"mean"`` and ``"median"`` combine the probes, skipping missing values.
        ``"sum"`` suits counts, and gives a missing value where any probe has one.
    keep_ambiguous
        Whether to keep probes of several genes, written as ``"A /// B"``, under that name.

    Returns
    -------
    AnnData
        A new object, with the genes in order of first appearance, and ``var["n_probes"]``.
        Choosing a probe keeps its annotation and layers, and names it in ``var["probe"]``.
        Combining keeps ``X``, ``obs``, ``uns`` and the annotation on which the probes agree.

    See Also
    --------
    exprmap.pp.annotate_genes : Look up symbols, biotypes and chromosomes.

    Examples
    --------
    Six probes are given invented symbols, and become three genes.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()[:, :6].copy()
    >>> adata.var["symbol"] = ["A", "A", "B", "B", "B", "C"]
    >>> genes = em.pp.collapse_probes(adata)
    >>> genes.var[["probe", "n_probes"]]
           probe  n_probes
    A    1005_at         2
    B  1020_s_at         3
    C  1038_s_at         1
    """
    one_of("method", method, _METHODS)
    if method == "sum" and log_steps(history_of(adata, None)):
        raise ValueError(
            "A sum of logarithms means nothing. Collapse the counts before they are logged."
        )
    if by not in adata.var:
        raise ValueError(f"`by` names no column of var: '{by}'. {suggestion(by, adata.var)}")
    if adata.X is None:
        raise ValueError("`adata` has no values in X.")
    names = adata.var[by].astype(object).convert_dtypes()
    codes, genes = pd.factorize(pd.Series([_gene_of(name, keep_ambiguous) for name in names]))
    if not len(genes):
        raise ValueError(f"The column '{by}' names no gene for any probe.")
    adata = loaded(adata, "Collapsing the probes", "Take a subset of the samples first.")
    matrix = adata.X.tocsc() if sparse.issparse(adata.X) else np.asarray(adata.X)
    groups = list(members(codes).values())

    def summary(probes: np.ndarray, axis: int) -> np.ndarray:
        return _METHODS[method](dense(matrix[:, probes]).astype(float), axis=axis)

    # A gene without any value in a sample stays missing.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if method.startswith("max"):
            chosen = [
                own[np.fmax(summary(own, 0), -np.inf).argmax()] if len(own) > 1 else own[0]
                for own in groups
            ]
            collapsed = adata[:, chosen].copy()
            collapsed.var["probe"] = collapsed.var_names
        else:
            collapsed = _combined(adata, codes, (summary(own, 1) for own in groups))
    collapsed.var_names = pd.Index(genes, dtype=str)
    collapsed.var["n_probes"] = [len(own) for own in groups]
    n_used = np.sum(codes >= 0)
    left_out = f" {adata.n_vars - n_used:,} had no single gene." if n_used < adata.n_vars else ""
    inform(f"Collapsed {counted(n_used, 'probe')} to {counted(len(genes), 'gene')}.{left_out}")
    return collapsed


def _gene_of(name: object, keep_ambiguous: bool) -> str | None:
    genes = [] if pd.isna(name) else [gene for gene in genes_in(str(name)) if gene.strip("-")]
    return " /// ".join(genes) if len(genes) == 1 or (genes and keep_ambiguous) else None


def _combined(adata: AnnData, codes: np.ndarray, columns: Iterator[np.ndarray]) -> AnnData:
    """Join each gene's values to the annotation on which its probes agree."""
    if sparse.issparse(adata.X):
        values = sparse.vstack([sparse.csr_matrix(column) for column in columns]).T.tocsr()
    else:
        values = np.column_stack(list(columns))
    probes = adata.var[codes >= 0].groupby(codes[codes >= 0])
    var = probes.head(1).loc[:, probes.nunique(dropna=False).max() == 1].copy()
    return AnnData(values, obs=adata.obs.copy(), var=var, uns=deepcopy(dict(adata.uns)))
