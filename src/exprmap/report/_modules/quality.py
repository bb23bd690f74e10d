"""Whether each sample is sound, and of the recorded sex. Failed ones take no further part."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from exprmap import get, pl, tl
from exprmap._axis import as_labels
from exprmap._utils.messages import counted, inform
from exprmap.core.quality.assessment import shallow_groups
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
_MAX_MARKED, _MAX_EXPLAINED = 30, 4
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
        "mixture_share",
        "xist",
        "y",
    )
)


def _steps(run: Run) -> None:
    inform("Checking the samples.")
    where = run.where | {"layer": run.state.source}
    if run.attempt("qc", tl.sample_qc, run.label, what="quality control", **where):
        failed = _flags(run).query("failed")["name"].unique().tolist()
        if failed and not run.options.keep_failed and run.n_samples - len(failed) >= _MIN_LEFT:
            inform(f"Leaving out {named(failed)}.")
            run.leave_out(failed)


def _flags(run: Run) -> pd.DataFrame:
    return get.sample_qc(run.adata, "qc", part="flags")


def _reasons(flags: pd.DataFrame) -> str:
    reasons = flags.groupby("name", sort=False)["reason"].agg("; ".join)
    lines = [f"'{name}': {reason}." for name, reason in reasons[:_MAX_EXPLAINED].items()]
    return " ".join(lines) + " The table has the rest." * (len(reasons) > _MAX_EXPLAINED)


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
    yield from _depth(run)


def _depth(run: Run) -> Iterator[Finding]:
    if not run.label:
        return
    labels = as_labels(run.obs[run.label])
    if shares := shallow_groups(run.obs["qc_total"].to_numpy(), labels.codes):
        yield Finding(
            "depth",
            "warning" if min(shares.values()) < 1 / 5 else "info",
            f"Depth follows '{run.label}'.",
            " ".join(
                f"'{labels.categories[code]}' has {100 * share:.2g}% of the others' depth."
                for code, share in shares.items()
            ),
            advice="The samples stay in. Weak genes may seem to differ only because fewer reads "
            "found them.",
        )


def _quality(run: Run, flags: pd.DataFrame) -> Finding:
    if flags.empty:
        return Finding("quality", "ok", "No sample failed, or stands out for its quality.")
    names, who, _ = _subject(flags)
    if not flags["failed"].any():
        is_mixed = flags["check"] == "mixture"
        faults = {False: "of poor quality", True: "mixed with other material"}
        return Finding(
            "quality",
            "warning",
            f"{who} may be {' or '.join(faults[each] for each in is_mixed.unique())}.",
            _reasons(flags),
            advice="Doubtful samples stay in, ringed on the maps. Run again with `exclude`, and "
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
    return Finding("quality", "problem", headline, _reasons(flags), advice=advice, samples=names)


def _sections(run: Run) -> Iterator[Section]:
    adata = run.adata
    if "qc" in run:
        table = get.sample_qc(adata, "qc").dropna(axis=1, how="all")
        headings = _HEADINGS | {
            name: None
            for name in ("missing", "reason", "y_low")
            if name in table and not table[name].any()
        }
        caption = "A dot for each sample, and a line at the median. Flagged samples are ringed."
        score = (
            "The worst come first. The score is the distance from the replicates, as a robust "
            "z-score: values up to about 3 are usual. Correlations are with all other samples, "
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
        yield (
            "Samples were checked for depth, missing values, distribution and distance from their "
            "nearest neighbours and replicates."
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
