"""The measures and flags of quality control."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from exprmap._axis import select, stored
from exprmap._provenance import columns_of
from exprmap._utils.checks import one_of
from exprmap.get._common.help import with_help

if TYPE_CHECKING:
    from anndata import AnnData


@with_help
def sample_qc(adata: AnnData, key: str | None = None, *, part: str = "samples") -> pd.DataFrame:
    """Return the results of :func:`exprmap.tl.sample_qc`.

    Parameters
    ----------
    part
        ``"samples"``, or ``"flags"`` for a row for each flag: ``name``, ``check``, ``failed``,
        ``value`` and ``reason``. ``"genes"`` lists, for up to 12 misfits, the genes that are
        furthest from what the other samples predict: ``name``, ``gene``, ``symbol``, ``class``,
        ``log2_fold``, and ``of_class`` (the median of the class). For a mixture it lists both
        groups' markers, with their fold change in the other group as ``of_partner``.

    Returns
    -------
    pandas.DataFrame
        A row for each sample, the worst first: ``name``, ``label``, ``flag``, ``failed``,
        ``reason``, ``sex`` and ``y_low``. Then the measures: ``total`` (reads), ``detected``
        (genes), ``top_share`` (of the 50 top genes, or the top 5% if fewer), ``missing`` (a
        share), ``median`` and ``iqr`` (of the log values), ``correlation`` (with the median of all
        samples), ``replicate_correlation``, ``distance`` (from what the other samples predict, in
        log2 units), ``nearest_distance``, ``misfit`` (the variance of those errors, where 1 is
        usual), ``isolation`` (the distance from the most similar samples, where 1 is usual),
        ``score`` (``misfit`` as a robust z-score),
        ``mitochondrial_share``, ``ribosomal_rna_share``, ``ribosomal_protein_share``,
        ``haemoglobin_share``, ``non_coding_share``, ``length_bias`` (the log2 fold change from a
        typical sample for each tenfold of gene length), ``mixture_share``, and the log levels
        ``xist`` and ``y``. A measure that does not apply is missing.
    """
    one_of("part", part, ("samples", "flags", "genes"))
    key, entry = stored(adata, key, "sample_qc", allow_subset=True)
    if part == "genes" and part not in entry:
        raise ValueError("This result is of an earlier release. Run tl.sample_qc again.")
    if part != "samples":
        rows = entry["table" if part == "flags" else part]
        return rows[rows["name"].isin(adata.obs_names)].reset_index(drop=True)
    items, label = select(adata), entry["params"].get("label")
    table = pd.DataFrame({"name": items.names})
    table["label"] = items.labels(label) if label else pd.Categorical([None] * len(table))
    for column in columns_of(adata, key):
        table[column.removeprefix(f"{key}_")] = items.column(column).array
    table = table.dropna(subset="flag").astype({"flag": bool, "failed": bool, "reason": object})
    return table.sort_values(["failed", "flag", "score"], ascending=False, ignore_index=True)
