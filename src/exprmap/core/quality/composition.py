"""What each library is made of: the shares of classes of genes, and its bias with gene length."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from exprmap.core.preprocess.size_factors import totals_of

_MIN_GENES_FOR_BIAS = 200


def class_shares(x: Any, classes: pd.DataFrame) -> pd.DataFrame:
    """Return each class's share of each row's total; NaN for a class that has no genes here."""
    totals = totals_of(x, axis=1)
    shares = {
        f"{name}_share": totals_of(x[:, np.flatnonzero(genes)], axis=1)
        / np.where((totals > 0) & genes.any(), totals, np.nan)
        for name, genes in classes.items()
    }
    return pd.DataFrame(shares)


def length_bias(profiles: np.ndarray, lengths: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """Return each sample's log2 fold change from a typical sample per tenfold of gene length."""
    known = lengths > 0
    if known.sum() < _MIN_GENES_FOR_BIAS or not np.ptp(lengths[known]):
        return np.full(len(profiles), np.nan)
    logs = np.log10(lengths[known])
    logs -= logs.mean()
    slopes = profiles[:, known] @ logs / (logs @ logs)
    return slopes - np.median(slopes[sound])
