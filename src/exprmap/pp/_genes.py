"""The tools that settle which gene is which: within a table, and between tables."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from exprmap._axis import Results, documented, make_writable, select, tool
from exprmap._axis.results import forget, loaded
from exprmap._lookup.annotations import user_columns
from exprmap._lookup.gene_ids import gene_facts, recognize
from exprmap._lookup.gene_tables import GENE_RELEASES, ORGANISMS
from exprmap._lookup.symbols import genes_in
from exprmap._provenance import history_of, log_steps, stored_params
from exprmap._utils.arrays import dense
from exprmap._utils.checks import one_of
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform, listed, suggestion, warn
from exprmap.core.groups import members
from exprmap.pp._normalize import normalize

_PROBE_SUMMARIES: dict[str, Any] = {
    "max_mean": np.nanmean,
    "max_variance": np.nanvar,
    "mean": np.nanmean,
    "median": np.nanmedian,
    "sum": np.sum,
}
_MIN_SHARED = 3


@tool
def annotate_genes(adata: AnnData, organism: str = "auto", *, copy: bool = False) -> AnnData | None:
    """Look up each gene's symbol, biotype, chromosome and length, offline.

    Genes may be named by Ensembl, FlyBase, WormBase, Entrez or UniProt ids, by present or earlier
    symbols, or by an id joined to a symbol. Columns of ``var`` with such ids serve as well.
    No gene is renamed, and columns that ``var`` has already are kept as they are.

    Parameters
    ----------
    {adata}
    organism
        ``"human"``, ``"mouse"``, ``"rat"``, ``"zebrafish"``, ``"fly"``, ``"worm"`` or ``"yeast"``.
        ``"auto"`` recognises the organism from the ids, and ``"none"`` is for any other organism.
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``var["symbol"]``, ``["approved_symbol"]`` (which differs where the table has an
        earlier name), ``["biotype"]``, ``["chromosome"]`` and ``["length"]`` (the median of the
        transcripts), as far as known. ``uns["annotate_genes"]["params"]`` has the ``organism`` and
        the ``id_type``, unless no gene was recognised.

    See Also
    --------
    exprmap.pp.collapse_probes : Keep one row for each gene.
    exprmap.tl.enrichment : Test groups for labels or gene sets.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.pp.annotate_genes(adata)
    >>> adata.var[["approved_symbol", "biotype", "chromosome"]].head(3)
           approved_symbol         biotype chromosome
    MAML1            MAML1  protein_coding          5
    LHPP              LHPP  protein_coding         10
    SEPT10        SEPTIN10  protein_coding          2
    """
    one_of("organism", organism, ("auto", *ORGANISMS, "none"))
    layer = next(iter(adata.layers), None) if getattr(adata, "X", 0) is None else None
    adata = make_writable(select(adata, layer=layer).adata, copy)
    forget(adata, "annotate_genes")
    found = recognize(adata, organism)
    n_known = int(found.facts.drop(columns="symbol", errors="ignore").notna().any(axis=1).sum())
    results = Results(
        select(adata, layer=layer),
        "annotate_genes",
        "annotate_genes",
        organism=found.organism,
        id_type=found.id_type,
        rival=found.rival,
        source=GENE_RELEASES[found.organism] if found.organism and n_known else None,
    )
    for name, values in found.facts.items():
        if name not in adata.var:
            # Categories in order of appearance spare sorting all the symbols.
            column = values if name == "length" else pd.Categorical.from_codes(*values.factorize())
            results.column(str(name), column, of_features=True)
    results.summary(n_known=n_known)
    results.commit(copy=False)

    examples = listed(adata.var_names, 3)
    if found.rival:
        inform(
            f"The genes were taken for {found.organism}, but may be {found.rival}. Set `organism`."
        )
    elif n_known:
        inform(f"Recognised {n_known:,} of {counted(adata.n_vars, 'gene')} as {found.organism}.")
    elif found.organism:
        warn(f"No {found.organism} gene has a name such as {examples}. Check `organism`.")
    elif organism == "auto":
        inform(f"No bundled gene has a name such as {examples}. Read a sheet or GTF with `genes`.")
    return adata if copy else None


@documented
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
    one_of("method", method, _PROBE_SUMMARIES)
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
        return _PROBE_SUMMARIES[method](dense(matrix[:, probes]).astype(float), axis=axis)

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
            collapsed = _merged_probes(adata, codes, (summary(own, 1) for own in groups))
    collapsed.var_names = pd.Index(genes, dtype=str)
    collapsed.var["n_probes"] = [len(own) for own in groups]
    n_used = np.sum(codes >= 0)
    left_out = f" {adata.n_vars - n_used:,} had no single gene." if n_used < adata.n_vars else ""
    inform(f"Collapsed {counted(n_used, 'probe')} to {counted(len(genes), 'gene')}.{left_out}")
    return collapsed


def _gene_of(name: object, keep_ambiguous: bool) -> str | None:
    genes = [] if pd.isna(name) else [gene for gene in genes_in(str(name)) if gene.strip("-")]
    return " /// ".join(genes) if len(genes) == 1 or (genes and keep_ambiguous) else None


def _merged_probes(adata: AnnData, codes: np.ndarray, columns: Iterator[np.ndarray]) -> AnnData:
    """Join each gene's values to the annotation on which its probes agree."""
    if sparse.issparse(adata.X):
        values = sparse.vstack([sparse.csr_matrix(column) for column in columns]).T.tocsr()
    else:
        values = np.column_stack(list(columns))
    probes = adata.var[codes >= 0].groupby(codes[codes >= 0])
    var = probes.head(1).loc[:, probes.nunique(dropna=False).max() == 1].copy()
    return AnnData(values, obs=adata.obs.copy(), var=var, uns=deepcopy(dict(adata.uns)))


