"""Whether each sample is sound, and of the recorded sex. Failed ones take no further part."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from exprmap import get, pl, tl
from exprmap._utils.messages import counted, inform
from exprmap.core.quality.residuals import MILD_MISFIT
from exprmap.report._modules._wording import named
from exprmap.report._modules.sex import SEX_FAULTS
from exprmap.report._parts import (
    Column,
    ExplorerPart,
    Figure,
    Finding,
    Mark,
    Module,
    Section,
    Table,
)
from exprmap.report._run import Run

# The maps need this many.
_MIN_LEFT = 4
_MAX_SHAPES = 6
_MAX_IN_HEATMAP, _MAX_IN_PCA = 200, 5000
_MAX_MARKED, _MAX_EXPLAINED, _N_GENES_NAMED = 30, 4, 3
_MIN_CLASS_LOG2_FOLD = 0.5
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
    # Several studies are checked one by one, in studies.py.
    if run.study:
        return
    where = run.where | {"layer": run.state.source}
    if run.attempt("qc", tl.sample_qc, run.label, what="quality control", **where):
        failed = _flags(run).query("failed")["name"].unique().tolist()
        if failed and not run.options.keep_failed and run.n_samples - len(failed) >= _MIN_LEFT:
            inform(f"Leaving out {named(failed)}.")
            run.leave_out(failed)


def _flags(run: Run) -> pd.DataFrame:
    return get.sample_qc(run.adata, "qc", part="flags")


def _genes(run: Run) -> pd.DataFrame:
    """Return the genes that are furthest off; a result of release 0.2.0 has none."""
    if "genes" not in run["qc"]:
        return pd.DataFrame(columns=["name", "of_partner"])
    return get.sample_qc(run.adata, "qc", part="genes")


def _oddities(run: Run, name: str) -> str:
    """Name a sample's most extreme genes, and the classes of genes that are off as a whole."""
    genes = _genes(run)
    genes = genes[(genes["name"] == name) & genes["of_partner"].isna()]
    if genes.empty:
        return ""
    sides = {"high": genes[genes["log2_fold"] > 0], "low": genes[genes["log2_fold"] < 0]}
    sentences = [
        f" It is {side} in {named(some['symbol'].unique()[:_N_GENES_NAMED])}."
        for side, some in sides.items()
        if len(some)
    ]
    for kind, fold in genes.groupby("class", observed=True)["of_class"].first().items():
        if kind in _CLASSES and abs(fold) >= _MIN_CLASS_LOG2_FOLD:
            side = "high" if fold > 0 else "low"
            sentences.append(
                f" Its {_CLASSES[kind]} genes are {2 ** abs(fold):.1f} times too {side}."
            )
    return "".join(sentences)


def _reasons(run: Run, flags: pd.DataFrame) -> str:
    reasons = flags.groupby("name", sort=False)["reason"].agg("; ".join)
    lines = [
        f"'{name}': {reason}.{_oddities(run, name)}"
        for name, reason in reasons[:_MAX_EXPLAINED].items()
    ]
    if len(reasons) > _MAX_EXPLAINED:
        lines.append("The table has the rest.")
    return " ".join(lines)


def doubtful(run: Run) -> list[str]:
    """Name the samples in use that are flagged for their quality, or else the worst misfit."""
    flags = _flags(run)
    flags = flags[~flags["check"].isin(SEX_FAULTS) & flags["name"].isin(run.obs.index)]
    misfit = _misfit(run)
    return flags["name"].unique().tolist() or misfit[misfit > MILD_MISFIT].index[:1].tolist()


def _misfit(run: Run) -> pd.Series:
    return run.obs.get("qc_misfit", pd.Series(dtype=float)).dropna().sort_values(ascending=False)


def _agreement(run: Run) -> Finding:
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
    detail += (
        f"{_oddities(run, worst)} That is too little, or shared by other samples, to be a fault."
    )
    return Finding("quality", "ok", headline, detail)


def _subject(flags: pd.DataFrame) -> tuple[list[str], str, bool]:
    names = flags["name"].unique().tolist()
    return (
        names,
        named(names) if len(names) <= 3 else counted(len(names), "sample"),
        len(names) > 1,
    )


def _findings(run: Run) -> Iterator[Finding]:
    if excluded := run.options.exclude:
        headline = f"As asked, {named(excluded)} took no part."
        yield Finding("excluded", "info", headline, samples=excluded)
    if "qc" not in run:
        return
    flags = _flags(run)
    of_sex = flags["check"].isin(SEX_FAULTS)
    # The finding on the values names the samples on another scale.
    odd = flags["name"].isin(flags["name"][flags["check"] == "scale"])
    if not odd.any() or (~odd & ~of_sex).any():
        yield _quality(run, flags[~odd & ~of_sex])


