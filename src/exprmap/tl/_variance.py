"""The variance that the annotations explain, and the factors that they leave."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from exprmap._axis import Items, Mask, Results, Rng, circular_choice, seed_from, select, tool
from exprmap._axis.items import Chosen
from exprmap._design import Annotation, Block, StudyDesign, copied_from, shuffle_note, tell_design
from exprmap._design.design import Confounder, inseparable_levels
from exprmap._design.plan import Term
from exprmap._design.sheet import censored_times
from exprmap._lookup.gene_ids import gene_classes, gene_facts
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.messages import inform, listed, warn
from exprmap.core.embedding.pca import principal_components
from exprmap.core.preprocess.scaling import fill_missing
from exprmap.core.stats.linear import Comparison, Fit, Model, class_means, fit_alone, regressors
from exprmap.core.stats.replicates import Replicates, combine
from exprmap.core.stats.significance import ALPHA, adjusted_p
from exprmap.core.stats.variance import (
    LabelTest,
    explained_squares,
    find_factors,
    label_test,
    squares_of,
    squares_within,
)
from exprmap.tl._common.inputs import DEFAULT_N_PCS, map_input

_N_COMPONENTS_SHOWN = 10
# Among more, a few copies cannot sway a test.
_MAX_SEARCHED_FOR_COPIES = 5000
# Each class is a column of the model.
_MAX_CLASSES = 500
_CONFOUNDING_COLUMNS = {
    "annotation": object,
    "column": object,
    "role": object,
    "relation": object,
    "strength": float,
    "separable": bool,
    "levels": object,
}

# Weak genes add only counting noise.
_N_STRONGEST = 4000
_N_NAMED = 8
# Among many units the shuffles take most of the time.
_TRIALS, _FEW_TRIALS, _MANY_UNITS = 999, 199, 500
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
def variance_explained(
    adata: AnnData,
    columns: str | Sequence[str] | None = None,
    *,
    block: Block = None,
    n_permutations: int = 999,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Measure and test how much of the variance in expression each annotation explains.

    Use it to see whether the treatment, the batch or the donor matters most. Each annotation is
    credited only with what the other terms of the design do not explain. Interactions in the design
    get rows of their own. The p-values come from shuffling the annotation. Where there are too few
    replicates to shuffle, as with three against three, a rotation test takes over.

    Parameters
    ----------
    {adata}
    columns
        The annotations; by default all that vary, except identifiers and the results of tools.
    {block}
    n_permutations
        The number of shuffles, or rotations, behind each p-value.
    {layer}
    {use_rep}
    {mask_obs}
    {mask_var}
    {key_added}
    {rng}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes the tables ``table``, ``components``, ``confounding`` and ``skipped`` to
        ``uns["variance_explained"]``. :func:`exprmap.get.variance_explained` describes them.

    See Also
    --------
    exprmap.get.variance_explained : The results as a table.
    exprmap.pl.variance_explained : Draw each annotation's share of the variance.
    exprmap.tl.design : Set the design of the experiment.
    exprmap.tl.hidden_factors : Find batches that nobody recorded.

    References
    ----------
    Langsrud Ø (2005). Rotation tests. *Statistics and Computing* 15, 53-60.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.leukemia()
    >>> em.tl.variance_explained(adata, ["lineage", "sex"], n_permutations=99)
    >>> em.get.variance_explained(adata)[["annotation", "share"]].round(2)
      annotation  share
    0    lineage   0.13
    1        sex   0.01
    """
    items = select(adata, layer=layer, use_rep=use_rep, mask_obs=mask_obs, mask_var=mask_var)
    key, seed = items.key("variance_explained", key_added), seed_from(rng)
    n_permutations = whole_number("n_permutations", n_permutations)
    data = map_input(items, "none")
    items, x, design = data.items, data.x, StudyDesign(data.items, block)
    terms, skipped = _terms(design, columns)
    scores = principal_components(x, DEFAULT_N_PCS, n_jobs=n_jobs)[:, :_N_COMPONENTS_SHOWN]
    originals = copied_from(items, x if len(items) <= _MAX_SEARCHED_FOR_COPIES else None)
    squares = squares_of(x)
    ratios = squares_of(scores.T) / squares_within(x, squares, np.zeros(len(items), int))

    rows, confounding = [], []
    for term in terms:
        name, comparison = ":".join(term), design.comparison(term, originals=originals)
        replicates = comparison.replicates
        # A copy of many samples' values would take gigabytes.
        means = (
            x if np.array_equal(replicates.units, np.arange(len(items))) else comparison.means(x)
        )
        confounders = design.confounders(name, replicates) if len(term) == 1 else []
        test, is_planned = LabelTest(), columns is not None or term in design.terms
        if choice := next(filter(None, (circular_choice(items, one) for one in term)), None):
            note = f"Inflated by {choice.basis}."
        else:
            test = label_test(
                means,
                comparison,
                n_trials=n_permutations,
                seed=seed,
                n_jobs=n_jobs,
                stop_early=not is_planned,
            )
            note = "" if test.method else "The design leaves no replicates to compare."
        known, numeric = np.minimum(replicates.units, 0), comparison.values.dtype.kind == "f"
        total = within = squares_within(x, squares, known)
        # A batch that is removed, such as the study, may dwarf everything else.
        for batch in design.batches[:1]:
            if batch in replicates.blocks and (column := design.sheet[batch]).kind == "classes":
                within = squares_within(x, squares, combine(known, column.codes + 1))
        rows.append(
            {
                "annotation": name,
                "kind": "interaction" if term[1:] else "numeric" if numeric else "categorical",
                "role": "" if term[1:] else design.sheet[name].meaning,
                "n": int(np.sum(replicates.units >= 0)),
                "n_classes": 0 if numeric else comparison.tested.shape[1],
                **_shares(term, means, comparison, confounders, total, within),
                "p_value": test.p_value,
                "p_adjusted": np.nan,
                "test": test.method or "none",
                "unit": replicates.unit or "sample",
                "n_units": means.shape[0],
                "blocks": ", ".join(replicates.blocks),
                "compared": shuffle_note(replicates),
                "confounded_with": ", ".join(one.column.name for one in confounders),
                "note": note,
            }
        )
        confounding += [_confounding_row(design, name, one) for one in confounders]
        if columns is not None:
            tell_design(name, replicates)
            if batches := [c.column.name for c in confounders if c.column.meaning == "technical"]:
                warn(f"'{name}' is confounded with {listed(batches)}.")

    table = pd.DataFrame(rows)
    table = table.iloc[np.argsort(table["share_by_chance"] - table["share"], kind="stable")]
    table["p_adjusted"] = adjusted_p(table["p_value"].to_numpy())
    for note, names in table[table["note"] != ""].groupby("note")["annotation"]:
        (inform if columns is None else warn)(f"No p-value for {listed(names)}. {note}")
    results = Results(
        items,
        key,
        "variance_explained",
        block=design.block,
        n_permutations=n_permutations,
        seed=seed,
    )
    annotations = table["annotation"][table["kind"] != "interaction"]
    components = [_components(design.sheet[name], scores, ratios) for name in annotations]
    results.summary(
        table=table,
        components=pd.concat(components),
        confounding=pd.DataFrame(confounding, columns=list(_CONFOUNDING_COLUMNS)).astype(
            _CONFOUNDING_COLUMNS
        ),
        skipped=pd.DataFrame(skipped.items(), columns=["annotation", "reason"], dtype=object),
    )
    return results.commit(copy)


