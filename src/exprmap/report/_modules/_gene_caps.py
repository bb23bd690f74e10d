"""Cuts the data down to as many genes as a method can show, and as many samples as it needs."""

from __future__ import annotations

from typing import Any

from exprmap import pp
from exprmap.report._run import Run

_MAX_SAMPLES = 2000


def most_variable(run: Run, n_top: int, key: str) -> dict[str, Any]:
    """Return ``run.where`` for at most ``n_top`` genes, which ``var[key]`` marks if need be.

    Of very many samples it names a random few, which settle the genes' correlations well enough.
    """
    where = run.where
    if run.n_genes > n_top:
        if key not in run:
            run.require(key, pp.select_variable, n_top=n_top, key_added=key, **where)
        where["mask_var"] = key
    if run.n_samples > _MAX_SAMPLES:
        where["mask_obs"] = run.drawn(_MAX_SAMPLES)
    return where


def genes_of(run: Run, key: str) -> str:
    """Describe the genes that the column ``key`` groups."""
    n_genes = run.adata.var[key].notna().sum()
    drawn = (
        f", in a random {_MAX_SAMPLES:,} of the samples," if run.n_samples > _MAX_SAMPLES else ""
    )
    is_capped = run[key]["params"].get("mask_var") != run.state.genes
    return f"{n_genes:,} {'most variable ' if is_capped else ''}genes{drawn}"