@documented
def combine(
    tables: Sequence[AnnData] | Mapping[str, AnnData],
    key: str = "study",
    *,
    kind: Literal["auto", "counts", "linear", "log", "cycles"] = "auto",
) -> AnnData:
    """Join the tables of several studies on the genes that all of them have.

    Each table is normalised by itself, as by :func:`exprmap.pp.normalize`, so counts can be joined
    to arrays. Genes are matched by their ids, or by their approved symbols where that finds more,
    as between Ensembl ids and Entrez ids. Of several rows for one gene, the most variable is taken.
    The differences between the studies are still there: :func:`exprmap.pp.remove_batch` removes
    them, and :func:`exprmap.report.analyze` does so by default.

    Parameters
    ----------
    tables
        Two or more tables, which are not changed. The studies take their names from the keys of a
        mapping, or else from the files that were read.
    key
        The column that names each sample's study.
    kind
        What the values of all tables are, in place of judging each.

    Returns
    -------
    AnnData
        All samples x the shared genes, on a log scale, with every table's sample annotation. If
        names of samples recur, each starts with its study. ``layers["as_read"]`` has the values
        as they were, for each study's quality control, and ``uns["combine"]["table"]`` tells each
        study's size and transform.

    See Also
    --------
    exprmap.pp.remove_batch : Remove a known batch effect.
    exprmap.pp.normalize : Bring counts or intensities to a log2 scale.
    exprmap.report.analyze : Run the standard analysis.

    Examples
    --------
    Two parts of one cohort stand in for studies that measured partly different genes.

    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> both = em.pp.combine({"first": adata[:60, :300], "second": adata[60:, 100:400]})
    >>> both.shape
    (128, 200)
    >>> both.obs["study"].value_counts()
    study
    second    68
    first     60
    Name: count, dtype: int64
    """
    studies = _named(tables)
    if taken := [name for name, table in studies.items() if key in table.obs]:
        raise ValueError(f"There is a column '{key}' in {listed(taken)}. Choose another `key`.")
    ids, matched_by = _gene_ids(studies)
    shared = _shared(ids)
    if len(shared) < _MIN_SHARED:
        examples = "; ".join(f"'{name}' has {listed(own, 2)}" for name, own in ids.items())
        raise UnsuitableDataError(
            f"The tables share {counted(len(shared), 'gene')}: {examples}. Read each with a sheet "
            "of `genes` that gives its probes' symbols."
        )
    values, as_read, sheets, rows = [], [], [], []
    for name, table in studies.items():
        inform(f"Normalising '{name}'.")
        logged = make_writable(table, copy=True)
        normalize(logged, kind=kind)
        x = select(logged, layer="X").matrix()
        order = np.argsort(-pd.DataFrame(x).var().fillna(0).to_numpy(), kind="stable")
        column_of = pd.Series(order, ids[name][order]).loc[lambda each: ~each.index.duplicated()]
        values.append(x[:, column_of[shared]])
        as_read.append(select(table, layer="X").matrix()[:, column_of[shared]])
        sheets.append(table.obs[user_columns(select(table, layer="X"))].assign(**{key: name}))
        used = stored_params(logged, "normalize").get("description", "They were logged already.")
        rows.append((name, table.n_obs, table.n_vars, used))

    combined = AnnData(
        np.vstack(values),
        _joined_sheets(sheets, key),
        pd.DataFrame(index=shared.astype(object)),
        layers={"as_read": np.vstack(as_read, dtype=float)},
    )
    combined.uns["combine"] = {
        "key": key,
        "matched_by": matched_by,
        "table": pd.DataFrame(rows, columns=["study", "n_samples", "n_genes", "transform"]),
    }
    combined.uns["source"] = {"file": " + ".join(studies), "format": "studies", "kind": "log"}
    inform(f"Joined {len(studies)} studies on {counted(len(shared), 'gene')}, by {matched_by}.")
    return combined


