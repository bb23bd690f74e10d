"""What can be said of each sample by itself, and the profiles by which samples are compared."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from exprmap._utils.arrays import dense, stored_rows
from exprmap._utils.blocks import Blocks
from exprmap.core.preprocess.normalizing import equalized, normalize
from exprmap.core.preprocess.sample_summary import sample_summary, totals_of
from exprmap.core.preprocess.value_kinds import ValueKind, examined_rows

_N_TOP_GENES = 50
# Weak genes add counting noise to every distance, and so hide a bad sample.
_MAX_GENES, _MIN_MEAN_COUNT = 4000, 5
_MAX_VALUES, _MIN_GENES = 5_000_000, 100
_MIN_GENES_FOR_BIAS = 200


def library_measures(x: Blocks, judged: ValueKind, classes: pd.DataFrame) -> pd.DataFrame:
    """Measure each row of values as they were read. ``classes`` marks the genes of each share."""
    summary, n_genes = sample_summary(x), x.shape[1]
    measure = partial(_block_sums, min(_N_TOP_GENES, -(-n_genes // 20)), classes.to_numpy(bool))
    n_missing, *sums = np.hstack(x.map(measure, "Measuring the samples"))
    has_shares = (summary.totals > 0) & judged.is_linear & (judged.lowest >= 0)
    top_share, *shares = np.array(sums) / np.where(has_shares, summary.totals, np.nan)
    return pd.DataFrame(
        {
            "total": summary.totals if judged.kind == "counts" else np.nan,
            "detected": n_genes - n_missing if judged.lowest < 0 else summary.n_positive,
            "top_share": top_share,
            "missing": n_missing / n_genes,
        }
        | {
            f"{name}_share": share if classes[name].any() else np.nan
            for name, share in zip(classes, shares, strict=True)
        }
    )


def _block_sums(n_top: int, classes: np.ndarray, rows: slice, x: Any) -> np.ndarray:
    """Return the number of missing values, and the sums of the top genes and of each class."""
    # Negated, as missing values sort last.
    own = [(np.isnan(row).sum(), -np.nansum(np.sort(-row)[:n_top])) for row in stored_rows(x)]
    of_classes = [totals_of(x[:, np.flatnonzero(genes)], axis=1) for genes in classes.T]
    return np.vstack([np.transpose(own), *of_classes])


@dataclass(frozen=True)
class Profiles:
    """The log values of the strongest ``genes``, less each sample's ``shift`` from ``typical``."""

    genes: np.ndarray
    logs: np.ndarray
    typical: np.ndarray
    shift: np.ndarray
    factors: np.ndarray | None
    pseudocount: float

    @classmethod
    def of(
        cls, x: Blocks, judged: ValueKind, sound: np.ndarray, factors: np.ndarray | None
    ) -> Profiles:
        """Only the ``sound`` samples have a say in the genes and their typical levels."""
        genes = _strongest(x.part(sound), judged.kind == "counts")
        values = dense(x.part(columns=genes)[:])
        normalized = normalize(values, judged, judged.kind, sound, factors)
        logs = equalized(normalized.values, sound) if judged.is_uneven else normalized.values
        typical = pd.DataFrame(logs[sound]).median().to_numpy()
        shift = pd.DataFrame(logs - typical).median(axis=1).fillna(0).to_numpy()
        pseudocount = normalized.pseudocount or 1.0
        return cls(genes, logs - shift[:, None], typical, shift, factors, pseudocount)

    def noise(self, rows: np.ndarray) -> np.ndarray | float:
        """Return the counting variance that values have beyond that at the median depth."""
        if self.factors is None:
            return 0.0
        # The delta method, for the logarithm of a Poisson count with a pseudocount.
        levels, inverse = np.exp2(self.typical), 1 / self.factors[rows]
        of_genes = (levels - 1) / levels**2 / self.pseudocount / np.log(2) ** 2
        return np.outer(np.maximum(inverse - np.median(inverse), 0), of_genes)

    def length_bias(self, lengths: np.ndarray) -> np.ndarray | float:
        """Return each sample's log2 fold change from the typical per tenfold of gene length."""
        known = lengths[self.genes] > 0
        sizes = np.log10(lengths[self.genes][known])
        if len(sizes) < _MIN_GENES_FOR_BIAS or not np.ptp(sizes):
            return np.nan
        sizes -= sizes.mean()
        return np.nan_to_num((self.logs - self.typical)[:, known]) @ sizes / (sizes @ sizes)


def _strongest(x: Blocks, are_counts: bool) -> np.ndarray:
    part = dense(x[examined_rows(*x.shape)])
    n_values = np.sum(~np.isnan(part), axis=0)
    # A missing value counts as a low one, so that complete genes come first.
    level = np.nan_to_num(part, nan=np.nanmin(part)).mean(axis=0)
    usable = np.flatnonzero((2 * n_values >= n_values.max()) & np.nan_to_num(part).any(axis=0))
    n_wanted = min(_MAX_GENES, _MAX_VALUES // x.shape[0])
    if are_counts:
        n_wanted = min(n_wanted, np.sum(level >= _MIN_MEAN_COUNT))
    return np.sort(usable[np.argsort(-level[usable], kind="stable")[: max(n_wanted, _MIN_GENES)]])
