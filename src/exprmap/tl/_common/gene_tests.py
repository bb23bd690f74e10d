"""What the tests of single genes share: markers and contrasts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from exprmap._axis import Items, circular_choice
from exprmap._lookup.symbols import gene_labels
from exprmap._provenance import log_steps


def circularity(items: Items, clusters: str | None) -> str:
    """Say why a test of the groups would be circular; empty if it would not."""
    if clusters == items.source:
        return "the groups were found in these same values, so they would differ even in noise."
    if clusters:
        return (
            f"'{items.source}' seems to be made from '{clusters}', whose groups would differ even "
            "in noise. If it is a label of its own, set `p_values`."
        )
    choice = circular_choice(replace(items, source=""), items.source)
    return f"{choice.reason}, so the groups would differ even in noise." if choice else ""


def gene_columns(items: Items, genes: np.ndarray) -> dict[str, pd.Categorical]:
    """Return a table's ``gene`` and ``symbol``, for positions among the genes in use."""
    names = {"gene": items.feature_names, "symbol": gene_labels(items.adata)[items.features]}
    found = {column: pd.factorize(np.asarray(texts, object)) for column, texts in names.items()}
    return {
        column: pd.Categorical.from_codes(codes[genes], texts).remove_unused_categories()
        for column, (codes, texts) in found.items()
    }


def log2_factor(items: Items) -> float:
    """Return what turns a difference into one of log2: scanpy's ``log1p`` takes another base."""
    entry = items.adata.uns.get("log1p")
    logs = log_steps(items.history)
    if not isinstance(entry, Mapping) or any(step.params.get("kind") != "log" for step in logs):
        return 1.0
    return float(np.log2(entry.get("base") or np.e))
