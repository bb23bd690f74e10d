"""Tests of single genes: between chosen levels, and for each group against the rest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import stdtr

from exprmap._axis import Items, Mask, Results, circular_choice, select, tool
from exprmap._axis.scale_check import why_unfit
from exprmap._design import Block, StudyDesign, copied_from, shuffle_note
from exprmap._design.contrasts import (
    GeneFit,
    Question,
    contrasts_of,
    fit_counts,
    fit_values,
    overall,
    split,
)
from exprmap._lookup.counts import normalized_now
from exprmap._lookup.symbols import gene_labels
from exprmap._provenance import log_steps
from exprmap._utils.arrays import dense
from exprmap._utils.blocks import Blocks
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.memory import require_memory
from exprmap._utils.messages import inform, listed, suggestion, warn
from exprmap.core.stats.confounding import Overlap
from exprmap.core.stats.gene_tests import (
    all_or_none_counts,
    detection_tests,
    f_test,
    is_missing_when_low,
    marker_aucs,
    marker_p_values,
    marker_scores,
    residual_variances,
    t_test,
)
from exprmap.core.stats.linear import Fit, in_blocks, unit_means
from exprmap.core.stats.replicates import Replicates, combine
from exprmap.core.stats.significance import ALPHA, adjusted_p
from exprmap.tl._common.found_groups import clusters_behind
from exprmap.tl._common.label_tests import class_labels

_BYTES_PER_ROW = 200
_EXAMPLE = "('treatment', 'drug', 'control')"

_MAX_ROWS = 500_000
_MIN_KEPT = _MAX_MARKERS = 200
# Without p-values, a marker stands this many standard errors above the other samples.
_MIN_SCORE = 3
# The samples that are ranked for AUCs, in all and of each group.
_MAX_RANKED, _MIN_RANKED = 2000, 50
_MAX_VALUES_RANKED = 20_000_000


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

    scale = 1 if raw else _log2_factor(items)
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
        if reason := _circularity(own, clusters_behind(own, name, guess=False)):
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
    sizes = np.count_nonzero(comparison.tested, axis=0)
    # Genes x columns, without any gene unless low values go missing.
    present: Any = np.empty((0, len(sizes)))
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
        sides = [weights.argmax(), weights.argmin()]
        detected = (present[:0] if contrast.minus else present)[:, sides].astype(int)
        changed = table["t"][table["p_adjusted"] <= ALPHA]
        row = {
            "contrast": contrast.name,
            **asdict(contrast),
            "n_tested": len(table),
            "n_up": int((changed > 0).sum()),
            "n_down": int((changed < 0).sum()),
            **(all_or_none_counts(detected, sizes[sides]) if len(detected) else {}),
            "method": "voom" if fitted.weighted else "trend",
            "unit": design.unit,
            "formula": question.formula(contrast),
            "compared": shuffle_note(comparison.replicates_in(weights)),
        }
        order = np.lexsort((-table["t"].abs(), table["p_value"]))
        yield contrast.name, (row, table.iloc[order], detection_tests(detected, sizes[sides]))


def _stacked(items: Items, names: pd.Series, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True)
    codes = np.repeat(np.arange(len(names)), [len(each) for each in tables])
    first = {"contrast": pd.Categorical.from_codes(codes, names)}
    return pd.DataFrame(first | _gene_columns(items, table.pop("gene").to_numpy())).join(table)


@tool
def markers(
    adata: AnnData,
    groupby: str,
    *,
    block: Block = None,
    n_top: int | None = None,
    trend: bool = True,
    p_values: bool | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    mask_var: Mask = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the genes that set each group of samples apart from all the others.

    Genes that are high in one group alone rank first. The p-values are limma's, with voom's weights
    for counts. Clusters that were found in these same values get no p-values, because clusters
    differ in some genes even in random data. To compare two chosen groups, use
    :func:`exprmap.tl.contrasts`.

    Parameters
    ----------
    {adata}
    groupby
        The column with the groups: a label, or clusters. The values must be on a log scale.
    block
        The columns within which groups are compared, such as the donor or batch; one that is
        nested in the groups is the unit of replication. For a label they are those of the
        design by default, and ``"none"`` uses none.
    n_top
        The number of genes to keep for each group. By default all, while the table stays under
        500,000 rows.
    trend
        Shrink each gene's variance towards that of genes of a similar level, as limma-trend does.
        Counts get voom's weights instead.
    p_values
        ``False`` for groups that were found in these values by a tool that left no trace.
        ``True`` for a label that is mistaken for a clustering, or for a copy of one.
    {layer}
    {mask_obs}
    mask_var
        The genes to use. By default all, even if the groups were found on fewer.
    {key_added}
    {n_jobs}
    {copy}

    Returns
    -------
    AnnData or None
        Writes ``uns["markers"]``, whose ``table`` :func:`exprmap.get.markers` describes. Its
        ``p_value_note`` says why there are no p-values, if there are none, and ``n_differential``
        counts the genes that differ between any of the groups at a false discovery rate of 5%.
        ``var["markers_background"]`` marks the genes against which
        :func:`exprmap.tl.enrichment` tests the markers for gene sets.

    See Also
    --------
    exprmap.get.markers : The results as a table.
    exprmap.pl.markers : Draw each group's best markers.
    exprmap.pl.heatmap : Draw a heat map of genes.
    exprmap.tl.contrasts : Test genes for differential expression.
    exprmap.tl.enrichment : Test groups for labels or gene sets.

    References
    ----------
    Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression
    in microarray experiments. *Statistical Applications in Genetics and Molecular Biology* 3,
    Article 3.

    Ritchie ME, et al. (2015). limma powers differential expression analyses for RNA-sequencing and
    microarray studies. *Nucleic Acids Research* 43, e47.

    Examples
    --------
    >>> import exprmap as em
    >>> adata = em.datasets.tissues()
    >>> em.tl.markers(adata, "tissue")
    >>> em.get.markers(adata, groups="liver", n_top=3)[["gene", "log2_fold_change"]].round(1)
          gene  log2_fold_change
    0     TFR2               3.8
    1    CFHR4               4.9
    2  CYP4F11               2.3
    """
    # The samples and values are those of the grouping, but not the genes on which it was found.
    grouped = select(adata, axis="obs", layer=layer, mask_obs=mask_obs, groupby=groupby)
    genes = select(adata, layer=grouped.layer or "X", mask_var=mask_var)
    masks = grouped.masks.copy()
    masks["var"] = genes.masks["var"]
    items = replace(grouped, use_rep=None, masks=masks, gene_choice=genes.gene_choice)
    key, groupby = items.key("markers", key_added), items.source
    n_top = None if n_top is None else whole_number("n_top", n_top)
    labels = class_labels(items, groupby)
    items, labels = items.keep(labels.codes >= 0), labels[labels.codes >= 0]
    codes = labels.codes.astype(np.int64)
    n_groups, n_genes = len(labels.categories), len(items.features)
    require_memory(
        _BYTES_PER_ROW * n_groups * n_genes,
        f"Comparing {n_groups:,} groups on {n_genes:,} genes",
        "Use fewer groups, or fewer genes with `mask_var`.",
    )

    clusters = clusters_behind(items, groupby, guess=not p_values)
    note = _circularity(items, clusters) or ("none were asked for." if p_values is False else "")
    # A batch may be just what the clusters are, so only the user can make it a block of theirs.
    study = StudyDesign(items, "none" if clusters and block is None else block)
    comparison = study.comparison(groupby, codes, None if clusters else copied_from(items))
    design = comparison.replicates
    if not design.is_free:
        inform(f"Comparing '{groupby}' {shuffle_note(design)}.")
    effects = fit_values(items, comparison)
    _check_comparable(effects.fit, labels.categories, groupby, design)
    tests = (None if note else fit_counts(items, comparison)) or effects
    scores, chances = marker_scores(effects.fit, trend=trend), np.full((n_groups, n_genes), np.nan)
    if not note:
        moderated = residual_variances(tests.fit, trend=trend and not tests.weighted)
        chances[:, tests.genes] = marker_p_values(tests.fit, *moderated)
    if np.isnan(chances).all():
        no_replicates = f"'{groupby}' has no replicates when compared {shuffle_note(design)}."
        inform(note := f"No p-values: {note or no_replicates}")

    drawn = _drawn(codes, min(_MAX_RANKED, _MAX_VALUES_RANKED // n_genes))
    x = items.keep(drawn).matrix(keep_sparse=True, copy=False)
    # Blocks that hold the groups in equal shares bias no AUC, and would leave it few pairs.
    overlap = Overlap.of(codes, design.strata)
    within = block is not None or (overlap is not None and overlap.strength > 0)
    aucs = marker_aucs(x, codes[drawn], (design.strata * within)[drawn], n_groups, n_jobs)
    n_top = min(n_genes, n_top or max(_MIN_KEPT, _MAX_ROWS // n_groups))
    differences = effects.fit.one_by_one()[0].T
    table, is_marker = _marker_table(
        items, labels.categories, differences, aucs, scores, chances, n_top
    )
    results = Results(
        items,
        key,
        "markers",
        groupby=groupby,
        blocks=list(design.blocks),
        unit=design.unit,
        trend=bool(trend),
        weighted=tests.weighted,
        n_top=n_top,
    )
    results.selection(f"{key}_background", _background(x, codes[drawn], effects.fit, is_marker))
    sizes = pd.DataFrame({"group": labels.categories, "size": np.bincount(codes)})
    results.summary(table=table, groups=sizes, n_genes=n_genes, p_value_note=note)
    if not note:
        of_any = adjusted_p(f_test(tests.fit, *moderated))
        results.summary(n_differential=int(np.sum(of_any <= ALPHA)))
    results.names_in("table/gene", "table/symbol", of_features=True)
    return results.commit(copy)


def _check_comparable(fit: Fit, groups: pd.Index, groupby: str, design: Replicates) -> None:
    alone = np.isnan(fit.one_by_one()[1]).all(axis=0)
    if alone.all() and design.blocks:
        raise UnsuitableDataError(
            f"No block of {listed(design.blocks)} holds two groups of '{groupby}', so their "
            'effects cannot be told apart. To compare the groups anyway, set `block` to "none".'
        )
    if not fit.squares.any():
        raise UnsuitableDataError(f"No gene varies between the samples that have a '{groupby}'.")
    if alone.any():
        warn(f"No markers for {listed(groups[alone])}: no other group has values in their blocks.")


def _marker_table(
    items: Items,
    groups: pd.Index,
    differences: np.ndarray,
    aucs: np.ndarray,
    scores: np.ndarray,
    p_values: np.ndarray,
    n_top: int,
) -> tuple[pd.DataFrame, np.ndarray]:
    """List each group's best genes, and tell which genes are markers of any group."""
    adjusted = np.array([adjusted_p(row) for row in p_values])
    # A gene that cannot be tested has only its fold change, and one without that comes last.
    merit = np.where(np.isnan(scores), differences if np.isnan(scores).all() else 0, scores)
    order = np.argsort(-np.where(np.isnan(differences), np.nan, merit), axis=1, kind="stable")
    group, rank = np.indices((len(groups), n_top)).reshape(2, -1)
    gene = order[group, rank]
    is_raised = (adjusted <= ALPHA) & (scores > 0)
    evident = scores >= _MIN_SCORE if np.isnan(adjusted).all() else is_raised
    is_marker = evident[group, gene] & (rank < min(_MAX_MARKERS, max(10, scores.shape[1] // 10)))

    table = pd.DataFrame(
        {
            "group": pd.Categorical.from_codes(group, groups),
            **_gene_columns(items, gene),
            "log2_fold_change": _log2_factor(items) * differences[group, gene],
            "auc": aucs[group, gene],
            "score": scores[group, gene],
            "p_value": p_values[group, gene],
            "p_adjusted": adjusted[group, gene],
            "is_marker": is_marker,
        }
    )
    return table, np.bincount(gene[is_marker], minlength=scores.shape[1]) > 0


def _drawn(codes: np.ndarray, n_samples: int) -> np.ndarray:
    """Mark the samples on which AUCs are measured: all, or an even part of each large group."""
    sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
    shares = np.clip(np.maximum(n_samples / len(codes), _MIN_RANKED / sizes), 0, 1)
    drawn = np.empty(len(codes), bool)
    drawn[order] = np.diff(np.floor(shares[codes[order]].cumsum()), prepend=0) > 0
    return drawn


def _background(x: Any, codes: np.ndarray, fit: Fit, is_marker: np.ndarray) -> np.ndarray:
    """Mark the genes that could have been markers.

    Against genes that are hardly detected, any set of well expressed genes would look enriched.
    """
    varies = fit.squares > 0
    if not is_marker.any():
        return varies
    levels = np.fmax.reduce(np.vstack([dense(part) for _, part in unit_means(in_blocks(x), codes)]))
    never_zero = np.ravel((x != 0).sum(axis=0)) == len(codes)
    lowest = min(np.nanmedian(levels[varies]), np.nanquantile(levels[is_marker], 0.05))
    return varies & (is_marker | never_zero | (levels >= lowest))


def _circularity(items: Items, clusters: str | None) -> str:
    """Say why a test of the groups would be circular; empty if it would not."""
    if clusters == items.source:
        return "the groups were found in these same values, so they would differ even in noise."
    if clusters:
        return (
            f"'{items.source}' seems to be made from '{clusters}', whose groups would differ even "
            "in noise. If it is a label of its own, set `p_values`."
        )
    choice = circular_choice(replace(items, source=""), items.source)
    return f"{choice.reason}, so the groups would differ even in noise." if choice else ""


def _gene_columns(items: Items, genes: np.ndarray) -> dict[str, pd.Categorical]:
    """Return a table's ``gene`` and ``symbol``, for positions among the genes in use."""
    used, places = items.features[np.bincount(genes).nonzero()], combine(genes)
    texts = {"gene": items.adata.var_names.to_numpy(object), "symbol": gene_labels(items.adata)}
    found = {column: pd.factorize(names[used]) for column, names in texts.items()}
    return {
        column: pd.Categorical.from_codes(codes[places], names)
        for column, (codes, names) in found.items()
    }


def _log2_factor(items: Items) -> float:
    """Return what turns a difference into one of log2: scanpy's ``log1p`` takes another base."""
    entry = items.adata.uns.get("log1p")
    logs = log_steps(items.history)
    if not isinstance(entry, Mapping) or any(step.params.get("kind") != "log" for step in logs):
        return 1.0
    return float(np.log2(entry.get("base") or np.e))
