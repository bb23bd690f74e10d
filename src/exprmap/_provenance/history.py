"""The transforms that ``X`` and each layer have been through, and the labels that those saw."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from anndata import AnnData

from exprmap._provenance.fingerprints import of_matrix, values_in
from exprmap._provenance.record import (
    RECORD,
    entry_of,
    ids_of,
    ids_to_store,
    stored_params,
    unpacked,
)

# In uns: each matrix's steps, by layer. r-wrapper/R/objects.R knows these two names as well.
HISTORY, MAIN = "exprmap_history", "_X"


@dataclass(frozen=True)
class Transform:
    """One transform, with the fingerprints of the whole matrix before and after it."""

    tool: str
    params: dict[str, Any]
    saw: list[str] = field(default_factory=list)
    before: str = ""
    after: str = ""
    genes: dict[str, str] = field(default_factory=dict)
    samples: dict[str, str] = field(default_factory=dict)

    def column(self, adata: AnnData, axis: str, name: str) -> np.ndarray:
        """Return a column as this step wrote it, since a later one may have replaced it."""
        if name in (kept := self.samples if axis == "obs" else self.genes):
            return unpacked(kept[name], ids_of(adata, axis), np.nan)
        return getattr(adata, axis).reindex(columns=[name])[name].to_numpy(float, na_value=np.nan)


def histories(adata: AnnData) -> dict[str, list[Transform]]:
    """Return the steps on record for each matrix."""
    found: dict[str, list[Transform]] = {}
    # Release 0.1.0 kept only each transform's last call.
    for key, entry in adata.uns.items():
        params = stored_params(adata, key)
        if params.get("target") and RECORD not in entry:
            name = MAIN if params["target"] == "X" else params["target"]
            found.setdefault(name, []).append(Transform(params["tool"], {}))
    for name, text in entry_of(adata.uns, HISTORY).items():
        found[name] = [Transform(**step) for step in json.loads(text)]
    return found


def history_of(adata: AnnData, layer: str | None) -> list[Transform]:
    """Return the steps behind a matrix, the oldest first.

    Values are known by their fingerprint, wherever they have been copied to. After a subset or
    another program's work, they keep the steps on record under their name.
    """
    known = histories(adata)
    named = known.get(layer or MAIN, [])
    if known and (now := fingerprint_of(adata, layer)):
        for steps in (named, *known.values()):
            states = [*(step.before for step in steps[:1]), *(step.after for step in steps)]
            if now in states:
                return steps[: len(states) - 1 - states[::-1].index(now)]
    return named


def log_steps(steps: list[Transform]) -> list[Transform]:
    """Return the steps that brought the values to a log scale."""
    return [step for step in steps if step.tool in ("normalize", "log2")]


def fingerprint_of(adata: AnnData, layer: str | None) -> str | None:
    """Fingerprint a whole matrix, if it is there."""
    # Before the first result is stored, the samples and genes do not have their ids yet.
    values, ids = values_in(adata, layer), ids_to_store(adata)
    return None if values is None else of_matrix(values, ids["obs"], ids["var"])


def write_history(adata: AnnData, layer: str | None, steps: list[Transform]) -> None:
    """Replace the steps on record for one matrix."""
    known = histories(adata) | {layer or MAIN: steps}
    adata.uns[HISTORY] = {
        name: json.dumps(
            [vars(step) for step in kept], default=lambda value: np.asarray(value).tolist()
        )
        for name, kept in known.items()
        if kept
    }