def _terms(
    design: StudyDesign, columns: str | Sequence[str] | None
) -> tuple[list[Term], dict[str, str]]:
    """Return the annotations and interactions that can be tested, and why the others cannot."""
    names = design.sheet.names if columns is None else np.atleast_1d(columns).tolist()
    skipped, censored = {}, censored_times(design.sheet)
    for column in (design.sheet[name] for name in names):
        has_classes = column.values.dtype.kind != "f"
        obstacles = {
            "censored time": column.name in censored,
            "identifier": columns is None and column.kind == "identifier",
            "too few different values": len(column.levels) < 2 or column.sizes.sum() < 3,
            "no replicates": has_classes and not column.repeated,
            "too many classes": has_classes and len(column.levels) > _MAX_CLASSES,
        }
        if found := [reason for reason, applies in obstacles.items() if applies]:
            skipped[column.name] = found[0]
    wanted = [name for name in dict.fromkeys(names) if name not in skipped]
    reasons = "; ".join(f"'{name}': {reason}" for name, reason in list(skipped.items())[:8])
    if not wanted:
        raise UnsuitableDataError(
            f"There is no annotation to test ({reasons or 'the samples have none'}). "
            "This needs a quantity, or classes with replicates."
        )
    if skipped and columns is not None:
        warn(f"Not tested: {reasons}.")
    classes = {name for name in wanted if design.sheet[name].kind == "classes"}
    interactions = [term for term in design.terms if len(term) > 1 and classes.issuperset(term)]
    return [*((name,) for name in wanted), *interactions], skipped


