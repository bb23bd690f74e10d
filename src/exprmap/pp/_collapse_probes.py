"""One value for each gene, from the probes or transcripts that measure it."""

from __future__ import annotations

import warnings
from copy import deepcopy
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis.results import loaded
from exprmap._lookup.symbols import SEVERAL_GENES
from exprmap._provenance import history_of, log_steps
from exprmap._utils.arrays import dense
from exprmap._utils.checks import one_of
from exprmap._utils.messages import counted, inform, suggestion

_CHOOSERS: dict[str, Any] = {"max_mean": np.nanmean, "max_variance": np.nanvar}
_COMBINERS: dict[str, Any] = {"mean": np.nanmean, "median": np.nanmedian, "sum": np.sum}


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
    one_of("method", method, (*_CHOOSERS, *_COMBINERS))
    if method == "sum" and log_steps(history_of(adata, None)):
        raise ValueError(
            "A sum of logarithms means nothing. Collapse the counts before they are logged."
        )
    if by not in adata.var:
        raise ValueError(f"`by` names no column of var: '{by}'. {suggestion(by, adata.var)}")
    if adata.X is None:
        raise ValueError("`adata` has no values in X.")
    probes_of = _probes_by_gene(adata.var[by], keep_ambiguous)
    if not probes_of:
        raise ValueError(f"The column '{by}' names no gene for any probe.")
    adata = loaded(adata, "Collapsing the probes", "Take a subset of the samples first.")
    matrix = adata.X.tocsc() if sparse.issparse(adata.X) else np.asarray(adata.X)
    with warnings.catch_warnings():
        # A gene without any value in a sample stays missing.
        warnings.simplefilter("ignore", RuntimeWarning)
        collapse = _choose if method in _CHOOSERS else _combine
        genes = collapse(adata, matrix, list(probes_of.values()), method)
    genes.var_names = pd.Index(list(probes_of), dtype=str)
    genes.var["n_probes"] = [len(probes) for probes in probes_of.values()]
    n_used = int(genes.var["n_probes"].sum())
    left_out = f" {adata.n_vars - n_used:,} had no single gene." if n_used < adata.n_vars else ""
    inform(f"Collapsed {counted(n_used, 'probe')} to {counted(genes.n_vars, 'gene')}.{left_out}")
    return genes


def _probes_by_gene(names: pd.Series, keep_ambiguous: bool) -> dict[str, list[int]]:
    probes_of: dict[str, list[int]] = {}
    for probe, name in enumerate(names.astype(object).convert_dtypes()):
        parts = [] if pd.isna(name) else map(str.strip, SEVERAL_GENES.split(str(name)))
        genes = [gene for gene in dict.fromkeys(parts) if gene.strip("-")]
        if len(genes) == 1 or (genes and keep_ambiguous):
            probes_of.setdefault(" /// ".join(genes), []).append(probe)
    return probes_of


def _columns(matrix: Any, probes: list[int]) -> np.ndarray:
    block = matrix[:, probes]
    return np.asarray(dense(block), dtype=float)


def _choose(adata: AnnData, matrix: Any, groups: list[list[int]], method: str) -> AnnData:
    def best(probes: list[int]) -> int:
        scores = _CHOOSERS[method](_columns(matrix, probes), axis=0)
        return probes[int(np.nan_to_num(scores, nan=-np.inf).argmax())]

    chosen = [best(probes) if len(probes) > 1 else probes[0] for probes in groups]
    genes = adata[:, chosen].copy()
    genes.var["probe"] = genes.var_names
    return genes


def _combine(adata: AnnData, matrix: Any, groups: list[list[int]], method: str) -> AnnData:
    columns = (_COMBINERS[method](_columns(matrix, probes), axis=1) for probes in groups)
    if sparse.issparse(matrix):
        values = sparse.vstack([sparse.csr_matrix(column) for column in columns]).T.tocsr()
    else:
        values = np.column_stack(list(columns))
    probes = np.concatenate(groups)
    firsts = [group[0] for group in groups]
    first_of_each = np.repeat(firsts, [len(group) for group in groups])
    codes = {key: pd.factorize(column)[0] for key, column in adata.var.items()}
    agreed = [key for key in codes if (codes[key][probes] == codes[key][first_of_each]).all()]
    var = adata.var.iloc[firsts][agreed].copy()
    return AnnData(values, obs=adata.obs.copy(), var=var, uns=deepcopy(dict(adata.uns)))
