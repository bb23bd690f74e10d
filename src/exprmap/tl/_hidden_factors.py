from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Items, Mask, Results, Rng, circular_choice, seed_from, select, tool
from exprmap._axis.items import Chosen
from exprmap._design import StudyDesign, copied_from
from exprmap._lookup.gene_ids import gene_classes, gene_facts
from exprmap._utils.checks import whole_number
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.stats.linear import Comparison, Fit, Model, class_means
from exprmap.core.stats.replicates import Replicates
from exprmap.core.stats.variance import find_factors, label_test

# Weak genes add only counting noise.
_N_STRONGEST = 4000
_N_NAMED = 8
# Among many units the shuffles take most of the time, and 199 can still show p = 0.005.
_MANY_UNITS = 500
# A class of genes hints at a cause if its mean loading lies a standard deviation from the rest.
_MIN_SHIFT, _MIN_IN_CLASS, _MIN_CORRELATION = 1, 3, 0.25
_CAUSES = {
    "mitochondrial": "cell stress or RNA quality (mitochondrial genes {})",
    "ribosomal_rna": "library preparation (ribosomal RNA {})",
    "ribosomal_protein": "growth or library preparation (ribosomal protein genes {})",
    "haemoglobin": "blood (haemoglobin genes {})",
    "non_coding": "RNA extraction (non-coding genes {})",
    "y": "sex (Y genes {})",
    "length": "RNA quality or library preparation (long genes {})",
}


@tool
def hidden_factors(
    adata: AnnData,
    label: str | Sequence[str] | None = None,
    *,
    n_factors: int | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    copy: bool = False,
) -> AnnData | None:
    """Find factors that the design does not record, such as a day of extraction.

    The idea is that of surrogate variables: remove what the design explains, and look for patterns
    that many genes still share. The factors are the principal components of what is left in the
    4,000 strongest genes. The part of each factor that coincides with the label is then estimated
    and added back. The expression values are not changed. To allow for a factor, copy its scores to
    a column of ``obs``, and name that in the formula of :func:`exprmap.tl.design`.

    Parameters
    ----------
    {adata}
    label
        The column that the experiment is about, or several. By default, the stored design's first
        label; without one, nothing is taken out of the values.
    n_factors
        The number of factors, as far as the replicates allow. By default those that exceed noise:
        at least one, and up to five.
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {copy}

    Returns
    -------
    AnnData or None
        Writes the scores to ``obsm["X_hidden_factors"]``, strongest first and with variance 1, and
        the table of :func:`exprmap.get.hidden_factors` to ``uns["hidden_factors"]``. That also has
        the label's ``p_value`` without any factor.

    See Also
    --------
    exprmap.get.hidden_factors : The results as a table.
    exprmap.pl.hidden_factors : Draw the samples along a hidden factor.
    exprmap.tl.design : Set the design of the experiment.
    exprmap.pp.remove_batch : Remove a known batch effect.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.hidden_factors(adata, "lineage")
    >>> em.get.hidden_factors(adata)[["factor", "share"]].head(2).round(2)
       factor  share
    0       1   0.13
    1       2   0.08

    To allow for the first factor in later tests, add it to the design.

    >>> adata.obs["hidden_1"] = em.get.hidden_factors(adata, part="items")["hidden_1"].tolist()
    >>> em.tl.design(adata, formula="~ hidden_1 + lineage")
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    key, seed = items.key("hidden_factors", key_added), seed_from(rng)
    n_factors = None if n_factors is None else whole_number("n_factors", n_factors)
    design, strongest = StudyDesign(items), _strongest(items)
    labels = tuple(design.labels[:1] if label is None else np.atleast_1d(label).tolist())
    x = fill_missing(strongest.matrix())[0]
    if labels:
        comparison = design.comparison(labels, originals=copied_from(items, x))
    else:
        zeros, nothing = np.zeros(len(x), int), np.empty((len(x), 0))
        comparison = Comparison(Replicates.free(zeros == 0), zeros, zeros, nothing, nothing)
    means = comparison.means(x)
    scores, loadings, table = find_factors(x, means, comparison, n_factors)

    def p_value(n_allowed_for: int) -> float:
        if not labels or any(circular_choice(items, name) for name in labels):
            return np.nan
        factors = class_means(scores[:, :n_allowed_for], comparison.replicates.units)
        wider = replace(comparison, baseline=np.c_[comparison.baseline, factors])
        n_trials = 199 if len(means) > _MANY_UNITS else 999
        return label_test(means, wider, n_trials=n_trials, seed=seed, n_jobs=1).p_value

    genes = gene_facts(adata)[1].iloc[strongest.features].reset_index(drop=True)
    classes, symbols = gene_classes(genes), genes["approved_symbol"].astype(str).to_numpy()
    table = pd.DataFrame(
        {
            "factor": table.index + 1,
            **table[["share", "share_by_chance"]],
            "genes": [", ".join(symbols[np.argsort(-abs(v))[:_N_NAMED]]) for v in loadings],
            "cause": ["; ".join(_causes(v, classes, genes["length"])) for v in loadings],
            "label_overlap": table["label_overlap"],
        }
    )
    results = Results(items, key, "hidden_factors", label=labels, n_factors=n_factors, seed=seed)
    results.coords(f"X_{key}", scores)
    results.summary(
        table=table.assign(label_p_value=table["factor"].map(p_value)), p_value=p_value(0)
    )
    return results.commit(copy)


def _strongest(items: Items) -> Items:
    """Go on with the genes of the highest mean, among those that lack the fewest values."""
    model = Model(np.empty((len(items), 0)), np.zeros(len(items), int))
    fit = Fit.of(model.sums(*part) for part in items.blocks(keep_sparse=True))
    usable = np.flatnonzero(fit.df >= np.median(fit.df))
    chosen = np.zeros(items.adata.n_vars, bool)
    order = usable[np.argsort(-fit.means[usable], kind="stable")[:_N_STRONGEST]]
    chosen[items.features[order]] = True
    return replace(items, masks=items.masks | {"var": Chosen(chosen, None)})


def _causes(loadings: np.ndarray, classes: pd.DataFrame, lengths: pd.Series) -> Iterator[str]:
    """Say what the classes of genes that follow a factor suggest, the clearest first."""
    z = pd.Series((loadings - loadings.mean()) / loadings.std())
    shifts = {
        name: z[members].mean() / _MIN_SHIFT
        for name, members in classes.items()
        if name in _CAUSES and members.sum() >= _MIN_IN_CLASS
    }
    if lengths.nunique() > len(lengths) / 4:
        shifts["length"] = z[lengths.notna()].rank().corr(lengths.rank()) / _MIN_CORRELATION
    for name in sorted(shifts, key=lambda name: -abs(shifts[name])):
        if abs(shifts[name]) >= 1:
            yield _CAUSES[name].format("up" if shifts[name] > 0 else "down")
