"""The genes that set the label's groups, and the clusters, apart."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import pandas as pd

from exprmap import get, pl, tl
from exprmap._utils.messages import counted, listed
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._marked import (
    are_same,
    contrasts_of,
    marker_keys,
    n_differential,
    shows,
    whose,
)
from exprmap.report._modules._wording import named
from exprmap.report._parts import ExplorerPart, Figure, Finding, Markers, Module, Section, Table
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
    state = run.state
    wanted = [*state.labels, *filter(None, [state.clusters])]
    for number, groupby in enumerate(wanted):
        is_label = groupby in state.labels
        key = (
            "cluster_markers" if not is_label else f"markers_{number + 1}" if number else "markers"
        )
        what = f"the markers of {whose(run, groupby)}"
        if (n_groups := run.obs[groupby].nunique()) > _MAX_GROUPS:
            run.skip(key, f"{n_groups:,} groups are too many.", what=what)
        elif is_label or not any(are_same(run, groupby, label) for label in state.labels):
            options = run.where | {"mask_var": None, "key_added": None if key == "markers" else key}
            if is_label:
                # The batch is then a block of the test, which corrected values would flatter.
                options["layer"] = run.where_unfitted["layer"]
            options["n_top"] = max(_MIN_STORED, _MAX_STORED // max(n_groups, 1))
            run.attempt(key, tl.markers, groupby, what=what, **options)


def _findings(run: Run) -> Iterator[Finding]:
    if not marker_keys(run):
        headline = "There are no groups to compare, so no markers were looked for."
        yield Finding("markers", "info", headline, section="gene_clusters_profiles")
    for number, (key, groupby) in enumerate(marker_keys(run).items()):
        # A further label's genes are named by its contrasts, unless it has too many levels.
        if number and (groupby not in run.state.labels or contrasts_of(run, groupby)):
            continue
        table, name = run[key]["table"], f"markers:{groupby}"
        found = table[table["is_marker"]]
        if found.empty or (groupby in run.state.labels and shows(run, groupby) is False):
            headline = f"No gene is established as a marker of {whose(run, groupby)}."
            yield Finding(name, "info", headline, run[key]["p_value_note"])
            continue
        best = found.groupby("group", observed=True)["symbol"].unique()
        n_groups = len(run[key]["groups"])
        noun = "" if groupby in run.state.labels else "cluster "
        if len(best) <= _MAX_GROUPS_NAMED:
            n_named = _N_NAMED if len(best) < _MAX_GROUPS_NAMED else 2
            parts = (
                f"{listed(genes[:n_named])} for {noun}'{group}'" for group, genes in best.items()
            )
            headline = f"The clearest markers are {'; '.join(parts)}."
        else:
            share = "Each" if len(best) == n_groups else f"{len(best)}"
            verb = "has" if len(best) == n_groups else "have"
            headline = f"{share} of {whose(run, groupby, n_groups)} {verb} marker genes."
        detail = run[key]["p_value_note"]
        if not contrasts_of(run, groupby) and (n_genes := n_differential(run, groupby)) is not None:
            detail = (
                f"At a false discovery rate of {ALPHA:.0%}, the groups of '{groupby}' differ in "
                f"{counted(n_genes, 'gene')}."
            )
        if unmarked := [name for name in run[key]["groups"]["group"] if name not in best.index]:
            detail += f" No gene clearly marks {noun}{named(unmarked)}."
        yield Finding(name, "info", headline, detail.strip())


def _best(run: Run, key: str, most: int) -> pd.DataFrame:
    """Return each group's best markers, without filling the list with other genes."""
    table = get.markers(run.adata, key, n_top=run[key]["params"]["n_top"])
    return table[table["is_marker"]].groupby("group", observed=True).head(most)


def _sections(run: Run) -> Iterator[Section]:
    for number, (key, groupby) in enumerate(marker_keys(run).items()):
        n_groups, note = len(run[key]["groups"]), run[key]["p_value_note"]
        n_top = min(_MAX_OF_GROUP, _MAX_IN_TABLE // n_groups)
        table = _best(run, key, n_top)
        table = table.drop(columns=["p_value", "p_adjusted"]) if note else table
        has_symbols = (table["gene"] != table["symbol"]).any()
        parts: list[Figure | Table] = []
        # The explorer has the heat map of any other group.
        if not number and n_groups <= _MAX_GROUPS_DRAWN and len(table):
            bars = run.highlighted()[:_MAX_BARS]
            draw = partial(pl.heatmap, run.adata, key, annotations=bars)
            caption = (
                "Each row is a gene: red where it is above its own mean, and blue where below."
            )
            parts.append(Figure(key, f"The best markers of {whose(run, groupby)}", draw, caption))
        headings = _HEADINGS | ({} if has_symbols else {"symbol": None})
        parts.append(Table(key, f"Up to {n_top} markers of each group", table, headings=headings))
        text = (
            "A marker is higher in one group than in all other samples. A log2 fold change of 1 is "
            "a doubling. The AUC is how often a sample of the group has more of the gene than "
            "another sample: 1 is always, and 0.5 is chance. "
        ) + note
        title = f"Markers of {whose(run, groupby)}"
        yield Section(key, title, text.strip(), parts, folded=number > 0)


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    for key, groupby in marker_keys(run).items():
        yield Markers(groupby, _best(run, key, _N_EXPLORED))


def _methods(run: Run) -> Iterator[str]:
    for key, groupby in marker_keys(run).items():
        used = run[key]["params"]
        blocks = f", within blocks of {listed(used['blocks'])}" if len(used["blocks"]) else ""
        unit = f", on the means of each '{used['unit']}'" if used["unit"] else ""
        variances = "voom's precision weights" if used.get("weighted") else "an intensity trend"
        yield (
            f"For the markers of {whose(run, groupby)}, each group was compared with all other "
            f"samples on all {run[key]['n_genes']:,} genes{blocks}{unit}, by a moderated t with "
            f"{variances} (Smyth 2004)"
        ) + (
            ", which served for ranking only."
            if run[key]["p_value_note"]
            else "; p-values were adjusted by Benjamini and Hochberg's method."
        )


MODULE = Module(
    needs=["clusters"],
    question="genes",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
    citations={
        "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing "
        "differential expression in microarray experiments. Statistical Applications in Genetics "
        "and Molecular Biology 3, Article 3."
    },
)
