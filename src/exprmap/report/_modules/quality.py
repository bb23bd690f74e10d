"""Whether each sample is sound, within its own study. Failed ones take no further part."""

from __future__ import annotations

from functools import partial

import pandas as pd

from exprmap import get, pl, tl
from exprmap._utils.messages import counted, inform
from exprmap.core.quality.residuals import MILD_MISFIT
from exprmap.report._modules._common import first_cases, keys_of, named, paragraph, who
from exprmap.report._parts import (
    Column,
    Figure,
    Finding,
    Mark,
    Method,
    Module,
    Parts,
    Section,
    Table,
    if_done,
)
from exprmap.report._run import Run

# What each flag of tl.sample_qc for the sex genes says of a sample.
SEX_FAULTS = {
    "sex": "of another sex than recorded",
    "mixed_sex": "a mixture of both sexes",
    "y_low": "low in Y genes for a male",
}
# The maps need this many.
_MIN_LEFT = 4
_MAX_SHAPES = 6
_MAX_IN_HEATMAP, _MAX_IN_PCA = 200, 5000
_MAX_MARKED, _MAX_EXPLAINED, _N_GENES_NAMED = 30, 4, 3
_MIN_CLASS_LOG2_FOLD = 0.5
_NO_GENES = pd.DataFrame(columns=["name", "of_partner"])
_CLASSES = {
    "mitochondrial": "mitochondrial",
    "ribosomal_rna": "ribosomal RNA",
    "ribosomal_protein": "ribosomal protein",
    "haemoglobin": "haemoglobin",
    "non_coding": "non-coding",
}
_HEADINGS = {
    "name": "Sample",
    "total": "Reads",
    "detected": "Genes detected",
    "top_share": "Share of top genes",
    "correlation": "Correlation with all",
    "replicate_correlation": "With replicates",
    "sex": "Sex, by expression",
    "y_low": "Y low",
    "mitochondrial_share": "Mitochondrial",
    "ribosomal_rna_share": "Ribosomal RNA",
    "ribosomal_protein_share": "Ribosomal protein",
    "haemoglobin_share": "Haemoglobin",
    "non_coding_share": "Non-coding",
} | dict.fromkeys(
    (
        "flag",
        "failed",
        "median",
        "iqr",
        "distance",
        "nearest_distance",
        "score",
        "mixture_share",
        "xist",
        "y",
    )
)


def _steps(run: Run) -> None:
    inform("Checking the samples.")
    if run.study:
        layer = "as_read" if "as_read" in run.adata.layers else run.state.source
        for number, study in enumerate(run.adata.obs[run.study].dropna().unique(), 1):
            key, mask = f"qc_study{number}", run.having(run.study, study)
            if mask.any():
                where = {"layer": layer, "mask_obs": mask, "key_added": key}
                what = f"quality control of '{study}'"
                run.attempt(key, tl.sample_qc, run.label, what=what, **where)
    else:
        where = run.where | {"layer": run.state.source}
        run.attempt("qc", tl.sample_qc, run.label, what="quality control", **where)
    failed = flags_of(run).query("failed")["name"].unique().tolist()
    if failed and not run.options.keep_failed and run.n_samples - len(failed) >= _MIN_LEFT:
        inform(f"Leaving out {named(failed)}.")
        run.leave_out(failed)


def flags_of(run: Run) -> pd.DataFrame:
    """Return a row for each check that a sample did not pass, from all studies."""
    tables = [get.sample_qc(run.adata, key, part="flags") for key in keys_of(run, "sample_qc")]
    if not tables:
        return pd.DataFrame(columns=["name", "check", "failed", "reason"]).astype({"failed": bool})
    return pd.concat(tables, ignore_index=True)


def doubtful(run: Run) -> list[str]:
    """Name the samples in use that are flagged for their quality, or else the worst misfit."""
    flags, misfit = flags_of(run), _misfit(run)
    flags = flags[~flags["check"].isin(SEX_FAULTS) & flags["name"].isin(run.obs.index)]
    return flags["name"].unique().tolist() or misfit[misfit > MILD_MISFIT].index[:1].tolist()


def _misfit(run: Run) -> pd.Series:
    return run.obs.get("qc_misfit", pd.Series(dtype=float)).dropna().sort_values(ascending=False)


