"""The genes that set the label's groups, and the clusters, apart."""

from __future__ import annotations

from exprmap import get, pl, tl
from exprmap._utils.messages import counted, listed
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._common import (
    are_same,
    contrasts_of,
    marker_keys,
    n_differential,
    named,
    shows,
    whose,
)
from exprmap.report._parts import Figure, Finding, Markers, Method, Module, Parts, Section, Table
from exprmap.report._run import Run

_MAX_GROUPS = 100
_MAX_GROUPS_DRAWN = 50
_MAX_GROUPS_NAMED = 3
_N_NAMED = _MAX_BARS = 3
_MAX_IN_TABLE, _MAX_OF_GROUP = 1000, 100
_MAX_STORED, _MIN_STORED = 10_000, 200
_N_EXPLORED = 25
_HEADINGS = {"log2_fold_change": "log2 fold change", "auc": "AUC", "score": None, "is_marker": None}


def _steps(run: Run) -> None:
    labels, clusters = run.state.labels, run.state.clusters
    # A batch is a block in the test of a label, which corrected values would flatter.
    for number, label in enumerate(labels):
        key = f"markers_{number + 1}" if number else "markers"
        _find(run, key, label, run.where_unfitted["layer"])
    if clusters and not any(are_same(run, clusters, label) for label in labels):
        _find(run, "cluster_markers", clusters, run.state.layer)


def _find(run: Run, key: str, groupby: str, layer: str | None) -> None:
    what, n_groups = f"the markers of the {whose(run, groupby)}", run.obs[groupby].nunique()
    if n_groups > _MAX_GROUPS:
        run.skip(key, f"{n_groups:,} groups are too many.", what=what)
    else:
        run.attempt(
            key,
            tl.markers,
            groupby,
            what=what,
            layer=layer,
            mask_obs=run.state.samples,
            key_added=None if key == "markers" else key,
            n_top=max(_MIN_STORED, _MAX_STORED // max(n_groups, 1)),
        )


def _finding(run: Run, key: str, groupby: str) -> Finding:
    name, detail, groups = f"markers:{groupby}", run[key]["p_value_note"], run[key]["groups"]
    found, is_label = run[key]["table"].query("is_marker"), groupby in run.state.labels
    if found.empty or (is_label and shows(run, groupby) is False):
        headline = f"No gene is established as a marker of the {whose(run, groupby)}."
        return Finding(name, "info", headline, detail)
    best = found.groupby("group", observed=True)["symbol"].unique()
    noun = "" if is_label else "cluster "
    if len(best) <= _MAX_GROUPS_NAMED:
        n_named = _N_NAMED if len(best) < _MAX_GROUPS_NAMED else 2
        lists = (f"{listed(genes[:n_named])} for {noun}'{group}'" for group, genes in best.items())
        headline = f"The clearest markers are {'; '.join(lists)}."
    else:
        share, verb = ("Each", "has") if len(best) == len(groups) else (len(best), "have")
        headline = f"{share} of the {len(groups)} {whose(run, groupby)} {verb} marker genes."
    if not contrasts_of(run, groupby) and (n_genes := n_differential(run, groupby)) is not None:
        detail = (
            f"At a false discovery rate of {ALPHA:.0%}, the groups of '{groupby}' differ in "
            f"{counted(n_genes, 'gene')}."
        )
    if unmarked := [group for group in groups["group"] if group not in best.index]:
        detail += f" No gene clearly marks {noun}{named(unmarked)}."
    return Finding(name, "info", headline, detail.strip())


def _markers(run: Run, key: str, groupby: str, *, is_first: bool) -> Parts:
    used, note, n_groups = run[key]["params"], run[key]["p_value_note"], len(run[key]["groups"])
    subject = f"the {whose(run, groupby)}"
    text = (
        "A marker is higher in one group than in all other samples. A log2 fold change of 1 is "
        "a doubling. The AUC is how often a sample of the group has more of the gene than "
        f"another sample: 1 is always, and 0.5 is chance. {note}"
    )
    yield Section(key, f"Markers of {subject}", text.strip(), folded=not is_first)
    # A further label's genes are named by its contrasts, unless it has too many levels.
    if is_first or (groupby in run.state.labels and not contrasts_of(run, groupby)):
        yield _finding(run, key, groupby)

    # No list is filled up with genes that are no markers.
    found = get.markers(run.adata, key, n_top=used["n_top"]).query("is_marker")
    by_group = found.groupby("group", observed=True)
    yield Markers(groupby, by_group.head(_N_EXPLORED))
    # The explorer has the heat map of any other group.
    if is_first and n_groups <= _MAX_GROUPS_DRAWN and len(found):
        yield Figure(
            key,
            f"The best markers of {subject}",
            lambda: pl.heatmap(run.adata, key, annotations=run.highlighted()[:_MAX_BARS]),
            "Each row is a gene: red where it is above its own mean, and blue where below.",
        )
    n_top = min(_MAX_OF_GROUP, _MAX_IN_TABLE // n_groups)
    table = by_group.head(n_top).drop(columns=["p_value", "p_adjusted"] if note else [])
    headings = _HEADINGS | ({} if (table["gene"] != table["symbol"]).any() else {"symbol": None})
    yield Table(key, f"Up to {n_top} markers of each group", table, headings=headings)

    blocks = f", within blocks of {listed(used['blocks'])}" if len(used["blocks"]) else ""
    unit = f", on the means of each '{used['unit']}'" if used["unit"] else ""
    variances = "voom's precision weights" if used.get("weighted") else "an intensity trend"
    adjusted = "; p-values were adjusted by Benjamini and Hochberg's method"
    yield Method(
        f"For the markers of {subject}, each group was compared with all other samples on all "
        f"{run[key]['n_genes']:,} genes{blocks}{unit}, by a moderated t with {variances} "
        f"(Smyth 2004){', which served for ranking only' if note else adjusted}."
    )


def _all_markers(run: Run) -> Parts:
    keys = marker_keys(run)
    if not keys:
        headline = "There are no groups to compare, so no markers were looked for."
        yield Finding("markers", "info", headline, section="gene_clusters_profiles")
    for number, (groupby, key) in enumerate(keys.items()):
        yield from _markers(run, key, groupby, is_first=not number)


MODULE = Module(
    needs=["clusters"],
    question="genes",
    steps=_steps,
    parts=[_all_markers],
    citations={
        "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
        "differential expression in microarray experiments. Statistical Applications in Genetics "
        "and Molecular Biology 3, Article 3."
    },
)
