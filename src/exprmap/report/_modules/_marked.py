"""The groups and lists of genes that a run has found, for the modules that show them."""

from __future__ import annotations

import pandas as pd

from exprmap._provenance import keys_made_by
from exprmap.core.stats.crosstab import same_groups
from exprmap.report._run import Run

METACLUSTERS = "gene_som_metacluster"


def marker_keys(run: Run) -> dict[str, str]:
    """Map the key of each of the run's markers, the labels' first, to the column of its groups."""
    made = keys_made_by(run.adata, "markers")
    keys = (step.name for step in run.steps if step.name in made and not step.skipped)
    return {key: run[key]["params"]["groupby"] for key in keys}


def n_differential(run: Run, label: str) -> int | None:
    """Count the genes that differ between a label's groups, if they were tested."""
    key = next((key for key, groupby in marker_keys(run).items() if groupby == label), None)
    return None if key is None or run[key]["p_value_note"] else run[key].get("n_differential")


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
