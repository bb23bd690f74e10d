"""The groups and lists of genes that a run has found, for the modules that show them."""

from __future__ import annotations

from typing import Any

import pandas as pd

from exprmap._provenance import keys_made_by
from exprmap.core.stats.crosstab import same_groups
from exprmap.core.stats.significance import ALPHA
from exprmap.report._run import Run

METACLUSTERS = "gene_som_metacluster"
CONTRASTS = "contrasts"
_MAX_LEADING = 6


def marker_keys(run: Run) -> dict[str, str]:
    """Map the key of each of the run's markers, the labels' first, to the column of its groups."""
    made = keys_made_by(run.adata, "markers")
    keys = (step.name for step in run.steps if step.name in made and not step.skipped)
    return {key: run[key]["params"]["groupby"] for key in keys}


def n_differential(run: Run, label: str) -> int | None:
    """Count the genes that differ between a label's groups, or else in any of its contrasts."""
    key = next((key for key, groupby in marker_keys(run).items() if groupby == label), None)
    markers = run[key] if key and not run[key]["p_value_note"] else {}
    count, table = markers.get("n_differential"), markers.get("table")
    if not count and (names := contrasts_of(run, label)):
        table = run[CONTRASTS]["table"][run[CONTRASTS]["table"]["contrast"].isin(names)]
    elif count is not None or table is None:
        return count
    # Earlier releases stored no count with the markers.
    return int(table["gene"][table["p_adjusted"] <= ALPHA].nunique())


def contrasts_of(run: Run, label: str) -> list[str]:
    """Name a label's contrasts, less those that are taken within another column."""
    rows = run[CONTRASTS]["summary"].itertuples() if CONTRASTS in run else ()
    return [row.contrast for row in rows if row.column == label and not row.within]


def shows(run: Run, *columns: str) -> bool | None:
    """Give the verdict on a label, or on the interaction of two; ``None`` if it had no test."""
    if "variance_explained" not in run:
        return None
    table = run["variance_explained"]["table"].dropna(subset="p_value")
    own = table["p_value"][table["annotation"].isin([":".join(columns), ":".join(columns[::-1])])]
    n_tests = (table["kind"] == "interaction").sum() if columns[1:] else len(run.options.label)
    return bool(own.iloc[0] <= ALPHA / n_tests) if len(own) else None


def is_result(run: Run, row: Any) -> bool:
    """Tell whether the verdicts on the design allow a contrast's genes to be announced."""
    interacts = shows(run, row.column, row.within) if row.within else False
    return interacts is not False if row.minus else interacts or shows(run, row.column) is not False


def leading_contrasts(run: Run) -> list[Any]:
    """List the contrasts that get a finding. An interaction and its parts replace the averages."""
    rows = list(run[CONTRASTS]["summary"].itertuples()) if CONTRASTS in run else []
    pairs = {(row.column, row.within) for row in rows if row.minus}
    interacting = {name for pair in pairs for name in pair}
    rows = [r for r in rows if (r.column, r.within) in pairs or r.column not in interacting]
    return sorted(rows, key=lambda r: not (is_result(run, r) and r.n_up + r.n_down))[:_MAX_LEADING]


def compared(row: Any) -> str:
    """Say what a contrast compares, and which way round."""
    effect = (
        f"'{row.level}' against '{row.reference}'" if row.level else f"a rise in '{row.column}'"
    )
    if row.minus:
        return f"the interaction ({effect}, in '{row.at}' minus in '{row.minus}')"
    return f"{effect} within '{row.at}'" if row.within else effect


def are_same(run: Run, first: str, second: str) -> bool:
    """Tell whether two columns sort the samples into the same groups."""
    return same_groups(*(pd.factorize(run.obs[name])[0] for name in (first, second)))


def whose(run: Run, groupby: str, n_groups: int | None = None) -> str:
    """Name a label's groups, or the clusters, within a sentence."""
    count = f"{n_groups} " if n_groups else ""
    return (
        f"the {count}groups of '{groupby}'"
        if groupby in run.state.labels
        else f"the {count}clusters"
    )
