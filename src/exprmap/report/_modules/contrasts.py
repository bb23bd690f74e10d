"""The genes that go up and down in each contrast, and the same test for DESeq2."""

from __future__ import annotations

import json
from functools import partial
from math import prod
from typing import Any

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import column_kind
from exprmap._utils.messages import counted
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._common import (
    CONTRASTS,
    compared,
    is_result,
    leading_contrasts,
    named,
    shows,
)
from exprmap.report._modules.confounding import rivals_of
from exprmap.report._parts import (
    Figure,
    Finding,
    Genes,
    Method,
    Module,
    Parts,
    Section,
    Table,
    if_done,
)
from exprmap.report._run import Run

# Beyond these numbers of levels, and of their combinations, markers say more than pairs do.
_MAX_LEVELS, _MAX_CELLS = 5, 12
_N_LEADING, _N_NAMED, _N_DRAWN, _N_ON_PAGE, _N_ONE_SIDED = 3, 5, 3, 50, 500
_HEADINGS = {
    "n_tested": "Genes tested",
    "n_up": "Up",
    "n_down": "Down",
    "detected_reference": "Detected in the reference",
    "all_or_none": None,
}


def _steps(run: Run) -> None:
    options, levels = run.options, run.obs[run.state.labels].nunique()
    few = levels[levels.between(2, _MAX_LEVELS)]
    wanted: list[Any] = [
        name
        for name in options.label
        if name in few
        or column_kind(run.obs[name]) == "quantity"
        or (options.within and name in levels)
    ]
    wanted = [(name.replace("/", "_"), *pair) for name, *pair in options.contrast] or wanted
    interacts = any(
        shows(run, one, other) for one in few.index for other in few.index if one != other
    )
    within = options.within or (None if interacts and prod(few) <= _MAX_CELLS else "none")
    if wanted:
        # A batch is then a block of the test, which corrected values would flatter.
        where = run.where_unfitted | {"mask_var": None}
        run.attempt(CONTRASTS, tl.contrasts, wanted, what="the contrasts", within=within, **where)


def _finding(run: Run, row: Any, *, leads: bool) -> Finding:
    finding = partial(Finding, f"contrast:{row.contrast}", "info", leads=leads)
    subject, n_genes = compared(row), row.n_up + row.n_down
    if not is_result(run, row):
        detail = "The samples as a whole do not show this effect."
        if n_genes:
            detail += " The genes that would pass one by one are in the tables, as leads."
        return finding(f"No gene is established for {subject}.", detail)
    headline = f"No single gene stands out for {subject}."
    sentences = [
        f"The test was {row.compared}, on {counted(row.n_tested, 'gene')}, at a false discovery "
        f"rate of {ALPHA:.0%}."
    ]
    if n_genes:
        table = get.contrasts(run.adata, CONTRASTS, contrast=row.contrast, n_top=n_genes)
        lists = {"Most up": table[table["t"] > 0], "Most down": table[table["t"] < 0]}
        up, down = (
            f" (led by {named(genes['symbol'].unique()[:_N_LEADING])})" if len(genes) else ""
            for genes in lists.values()
        )
        headline = (
            f"For {subject}, {counted(row.n_up, 'gene')} {'goes' if row.n_up == 1 else 'go'} "
            f"up{up} and {row.n_down:,} down{down}."
        )
        lists["Lowest p-values"] = table.sort_values("p_value", kind="stable")
        sentences += [
            f"{words}: {named(genes['symbol'].unique()[:_N_NAMED])}."
            for words, genes in lists.items()
            if len(genes)
        ]
    if row.minus:
        sentences.append(f"Up means that the fold change is higher in '{row.at}'.")
    if getattr(row, "n_only_level", 0) + getattr(row, "n_only_reference", 0) > 0:
        sentences.append(
            f"Apart from those, {row.n_only_level:,.0f} are detected in every '{row.level}' and no "
            f"'{row.reference}', and {row.n_only_reference:,.0f} the other way round. Chance would "
            f"give {row.n_only_by_chance:,.0f} in all."
        )
    if n_genes and shows(run, row.column) and (rivals := rivals_of(run, row.column)):
        sentences.append(f"These could as well be due to {named(rivals)}.")
    advice = ""
    if leads and row.method == "voom" and row.formula:
        advice = (
            f"To confirm it in DESeq2, use {row.formula}, with numbered groups as factors. "
            "The report has the calls."
        )
    return finding(headline, " ".join(sentences), advice=advice)