def _named(tables: Sequence[AnnData] | Mapping[str, AnnData]) -> dict[str, AnnData]:
    given = list(tables.values()) if isinstance(tables, Mapping) else tables
    if (
        not isinstance(given, Sequence)
        or len(given) < 2
        or not all(isinstance(table, AnnData) for table in given)
    ):
        raise ValueError("`tables` must be a list of two or more tables, each as `read` gives it.")
    names = [str(table.uns.get("source", {}).get("file", "")).split(".")[0] for table in given]
    if isinstance(tables, Mapping):
        names = list(map(str, tables))
    elif not all(names) or len(set(names)) < len(names):
        names = [f"study{k + 1}" for k in range(len(given))]
    return dict(zip(names, given, strict=True))


def _gene_ids(studies: dict[str, AnnData]) -> tuple[dict[str, pd.Index], str]:
    """Name each table's genes in the way that matches the most, and say which that is."""
    facts = {name: gene_facts(table) for name, table in studies.items()}
    if len(organisms := {organism for organism, _ in facts.values() if organism}) > 1:
        warn(f"The genes are of {listed(sorted(organisms))}. Only those of one name are joined.")
    own = {name: table.var_names.astype(str) for name, table in studies.items()}
    symbols = {
        name: pd.Index(known["approved_symbol"].astype(str)) for name, (_, known) in facts.items()
    }
    return max((own, "their ids"), (symbols, "their symbols"), key=lambda way: len(_shared(way[0])))


def _shared(ids: dict[str, pd.Index]) -> pd.Index:
    return reduce(lambda a, b: a.intersection(b, sort=False), ids.values()).rename(None)


def _joined_sheets(sheets: list[pd.DataFrame], key: str) -> pd.DataFrame:
    obs = pd.concat([sheet.astype(object) for sheet in sheets]).infer_objects().rename_axis(None)
    if not obs.index.is_unique:
        repeated = listed(obs.index[obs.index.duplicated()].unique(), 3)
        inform(f"Names of samples recur ({repeated}), so each now starts with its study.")
        obs.index = pd.Index((obs[key] + "_" + obs.index).to_numpy(object))
    # A column may hold numbers in one study and text in another, which h5ad cannot store.
    for name in obs.select_dtypes(exclude=["number", "bool", "datetime"]):
        obs[name] = obs[name].map(str, "ignore").astype("category")
    return obs
