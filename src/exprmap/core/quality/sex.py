"""Reads the sex of mammalian samples from XIST and the genes of the Y chromosome.

Each marker has a background that differs between pipelines, so it is judged by its two modes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

_N_Y_GENES, _MIN_Y_GENES_ALONE = 4, 3
# In log2 units: the least gap between two modes, and that at which a sequenced gene is silent.
_MIN_GAP, _SILENT_GAP = 1.5, 4.0
# In standard deviations within a mode: a clear gap, and a sample that lies outside the mode.
_CLEAR = 4.0
# A sequenced marker that is on has at least this share of a strong gene's level.
_MIN_OF_STRONG = 0.25
# As a share of a pure sample's level: nothing, a mixture worth reporting, and a sex by itself.
_NEGLIGIBLE, _MIN_MIXTURE, _MORE_THAN_TRACE = 0.01, 0.1, 0.25


@dataclass(frozen=True)
class _Marker:
    """Log2 levels, the modes where the marker is off and on (or NaN), and the spread when off."""

    level: np.ndarray
    off: float = np.nan
    on: float = np.nan
    spread: float = 0.0

    @property
    def share(self) -> np.ndarray:
        """The level as a share of the way from the background to a pure sample."""
        background = np.exp2(self.off - self.on)
        return (np.exp2(self.level - self.on) - background) / (1 - background)

    @property
    def is_on(self) -> np.ndarray:
        return self.level > (self.off + self.on) / 2

    @property
    def is_outside(self) -> np.ndarray:
        """Whether there is more than the background explains."""
        return self.level > self.off + _CLEAR * self.spread

    @property
    def is_present(self) -> np.ndarray:
        """Whether it is on enough for a mixture. A few samples can make the spread look tiny."""
        return self.is_outside & (self.level > self.off + _MIN_GAP) & (self.share >= _MIN_MIXTURE)


def read_sexes(
    xist: np.ndarray, y: np.ndarray, strong_level: float | None, usable: np.ndarray
) -> pd.DataFrame:
    """Call the ``usable`` samples from the samples x genes log2 values of the two markers.

    Where a silent gene is at 0, as in RNA-seq, ``strong_level`` is that of a well expressed gene,
    and one sex alone can be called. On arrays a marker is known to be on only beside samples in
    which it is off.

    Return each sample's ``sex``, which is empty if unknown, the log levels behind it, and its share
    of male RNA. ``y_low`` marks samples with neither marker. They are female, or have lost their Y.
    """
    xist_level = _mean_of_best(xist, pd.DataFrame(xist[usable]).var(), 1)
    female = _modes(np.where(usable, xist_level, np.nan), strong_level)
    with_xist, genes = female.is_on, pd.DataFrame(y)
    # Some Y genes collect reads of their X copies, and many work only in the testis.
    contrast = genes[usable & ~with_xist].mean() - genes[with_xist].mean()
    if contrast.max() >= _MIN_GAP:
        merit = contrast[contrast >= contrast.max() / 2]
    else:
        merit = genes[usable].var() if strong_level is None else genes[usable].mean()
    y_level = _mean_of_best(y, merit, _N_Y_GENES)
    if strong_level is None and not with_xist.any() and y.shape[1] < _MIN_Y_GENES_ALONE:
        # One or two probes or proteins can have two modes for other reasons, such as batches.
        usable = np.zeros_like(usable)
    male = _modes(np.where(usable, y_level, np.nan), strong_level, likely_off=with_xist)

    # Without XIST, a trace of Y could as well be contamination.
    is_male = male.is_on & (with_xist.any() | (male.share >= _MORE_THAN_TRACE))
    calls = np.select(
        [
            female.is_present & male.is_present,
            with_xist & ~(is_male & (male.share > female.share)),
            is_male,
        ],
        ["mixed", "female", "male"],
        "",
    )
    is_silent = strong_level is None or male.on - male.off >= _SILENT_GAP
    is_low = (male.share < _MIN_MIXTURE) & (~male.is_outside | (male.share < _NEGLIGIBLE))
    return pd.DataFrame(
        {
            "sex": calls,
            "y_low": is_low & is_silent & (calls == ""),
            "xist": xist_level,
            "y": y_level,
            "male_share": np.clip((male.share + 1 - female.share) / 2, 0.05, 0.95),
        }
    )


def _mean_of_best(logs: np.ndarray, merit: pd.Series, count: int) -> np.ndarray:
    best = pd.DataFrame(np.exp2(logs[:, merit.dropna().nlargest(count).index]))
    return np.log2(best.mean(axis=1).to_numpy(float))


def _modes(
    level: np.ndarray, strong_level: float | None, likely_off: np.ndarray | None = None
) -> _Marker:
    """Find where a marker is off and where it is on."""
    known = ~np.isnan(level)
    values = np.sort(level[known])
    least_on = -np.inf if strong_level is None else strong_level + np.log2(_MIN_OF_STRONG)
    # Each way to split the samples, with the gap that it needs in units of their spread.
    splits = []
    if len(values) >= (4 if strong_level is None else 2):
        n_low = np.arange(1, len(values))
        between = np.square(np.cumsum(values - values.mean())[:-1]) / (n_low * n_low[::-1])
        # Otsu's cut suits two sizeable modes, and the widest gap a few samples of the other sex.
        for cut in (between.argmax() + 1, np.diff(values).argmax() + 1):
            splits.append((values[:cut], values[cut:], _CLEAR))
    if likely_off is not None:
        splits.append((level[known & likely_off], level[known & ~likely_off], 0.0))
    for low, high, clear in splits:
        if len(low) and len(high):
            off, on = np.median(low), np.median(high)
            spread = _spread(np.concatenate([low - off, high - on]))
            if on >= least_on and on - off >= max(_MIN_GAP, clear * spread):
                return _Marker(level, off, on, _spread(low - off))
    if strong_level is not None and len(values) and (on := np.median(values)) >= least_on:
        return _Marker(level, on - 2 * _SILENT_GAP, on)
    return _Marker(level)


def _spread(deviations: np.ndarray) -> float:
    return 1.4826 * float(np.median(np.abs(deviations)))