def _shares(
    term: Term,
    means: Any,
    comparison: Comparison,
    confounders: list[Confounder],
    total: float,
    within: float,
) -> dict[str, float]:
    explained, by_chance = explained_squares(means, comparison)
    alone = given_others = explained
    if comparison.replicates.blocks and len(term) == 1:
        bare = replace(
            comparison, strata=0 * comparison.strata, baseline=comparison.baseline[:, :0]
        )
        alone = explained_squares(means, bare)[0]
    # Subtypes and other names hold the annotation by definition, and take nothing from it.
    rivals = [
        regressors(one.column.codes + 1)
        for one in confounders
        if one.column.is_nuisance or one.overlap.relation == "crossed"
        if len(one.column.levels) <= _MAX_CLASSES
    ]
    if rivals:
        added = class_means(np.hstack(rivals), comparison.replicates.units)
        wider = replace(comparison, baseline=np.c_[comparison.baseline, added])
        given_others = explained_squares(means, wider)[0]
    squares = {
        "share": explained,
        "share_by_chance": by_chance,
        "share_alone": alone * within / total if np.isfinite(within) else 0,
        "share_given_others": given_others,
    }
    return {name: min(value / within, 1) for name, value in squares.items()}


def _components(column: Annotation, scores: np.ndarray, ratios: np.ndarray) -> pd.DataFrame:
    fit = fit_alone(column.values, scores)
    table = {
        "annotation": column.name,
        "component": np.arange(len(ratios)) + 1,
        "variance_ratio": ratios,
        "r_squared": fit.share,
        "adjusted_r_squared": 1 - (1 - fit.share) * fit.df / np.maximum(fit.df - fit.rank, 1),
    }
    return pd.DataFrame(table)[ratios > 0]


def _confounding_row(design: StudyDesign, name: str, one: Confounder) -> tuple[Any, ...]:
    column, overlap = one.column, one.overlap
    is_alias = design.plan(name).roles.get(column.name, ("",))[0] == "alias"
    return (
        name,
        column.name,
        "alias" if is_alias else "sex" if column.is_sex else column.meaning,
        overlap.relation,
        overlap.strength,
        one.separable,
        inseparable_levels(design.sheet[name], column),
    )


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

    def p_value(n_allowed_for: int, n_trials: int) -> float:
        if not labels or any(circular_choice(items, name) for name in labels):
            return np.nan
        factors = class_means(scores[:, :n_allowed_for], comparison.replicates.units)
        wider = replace(comparison, baseline=np.c_[comparison.baseline, factors])
        return label_test(means, wider, n_trials=n_trials, seed=seed, n_jobs=None).p_value

    n_trials = _FEW_TRIALS if len(means) > _MANY_UNITS else _TRIALS
    alone = p_value(0, n_trials)
    # That a factor hides the label takes a smaller p-value to show than few trials can give.
    allowing = [p_value(k + 1, _TRIALS if alone > ALPHA else n_trials) for k in table.index]

    genes = gene_facts(adata)[1].iloc[strongest.features].reset_index(drop=True)
    classes, symbols = gene_classes(genes), genes["approved_symbol"].astype(str).to_numpy()
    table = pd.DataFrame(
        {
            "factor": table.index + 1,
            **table[["share", "share_by_chance"]],
            "genes": [", ".join(symbols[np.argsort(-abs(v))[:_N_NAMED]]) for v in loadings],
            "cause": ["; ".join(_causes(v, classes, genes["length"])) for v in loadings],
            "label_overlap": table["label_overlap"],
            "label_p_value": allowing,
        }
    )
    results = Results(items, key, "hidden_factors", label=labels, n_factors=n_factors, seed=seed)
    results.coords(f"X_{key}", scores)
    results.summary(table=table, p_value=alone)
    return results.commit(copy)


def _strongest(items: Items) -> Items:
    """Go on with the genes of the highest mean, among those that lack the fewest values."""
    model = Model(np.empty((len(items), 0)), np.zeros(len(items), int))
    fit = Fit.of(model.sums(*part) for part in items.blocks(keep_sparse=True))
    usable = np.flatnonzero(fit.df >= np.median(fit.df))
    order = usable[np.argsort(-fit.means[usable], kind="stable")[:_N_STRONGEST]]
    chosen = np.isin(np.arange(items.adata.n_vars), items.features[order])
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