def _oddities(genes: pd.DataFrame, name: str) -> str:
    """Name a sample's most extreme genes, and the classes of genes that are off as a whole."""
    genes = genes[(genes["name"] == name) & genes["of_partner"].isna()]
    if genes.empty:
        return ""
    sides = {"high": genes[genes["log2_fold"] > 0], "low": genes[genes["log2_fold"] < 0]}
    sentences = [
        f"It is {side} in {named(some['symbol'].unique()[:_N_GENES_NAMED])}."
        for side, some in sides.items()
        if len(some)
    ]
    for kind, fold in genes.groupby("class", observed=True)["of_class"].first().items():
        if kind in _CLASSES and abs(fold) >= _MIN_CLASS_LOG2_FOLD:
            side = "high" if fold > 0 else "low"
            sentences.append(
                f"Its {_CLASSES[kind]} genes are {2 ** abs(fold):.1f} times too {side}."
            )
    return paragraph(*sentences)


def _agreement(run: Run, genes: pd.DataFrame) -> Finding:
    """Say how well the replicates agree, and which sample agrees least."""
    misfit, headline = _misfit(run), "No sample failed, or stands out for its quality."
    if misfit.empty or not run.label:
        return Finding("quality", "ok", headline)
    worst, usual = misfit.index[0], run.obs["qc_replicate_correlation"].median()
    detail = (
        f"A typical sample correlates at {usual:.3f} with what its replicates predict. The "
        f"furthest off is '{worst}', at {misfit.iloc[0] ** 0.5:.1f} times the usual distance."
    )
    if misfit.iloc[0] <= MILD_MISFIT:
        return Finding("quality", "ok", "No sample failed, and the replicates agree.", detail)
    excuse = "That is too little, or shared by other samples, to be a fault."
    return Finding("quality", "ok", headline, paragraph(detail, _oddities(genes, worst), excuse))


def _verdict(run: Run, flags: pd.DataFrame, genes: pd.DataFrame) -> Finding:
    if flags.empty:
        return _agreement(run, genes)
    reasons = flags.groupby("name", sort=False, observed=True)["reason"].agg("; ".join)
    cases = (
        paragraph(f"'{name}': {why}.", _oddities(genes, name)) for name, why in reasons.items()
    )
    detail, names = first_cases(cases, _MAX_EXPLAINED), reasons.index.tolist()
    failed = flags.query("failed")["name"].unique().tolist()
    if not failed:
        faults = {False: "of poor quality", True: "mixed with other material"}
        fault = " or ".join(faults[each] for each in (flags["check"] == "mixture").unique())
        headline = f"{who(names)} may be {'at fault' if run.study else fault}."
        advice = (
            f"They stay in{'' if run.study else ', ringed in the explorer'}. Run again with "
            "`exclude`, and see whether your conclusions change."
        )
        return Finding("quality", "warning", headline, detail, advice=advice, samples=names)
    was, them = ("were", "them") if failed[1:] else ("was", "it")
    outcome = f"and {was} left out of all that follows"
    advice = (
        f"Leave {them} out of your own analysis too, and look for the cause. "
        f"To keep {them}, set `keep_failed`."
    )
    if run.options.keep_failed:
        outcome = f"but {was} kept as asked"
        advice = "Run again without `keep_failed`, and see whether your conclusions change."
    elif failed[0] in run.obs.index:
        outcome = "but too few samples would be left without"
        advice = "Do not rely on the results below."
    headline = f"{who(failed)} failed, {outcome}."
    return Finding("quality", "problem", headline, detail, advice=advice, samples=names)