def _quality(run: Run, flags: pd.DataFrame) -> Finding:
    if flags.empty:
        return _agreement(run)
    names, who, _ = _subject(flags)
    if not flags["failed"].any():
        is_mixed = flags["check"] == "mixture"
        faults = {False: "of poor quality", True: "mixed with other material"}
        return Finding(
            "quality",
            "warning",
            f"{who} may be {' or '.join(faults[each] for each in is_mixed.unique())}.",
            _reasons(run, flags),
            advice="They stay in, ringed in the explorer. Run again with `exclude`, and "
            "see whether your conclusions change.",
            samples=names,
        )
    failed, who, several = _subject(flags[flags["failed"]])
    headline = f"{who} failed, and {'were' if several else 'was'} left out of all that follows."
    them = "them" if several else "it"
    advice = (
        f"Leave {them} out of your own analysis too, and look for the cause. "
        f"To keep {them}, set `keep_failed`."
    )
    if run.options.keep_failed:
        headline = f"{who} failed, but {'were' if several else 'was'} kept as asked."
        advice = "Run again without `keep_failed`, and see whether your conclusions change."
    elif failed[0] in run.obs.index:
        headline = f"{who} failed, but too few samples would be left without."
        advice = "Do not rely on the results below."
    return Finding(
        "quality", "problem", headline, _reasons(run, flags), advice=advice, samples=names
    )


def _sections(run: Run) -> Iterator[Section]:
    adata = run.adata
    if "qc" in run:
        table = get.sample_qc(adata, "qc").dropna(axis=1, how="all")
        headings = _HEADINGS | {
            name: None
            for name in ("missing", "reason", "y_low")
            if name in table and not table[name].any()
        }
        caption = "A dot for each sample, and a line at the median."
        if table["flag"].any():
            caption += " Flagged samples are ringed."
        score = (
            "The worst come first. Misfit is the variance of a sample's differences from what the "
            "others predict, and isolation its distance from the most similar samples: 1 is usual "
            "for both. Correlations are with all other samples, "
            "and with those of the same label. Classes of genes are given as shares of the reads. "
            "Length bias is the log2 fold change from a typical sample per tenfold of gene length."
        )
        yield Section(
            "quality",
            "Quality of the samples",
            "A sound sample has about the depth and the genes of the others, and lies close to its "
            "replicates.",
            [
                Figure("sample_qc", "Quality measures", lambda: pl.sample_qc(adata, "qc"), caption),
                Table("quality", "Quality measures", table, score, headings),
                *_evidence(run),
            ],
            folded=not (run.is_experiment or table["flag"].any()),
        )
    if "pca_map" in run and run.n_samples <= _MAX_IN_PCA:
        yield Section(
            "overview",
            "How the samples compare",
            "Replicates should lie together, and groups apart. PCA draws the two directions in "
            "which the samples differ most.",
            list(_overview(run)),
            folded=not run.is_experiment,
        )


def _evidence(run: Run) -> Iterator[Figure | Table]:
    genes = _genes(run)
    if genes["of_partner"].notna().any():
        yield Figure(
            "mixtures",
            "Evidence of mixing",
            lambda: pl.sample_qc(run.adata, "qc", mixtures=True),
            "Each dot is a marker of one of the two groups. A pure sample would follow the dotted "
            "line, and a mixture the curve: foreign markers rise, and its own hardly fall.",
        )
    if len(genes):
        yield Table("odd_genes", "The genes that are furthest off", genes, on_page=False)


def _overview(run: Run) -> Iterator[Figure]:
    adata, shown = run.adata, run.highlighted()
    color = next(iter(shown), run.state.clusters)
    shape = next((name for name in shown[1:] if run.obs[name].nunique() <= _MAX_SHAPES), None)
    yield Figure(
        "pca",
        "PCA",
        lambda: pl.pca(adata, color, shape=shape, scree=True, loadings=8),
        "Below: each component's share of the variance, and the genes that weigh most in the two.",
    )
    if run.n_samples <= _MAX_IN_HEATMAP:
        yield Figure(
            "sample_distances",
            "Distances between samples",
            lambda: pl.sample_distances(adata, shown[:4]),
            "Darker is more alike. The tree joins the most alike first.",
        )


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if "qc" in run:
        flagged = get.sample_qc(run.adata, "qc").query("flag and not failed")
        for row in flagged[:_MAX_MARKED].itertuples():
            yield Mark(row.name, row.reason[0].upper() + row.reason[1:])
        yield Column("qc_score", "Quality score (high is poor)")


def _methods(run: Run) -> Iterator[str]:
    if "qc" in run:
        depth = "depth, " if run.obs["qc_total"].notna().any() else ""
        mixing = "mixing, " if run.label and run.obs[run.label].duplicated().any() else ""
        yield (
            f"Samples were checked for {depth}{mixing}missing values and their errors when "
            "predicted from the other samples."
        )
    if n_left_out := run.adata.n_obs - run.n_samples:
        n_asked = len(run.options.exclude)
        why = {"on request": n_asked, "as failed": n_left_out - n_asked}
        counts = " and ".join(f"{counted(n, 'sample')} {how}" for how, n in why.items() if n)
        yield f"The analysis left out {counts}."


MODULE = Module(
    needs=["design", "value_kind"],
    question="quality",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
)
