from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import stdtr

from exprmap._axis import Items, Mask, Results, select, tool
from exprmap._axis.scale_check import why_unfit
from exprmap._design import Block, StudyDesign, copied_from, shuffle_note
from exprmap._design.contrasts import (
    GeneFit,
    Question,
    contrasts_of,
    fit_counts,
    overall,
    split,
)
from exprmap._lookup.counts import normalized_now
from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import inform, listed, suggestion, warn
from exprmap.core.stats.gene_tests import (
    all_or_none_counts,
    detection_tests,
    is_missing_when_low,
    residual_variances,
    t_test,
)
from exprmap.core.stats.linear import unit_means
from exprmap.core.stats.significance import ALPHA, adjusted_p
from exprmap.tl._common.found_groups import clusters_behind
from exprmap.tl._common.gene_tests import circularity, gene_columns, log2_factor

_BYTES_PER_ROW = 200
_EXAMPLE = "('treatment', 'drug', 'control')"


@tool(any_values=True)
def contrasts(
    adata: AnnData,
    contrasts: str | Sequence[Any] | None = None,
    *,
    within: str | None = None,
    block: Block = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Test each gene for a difference between two levels, a slope, or an interaction.

    This is the test for differential expression, and a contrast is written as for DESeq2's
    ``results``. Counts, raw or normalised, are filtered as by edgeR's ``filterByExpr`` and tested
    as by limma's ``voom``. Log values are tested as by limma-trend. The model comes from
    :func:`exprmap.tl.design`, so it allows for batches, pairs and repeated samples of one subject.

    Parameters
    ----------
    {adata}
    contrasts
        A column, a level and its reference, or a list of those. A column alone stands for each
        level against the control, wild type or first time, or for the slope of a quantity.
        By default, the labels of :func:`exprmap.tl.design`.
    within
        Test each contrast separately at each level of this column, such as the treatment within
        each genotype, and test whether it differs between the levels. By default this is added if
        ``contrasts`` names a whole column that has an interaction in the design; ``"none"`` omits
        it.
    block
        The columns to allow for, in place of the design's; ``"none"`` for none.
    {layer}
    {mask_obs}
    {mask_var}
    {key_added}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``uns["contrasts"]``, whose tables :func:`exprmap.get.contrasts` describes.

    See Also
    --------
    exprmap.get.contrasts : The results as a table.
    exprmap.pl.volcano : Draw a volcano plot.
    exprmap.tl.design : Set the design of the experiment.
    exprmap.tl.enrichment : Test groups for labels or gene sets.
    exprmap.tl.markers : Find the genes that mark each group.

    References
    ----------
    Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression
    in microarray experiments. *Statistical Applications in Genetics and Molecular Biology* 3,
    Article 3.

    Law CW, Chen Y, Shi W, Smyth GK (2014). voom: precision weights unlock linear model analysis
    tools for RNA-seq read counts. *Genome Biology* 15, R29.

    Ritchie ME, et al. (2015). limma powers differential expression analyses for RNA-sequencing and
    microarray studies. *Nucleic Acids Research* 43, e47.

    Examples
    --------
    Which genes differ between liver and kidney? A positive fold change is higher in liver.

    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.contrasts(adata, ["tissue", "liver", "kidney"])
    >>> em.get.contrasts(adata, n_top=3)[["gene", "log2_fold_change"]].round(1)
        gene  log2_fold_change
    0   HAMP               6.2
    1  CFHR4               4.9
    2   SPP1              -5.3
    """
    items = select(adata, layer=layer, mask_obs=mask_obs, mask_var=mask_var)
    key, study = items.key("contrasts", key_added), StudyDesign(items, block)
    wanted = _wanted(study, contrasts)
    raw = normalized_now(items)
    values = raw.values if raw else items.blocks(keep_sparse=True)
    if not (raw or layer) and (problem := why_unfit(items, values.head())):
        raise ValueError(f'{problem} To take the values as they are, pass `layer="X"`.')
    questions = list(_questions(study, wanted, within))
    n_contrasts = sum(len(question.weights) for question in questions)
    require_memory(
        _BYTES_PER_ROW * n_contrasts * values.shape[1],
        f"Testing {n_contrasts:,} contrasts on {values.shape[1]:,} genes",
        "Name fewer `contrasts`, or use tl.markers.",
    )

    scale = 1 if raw else log2_factor(items)
    found: dict[str, Any] = {}
    for question in questions:
        own = values.part(np.isin(items.rows, question.study.items.rows))
        found |= dict(_tested(question, own, scale))
    if untested := [c.name for q in questions for c in q.weights if c.name not in found]:
        problem = (
            f"No gene can be tested for {listed(untested, 3)}: the design leaves no replicates to "
            "compare. To compare within pairs or donors, name those as `block`."
        )
        if not found:
            raise UnsuitableDataError(problem)
        warn(problem)
    # An interaction leads, as it qualifies all else.
    columns = [name for name, *_ in wanted]
    order = sorted(found.values(), key=lambda f: (not f[0]["minus"], columns.index(f[0]["column"])))
    rows, tables, detections = zip(*order, strict=True)
    summary = pd.DataFrame(rows)
    for row in summary.head(10).itertuples():
        inform(f"'{row.contrast}': {row.n_up:,} genes up, {row.n_down:,} down, {row.compared}.")
    results = Results(items, key, "contrasts", within=within)
    results.summary(
        summary=summary,
        table=_stacked(items, summary["contrast"], tables),
        detection=_stacked(items, summary["contrast"], detections),
    )
    places = ("table/gene", "table/symbol", "detection/gene", "detection/symbol")
    results.names_in(*places, of_features=True)
    return results.commit(copy)


def _wanted(study: StudyDesign, given: Any) -> list[tuple[Any, ...]]:
    """Read the argument as columns, each alone or with two levels."""
    frame = study.items.frame
    if given is None:
        columns = [study.sheet[name] for name in study.labels or study.sheet.names]
        given = study.labels or [
            each.name for each in columns if each.kind == "classes" and not each.is_nuisance
        ]
        if not study.labels and len(given) != 1:
            raise ValueError(
                f"Name the `contrasts`, such as {_EXAMPLE}, or run tl.design with a label. "
                + suggestion("", study.sheet.names)
            )
    # An R list arrives as a mapping.
    given = given.values() if isinstance(given, Mapping) else given
    given = list(given) if pd.api.types.is_list_like(given) else [given]
    is_one = len(given) == 3 and all(map(np.isscalar, given)) and not set(given) <= set(frame)
    wanted = [
        (each,) if np.isscalar(each) else tuple(each) for each in ([given] if is_one else given)
    ]
    if not wanted or any(len(each) not in (1, 3) for each in wanted):
        raise ValueError(f"`contrasts` are columns, or triples such as {_EXAMPLE}.")
    return wanted


def _questions(
    study: StudyDesign, wanted: list[tuple[Any, ...]], within: str | None
) -> Iterator[Question]:
    """Yield a model for each column, and for each pair of columns, with its contrasts."""
    items, columns = study.items, list(dict.fromkeys(name for name, *_ in wanted))
    named = [
        contrast
        for each in sorted(wanted, key=len, reverse=True)
        for contrast in contrasts_of(study, *each)
    ]
    omitted = within == "none" and within not in items.frame
    columns = [name for name in columns if name != within]
    if not columns:
        raise ValueError(f"'{within}' cannot be compared `within` itself. Name another column.")
    originals, differenced = copied_from(items), set()
    # The last column is the treatment, whose effect may depend on those before it.
    for name in reversed(columns):
        own = replace(items, source=name)
        if reason := circularity(own, clusters_behind(own, name, guess=False)):
            raise UnsuitableDataError(
                f"'{name}' cannot be tested: {reason} Test a label on the uncorrected values "
                "of all genes, or rank genes with tl.markers."
            )
        whole = overall(study, [each for each in named if each.column == name], originals)
        others = [] if omitted or within is None else [within]
        if within is None and (name,) in wanted:
            pairs = [term for term in study.plan(name).terms if len(term) == 2 and name in term]
            others = [other for pair in pairs for other in pair if other != name]
            others = [o for o in others if (o,) in wanted and study.sheet[o].kind == "classes"]
        for other in others:
            for question in split(whole, other, originals):
                # The difference is the same both ways round.
                weights = question.weights
                if (other, name) in differenced:
                    weights = {each: w for each, w in weights.items() if not each.minus}
                differenced |= {(name, other) for each in weights if each.minus}
                yield replace(question, weights=weights)
        if within is None or omitted:
            yield whole


def _tested(
    question: Question, values: Blocks, scale: float
) -> Iterator[tuple[str, tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]]]:
    """Yield each contrast's row of the summary, its genes, and its tests of detection."""
    comparison, design = question.comparison, question.comparison.replicates
    fitted = fit_counts(question.study.items, comparison) or GeneFit(
        comparison.fit(values), np.arange(values.shape[1]), weighted=False
    )
    fit = fitted.fit
    variances, df = residual_variances(fit, trend=not fitted.weighted)
    sizes, present = comparison.tested.sum(axis=0).astype(int), None
    if comparison.values.dtype.kind != "f" and is_missing_when_low(fit.means, fit.df):
        parts = unit_means(values, design.units)
        present = sum(~np.isnan(dense(x)).T @ comparison.tested[rows] for rows, x in parts)
    for contrast, weights in question.weights.items():
        effects, t = t_test(fit, weights, variances)
        p_values = 2 * stdtr(df, -np.abs(t))
        table = pd.DataFrame(
            {
                "gene": fitted.genes,
                "mean": fit.means * scale,
                "log2_fold_change": effects * scale,
                "t": t,
                "p_value": p_values,
                "p_adjusted": adjusted_p(p_values),
            }
        ).dropna(subset="t")
        if table.empty:
            continue
        counts, detection = {}, detection_tests(np.empty((0, 2), int), np.ones(2, int))
        if present is not None and not contrast.minus:
            sides = [weights.argmax(), weights.argmin()]
            detected = np.asarray(present, int)[:, sides]
            counts = all_or_none_counts(detected, sizes[sides])
            detection = detection_tests(detected, sizes[sides])
        changed = table["t"][table["p_adjusted"] <= ALPHA]
        row = {
            "contrast": contrast.name,
            **asdict(contrast),
            "n_tested": len(table),
            "n_up": int((changed > 0).sum()),
            "n_down": int((changed < 0).sum()),
            **counts,
            "method": "voom" if fitted.weighted else "trend",
            "unit": design.unit,
            "formula": question.formula(contrast),
            "compared": shuffle_note(comparison.replicates_in(weights)),
        }
        order = np.lexsort((-table["t"].abs(), table["p_value"]))
        yield contrast.name, (row, table.iloc[order], detection)


def _stacked(items: Items, names: pd.Series, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    codes = np.repeat(np.arange(len(names)), [len(each) for each in tables])
    first = {"contrast": pd.Categorical.from_codes(codes, names)}
    return pd.DataFrame(first | gene_columns(items, table.pop("gene").to_numpy())).join(table)