@if_done("qc")
def _one_study(run: Run) -> Parts:
    table, flags = get.sample_qc(run.adata, "qc").dropna(axis=1, how="all"), flags_of(run)
    # The genes that are furthest off. A result of release 0.2.0 has none.
    genes = get.sample_qc(run.adata, "qc", part="genes") if "genes" in run["qc"] else _NO_GENES
    yield Section(
        "quality",
        "Quality of the samples",
        "A sound sample has about the depth and the genes of the others, and lies close to its "
        "replicates.",
        folded=not (run.is_experiment or table["flag"].any()),
    )
    # The findings on the values and on sex name the samples that are flagged for those.
    is_odd = flags["name"].isin(flags["name"][flags["check"] == "scale"])
    flags = flags[~is_odd & ~flags["check"].isin(SEX_FAULTS)]
    if len(flags) or not is_odd.any():
        yield _verdict(run, flags, genes)

    caption = "A dot for each sample, and a line at the median."
    if table["flag"].any():
        caption += " Flagged samples are ringed."
    draw = partial(pl.sample_qc, run.adata, "qc")
    yield Figure("sample_qc", "Quality measures", draw, caption)
    idle = [
        name for name in ("missing", "reason", "y_low") if name in table and not table[name].any()
    ]
    yield Table(
        "quality",
        "Quality measures",
        table,
        "The worst come first. Misfit is the variance of a sample's differences from what the "
        "others predict, and isolation its distance from the most similar samples: 1 is usual "
        "for both. Correlations are with all other samples, "
        "and with those of the same label. Classes of genes are given as shares of the reads. "
        "Length bias is the log2 fold change from a typical sample per tenfold of gene length.",
        _HEADINGS | dict.fromkeys(idle),
    )
    if genes["of_partner"].notna().any():
        yield Figure(
            "mixtures",
            "Evidence of mixing",
            partial(draw, mixtures=True),
            "Each dot is a marker of one of the two groups. A pure sample would follow the dotted "
            "line, and a mixture the curve: foreign markers rise, and its own hardly fall.",
        )
    if len(genes):
        yield Table("odd_genes", "The genes that are furthest off", genes, on_page=False)
    for row in table[table["flag"] & ~table["failed"]][:_MAX_MARKED].itertuples():
        yield Mark(row.name, row.reason[0].upper() + row.reason[1:])
    yield Column("qc_score", "Quality score (high is poor)")
    depth = "depth, " if "total" in table else ""
    mixing = "mixing, " if run.label and run.obs[run.label].duplicated().any() else ""
    yield Method(
        f"Samples were checked for {depth}{mixing}missing values and their errors when "
        "predicted from the other samples."
    )


def _several_studies(run: Run) -> Parts:
    if not run.study:
        return
    studies, flags = run["combine"]["table"], flags_of(run).sort_values("failed", ascending=False)
    text = "Each study was normalised and checked by itself, as each has its own scale."
    yield Section("studies", "Studies", text)
    yield Table("studies", "Studies", studies)
    yield Table("quality_flags", "Flagged samples", flags[["name", "failed", "reason"]])
    headline = (
        f"{named(studies['study'])} were joined on "
        f"{counted(run.adata.n_vars, 'gene')}, by {run['combine']['matched_by']}."
    )
    joining = " ".join(
        f"'{one.study}' has {one.n_genes:,} genes. {one.transform}" for one in studies.itertuples()
    )
    yield Finding("studies", "info", headline, joining)
    yield Method(f"The studies were normalised one by one, and joined on their genes. {joining}")
    if keys_of(run, "sample_qc"):
        yield _verdict(run, flags, _NO_GENES)


@if_done("pca_map")
def _overview(run: Run) -> Parts:
    if run.n_samples > _MAX_IN_PCA:
        return
    yield Section(
        "overview",
        "How the samples compare",
        "Replicates should lie together, and groups apart. PCA draws the two directions in "
        "which the samples differ most.",
        folded=not run.is_experiment,
    )
    shown = run.highlighted()
    color = next(iter(shown), run.state.clusters)
    shape = next((name for name in shown[1:] if run.obs[name].nunique() <= _MAX_SHAPES), None)
    yield Figure(
        "pca",
        "PCA",
        lambda: pl.pca(run.adata, color, shape=shape, scree=True, loadings=8),
        "Below: each component's share of the variance, and the genes that weigh most in the two.",
    )
    if run.n_samples <= _MAX_IN_HEATMAP:
        yield Figure(
            "sample_distances",
            "Distances between samples",
            lambda: pl.sample_distances(run.adata, shown[:4]),
            "Darker is more alike. The tree joins the most alike first.",
        )


def _left_out(run: Run) -> Parts:
    if excluded := run.options.exclude:
        headline = f"As asked, {named(excluded)} took no part."
        yield Finding("excluded", "info", headline, samples=excluded)
    if n_left_out := run.adata.n_obs - run.n_samples:
        why = {"on request": len(excluded), "as failed": n_left_out - len(excluded)}
        counts = " and ".join(f"{counted(n, 'sample')} {how}" for how, n in why.items() if n)
        yield Method(f"The analysis left out {counts}.")


MODULE = Module(
    needs=["design", "inputs"],
    question="quality",
    steps=_steps,
    parts=[_one_study, _several_studies, _left_out, _overview],
)
