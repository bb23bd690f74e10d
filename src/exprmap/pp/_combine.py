from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import make_writable, select
from exprmap._lookup.annotations import user_columns
from exprmap._lookup.gene_ids import gene_facts
from exprmap._provenance import stored_params
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import counted, inform, listed, warn
from exprmap.pp._normalize import normalize

_MIN_SHARED = 3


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

    obs = _joined_sheets(sheets, key)
    var = pd.DataFrame(index=shared.astype(object))
    combined = AnnData(
        np.vstack(values), obs, var, layers={"as_read": np.vstack(as_read, dtype=float)}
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