def _hand_over(row: Any) -> dict[str, str]:
    """Write the calls that test a contrast in DESeq2 and PyDESeq2."""
    # A JSON string is also one in R and Python.
    text = partial(json.dumps, ensure_ascii=False)
    # DESeq2 gives an effect at the first level of the factor with which it interacts.
    firsts = {row.within: row.minus or row.at, row.column: row.reference}
    in_r = [
        f"dds[[{text(name)}]] <- relevel(factor(paste(dds[[{text(name)}]])), {text(first)})"
        for name, first in firsts.items()
        if first
    ]
    which = f"contrast = c({', '.join(map(text, [row.column, row.level, row.reference]))})"
    if row.minus or not row.level:
        term = f"{row.within}{row.at}:{row.column}{row.level}" if row.minus else row.column
        which = f"name = make.names({text(term)})"
    in_r += [f"design(dds) <- {row.formula}", f"results(DESeq(dds), {which})"]

    def effect(at: str) -> str:
        place = {row.within: at} if at else {}
        levels = (row.level, row.reference) if row.level else (1, 0)
        return " - ".join(f"dds.cond(**{text({row.column: each} | place)})" for each in levels)

    vector = f"{effect(row.at)} - ({effect(row.minus)})" if row.minus else effect(row.at)
    in_python = (
        f"dds = DeseqDataSet(counts=counts, metadata=samples, design={text(row.formula)}); "
        f"dds.deseq2(); DeseqStats(dds, contrast=({vector}).to_numpy()).summary()"
    )
    first = f"Add up the counts of each '{row.unit}' in each condition." if row.unit else ""
    return {
        "contrast": row.contrast,
        "first": first,
        "DESeq2": "; ".join(in_r),
        "PyDESeq2": in_python,
    }


def _detection(run: Run, table: pd.DataFrame, headings: dict[str, str | None]) -> Parts:
    yield Section(
        "detection",
        "Present or absent",
        "Low values go missing here, so what one group lacks altogether has no fold change. "
        "These are found in every replicate on one side and none on the other, or pass "
        "Fisher's test of detection. With three replicates, that test cannot go below p = 0.1.",
    )
    yield Figure(
        "missing",
        "Missing values",
        partial(pl.missing, run.adata, run.label, layer=run[CONTRASTS]["params"]["layer"]),
        "On the right, each point is a twentieth of the genes.",
    )
    one_sided = table[table["all_or_none"] | (table["p_adjusted"] <= ALPHA)]
    listed = one_sided.groupby("contrast", observed=True).head(_N_ONE_SIDED)
    yield Table("present_or_absent", "Found on one side", listed, headings=headings)
    yield Table("detection", "Tests of detection", table, on_page=False)
    yield Method("Detection was compared by Fisher's exact test.")


def _refusal(run: Run) -> Parts:
    if CONTRASTS in run.skipped and (run.options.contrast or run.options.within):
        yield Finding("contrast", "info", "No contrast could be tested.", run.skipped[CONTRASTS])


@if_done(CONTRASTS)
def _contrasts(run: Run) -> Parts:
    table, summary, detection = (
        get.contrasts(run.adata, CONTRASTS, part=part) for part in ("genes", "summary", "detection")
    )
    yield Section(
        CONTRASTS,
        "Contrasts",
        "A contrast 'A vs B' is up where A has more. A log2 fold change of 1 is a doubling. In an "
        "interaction, 'A vs B, C vs D', it is the change in C minus that in D.",
    )
    leading = leading_contrasts(run)
    for number, row in enumerate(leading):
        yield _finding(run, row, leads=not number)
        if number < _N_DRAWN and row.n_up + row.n_down and is_result(run, row):
            yield Figure(
                f"volcano_{number + 1}",
                f"The genes for {compared(row)}",
                partial(pl.volcano, run.adata, CONTRASTS, contrast=row.contrast),
                "Each point is a gene: to the right if it goes up, and higher if more certain.",
            )
    headings = _HEADINGS | ({"symbol": None} if table["gene"].equals(table["symbol"]) else {})
    counts = summary[["contrast", "n_tested", "n_up", "n_down", "compared"]]
    yield Table("contrast_summary", "All contrasts", counts, headings=headings)
    best = get.contrasts(run.adata, CONTRASTS, n_top=_N_ON_PAGE)
    best = best[best["contrast"].isin([row.contrast for row in leading])]
    yield Table(
        "contrast_leaders",
        "The leading genes",
        best,
        "The genes whose change is largest, allowing for its uncertainty. A name leads to the "
        "gene's plot by group. Every tested gene is in tables/contrasts.tsv.",
        headings,
    )
    yield Genes(best["gene"].tolist())
    yield Table(CONTRASTS, "All tested genes", table, on_page=False)

    by_voom = summary[summary["method"] == "voom"]
    genes, how = "Each gene was", "an intensity trend"
    if len(by_voom):
        genes = "Genes with enough reads, by the rule of edgeR's filterByExpr, were"
        how = "voom's precision weights (Law et al. 2014)"
    yield Method(
        f"{genes} tested for each contrast by a moderated t (Smyth 2004) with {how}, and p-values "
        "were adjusted within each contrast by Benjamini and Hochberg's method."
    )
    if len(detection):
        yield from _detection(run, detection, headings)
    if calls := [_hand_over(row) for row in by_voom.itertuples() if row.formula]:
        yield Section(
            "hand_over",
            "The same in DESeq2 and PyDESeq2",
            "These calls test the same contrasts with a model of the counts. Give them the raw "
            "counts of the samples that were analysed here, and numbered groups as text or "
            "factors.",
            folded=True,
        )
        yield Table("hand_over", "Calls for each contrast", pd.DataFrame(calls))


MODULE = Module(
    needs=["effects"],
    question="genes",
    steps=_steps,
    parts=[_refusal, _contrasts],
    citations={
        "Law et al. 2014": "Law CW, Chen Y, Shi W, Smyth GK (2014). voom: precision weights unlock "
        "linear model analysis tools for RNA-seq read counts. Genome Biology 15, R29."
    },
)
