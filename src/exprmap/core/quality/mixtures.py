"""Finds samples that hold RNA of two groups.

Mixing is additive on the linear scale: the other group's markers rise steeply, and the sample's own
hardly fall. Along a gradient, such as time or dose, both move by like shares of their fold changes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from exprmap._utils.arrays import medians
from exprmap.core.groups import members
from exprmap.core.quality.residuals import LeftOut

_MIN_SHARE = 0.1
_MAX_MARKERS, _MIN_MARKERS, _MIN_LOG2_FOLD = 30, 5, 1.5
# Between groups that lie closer than this, in units of their scatter, all is natural variation.
_MIN_SEPARATION = 1.5
# The squared error that a mixture may leave, as a share of what each rival leaves: no mixture, on
# the other group's markers; the best gradient, on all markers; any one group, on all genes.
_MAX_ERRORS = (0.5, 2.0, 0.9)
# Tumours, for one, differ in purity as a matter of course. A share must be this many times theirs.
_TIMES_USUAL = 2
_MAX_TRIED, _MAX_PARTNERS, _MAX_REPLICATES = 500, 4, 50


@dataclass(frozen=True)
class Mixture:
    """The sample ``row`` holds a ``share`` of the group ``partner``.

    The evidence is in the columns ``markers``, which differ there by the log2 ``folds``.
    """

    row: int
    partner: int
    share: float
    markers: np.ndarray
    folds: np.ndarray
    error: float


def blend(folds: np.ndarray, share: float) -> np.ndarray:
    """Return the log2 fold changes that a share of a sample with these ``folds`` brings about."""
    return np.log2(1 - share + share * np.exp2(folds))


def find_mixtures(logs: np.ndarray, fit: LeftOut, codes: np.ndarray) -> Iterator[Mixture]:
    """Try the worst misfits as mixtures with each of the groups toward which they lean."""
    groups = {
        code: rows[:: 1 + len(rows) // _MAX_REPLICATES] for code, rows in members(codes).items()
    }
    errors = _centered(np.nan_to_num(fit.errors))
    distances = errors.std(axis=1)
    partners = np.array(list(groups), int)
    centers = np.array([medians(logs[rows], axis=0) for rows in groups.values()])
    tried = np.flatnonzero((codes >= 0) & (fit.misfit > 0))
    for row in np.sort(tried[np.argsort(-fit.misfit[tried])[:_MAX_TRIED]]):
        replicates = np.setdiff1d(groups[codes[row]], row)
        if not len(replicates):
            continue
        folds = _centered(centers - medians(logs[replicates], axis=0))
        # A sample that is wholly of another group is mislabelled, and no mixture.
        as_pure = min(errors[row].var(), (errors[row] - folds).var(axis=1).min())
        scatter = np.median(distances[replicates])
        # Foreign RNA shows in the genes that the sample's own group lacks.
        gains = np.maximum(folds, 0)
        leaning = gains @ errors[row] / (np.linalg.norm(gains, axis=1) + 1e-12)
        found = [
            _mixture(
                row,
                partners[k],
                folds[k],
                errors[[row, *replicates]],
                errors[groups[partners[k]]],
                as_pure,
            )
            for k in np.argsort(-leaning)[:_MAX_PARTNERS]
            if partners[k] != codes[row] and folds[k].std() > _MIN_SEPARATION * scatter
        ]
        if best := min(filter(None, found), key=lambda mixture: mixture.error, default=None):
            yield best


def _centered(logs: np.ndarray) -> np.ndarray:
    return logs - medians(logs, axis=1)[:, None]


def _mixture(
    row: int,
    partner: int,
    folds: np.ndarray,
    errors: np.ndarray,
    of_partner: np.ndarray,
    as_pure: float,
) -> Mixture | None:
    """Test the first row of ``errors``. The others are its replicates."""
    order = np.argsort(-folds)
    markers = np.union1d(order[:_MAX_MARKERS], order[-_MAX_MARKERS:])
    markers = markers[np.abs(folds[markers]) >= _MIN_LOG2_FOLD]
    if len(foreign := markers[folds[markers] > 0]) < _MIN_MARKERS:
        return None
    shares = (np.exp2(errors[:, foreign]) - 1) / (np.exp2(folds[foreign]) - 1)
    share, *usual = np.median(shares, axis=1)
    lowest = max(_MIN_SHARE, _TIMES_USUAL * np.quantile(np.abs(usual), 0.9))
    # A sample that is mostly of the partner must stand out from that group's own scatter too.
    scatter = np.abs(np.exp2(np.median(of_partner[:, foreign], axis=1)) - 1)
    highest = 1 - np.clip(_TIMES_USUAL * np.quantile(scatter, 0.9), _MIN_SHARE, 0.5)
    if not lowest <= share <= highest:
        return None
    seen, left = errors[0], errors[0] - blend(folds, share)
    gradient = folds * (folds[markers] @ seen[markers]) / (folds[markers] @ folds[markers])
    own = [np.sum(left[foreign] ** 2), np.sum(left[markers] ** 2), left.var()]
    rivals = [np.sum(seen[foreign] ** 2), np.sum((seen - gradient)[markers] ** 2), as_pure]
    if np.any(own >= np.multiply(_MAX_ERRORS, rivals)):
        return None
    return Mixture(row, partner, share, markers, folds[markers], left.var())
