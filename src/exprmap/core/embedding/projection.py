"""Places new items on a fixed map by their nearest neighbours, and predicts their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from exprmap.core.groups import UNASSIGNED, group_means
from exprmap.core.neighbors.k_nearest import nearest_k
from exprmap.core.preprocess.scaling import fill_missing, observed_mean, scale_items
from exprmap.core.stats.replicates import combine
from exprmap.core.stats.ridge import MAX_EXACT, calibrate, coordinates, fit_ridge

# Steep, so that a small class is not outvoted by the larger one next to it.
_WEIGHT_POWER = 4
_ROUNDING = 1e-12
_MAP_NEIGHBORS = 5
_MAX_ITEMS_CALIBRATED = 2000

# The model may make at most this share of a blind guess's mistakes.
_MAX_ERROR_RATIO = 0.75


@dataclass(frozen=True)
class Anchors:
    """Each new item's nearest reference rows, with weights that sum to 1."""

    rows: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, distances: np.ndarray) -> Anchors:
        """Weigh neighbours, of which each item must have one. A copy takes all the weight."""
        weights = ((distances[:, :1] + _ROUNDING) / (distances + _ROUNDING)) ** _WEIGHT_POWER
        return cls(rows, weights / weights.sum(axis=1, keepdims=True))

    def place(self, coords: np.ndarray) -> np.ndarray:
        """Average the anchors around the most central one.

        A plain mean would put an item whose anchors lie in two clusters into the void between.
        """
        points, each = coords[self.rows], np.arange(len(self.rows))
        spreads = [
            np.sum(np.linalg.norm(points - anchor[:, None], axis=2) * self.weights, axis=1)
            for anchor in points.swapaxes(0, 1)
        ]
        central = points[each, np.argmin(spreads, axis=0)]
        k = min(_MAP_NEIGHBORS, max(len(coords) // 4, 1))
        reach = 2 * KDTree(coords).query(central, [k + 1])[0]
        weights = self.weights * (np.linalg.norm(points - central[:, None], axis=2) <= reach)
        return np.einsum("ij,ijk->ik", weights, points) / weights.sum(axis=1)[:, None]

    def vote(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the label with the most weight, and that weight; -1 and NaN if none has any."""
        votes = labels[self.rows]
        weights = self.weights * (votes >= 0)
        totals = np.array([np.sum(weights * (votes == vote[:, None]), axis=1) for vote in votes.T])
        winners = votes[np.arange(len(votes)), totals.argmax(axis=0)]
        shares = np.minimum(totals.max(axis=0), 1)
        return np.where(shares > 0, winners, UNASSIGNED), np.where(shares > 0, shares, np.nan)


def nearest_of_class(
    x: np.ndarray,
    classes: np.ndarray,
    among: np.ndarray,
    known: np.ndarray,
    k: int,
    metric: str,
    *,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest rows of ``among`` whose class, in ``known``, is the same."""
    indices, distances = np.full((len(x), k), -1), np.full((len(x), k), np.inf)
    for label in np.unique(classes):
        rows, members = np.flatnonzero(classes == label), np.flatnonzero(known == label)
        near = nearest_k(x[rows], k, metric=metric, among=among[members], n_jobs=n_jobs)
        width = near.indices.shape[1]
        indices[rows, :width], distances[rows, :width] = members[near.indices], near.distances
    return indices, distances


def usual_distance(x: np.ndarray, metric: str, quantile: float, *, n_jobs: int | None) -> float:
    """Return a quantile of the distance from a row to its nearest other row, copies aside."""
    rows = np.linspace(0, len(x) - 1, min(len(x), _MAX_ITEMS_CALIBRATED)).astype(int)
    distances = nearest_k(x[rows], 16, metric=metric, among=x, n_jobs=n_jobs).distances
    nearest = np.where(distances > _ROUNDING, distances, np.inf).min(axis=1)
    nearest = nearest[np.isfinite(nearest)]
    return float(np.quantile(nearest, quantile)) if len(nearest) else _ROUNDING


def transfer_labels(
    x: np.ndarray, reference: np.ndarray, labels: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Predict each of the reference's ``labels``, which are class codes with -1 for none.

    Return, for each label, the new items' classes and the confidence in them, and the reference's
    held-out accuracy.
    """
    measured = ~np.isnan(reference).all(axis=0)
    if not measured.all():
        x, reference = x[:, measured], reference[:, measured]
    if np.isnan(x).any():
        means = observed_mean(reference, axis=0)
        x = np.where(np.isnan(x), means + observed_mean(x - means, axis=1)[:, None], x)
    reference = fill_missing(reference)[0]
    # An item's overall level and spread can tell its class, but not if they are unlike any in the
    # reference, as after another normalisation. Such items are compared as z-scores.
    foreign = np.zeros(len(x), bool)
    for measure in (np.mean, np.std):
        new, known = measure(x, axis=1), measure(reference, axis=1)
        foreign |= (new < known.min()) | (new > known.max())
    classes, confidence = np.empty((len(labels), len(x)), int), np.empty((len(labels), len(x)))
    accuracies = np.zeros(len(labels))
    for rows, scale in ((foreign, "zscore"), (~foreign, "none")):
        if not rows.any():
            continue
        old, new = (np.nan_to_num(scale_items(v, scale), copy=False) for v in (reference, x[rows]))
        z = coordinates(old, labels[0], new)
        for k, codes in enumerate(labels):
            chances, accuracies[k] = _predict(old, new, z, codes)
            classes[k, rows] = np.unique(codes[codes >= 0])[chances.argmax(axis=1)]
            confidence[k, rows] = chances.max(axis=1)
    return classes, confidence, accuracies


def beats_guessing(codes: np.ndarray, accuracy: float) -> bool:
    """Tell whether a label is predicted well enough to be worth following."""
    sizes = np.bincount(codes[codes >= 0])
    return bool(1 - accuracy <= _MAX_ERROR_RATIO * (1 - sizes.max() / sizes.sum()))


def _predict(
    old: np.ndarray, new: np.ndarray, z: Sequence[np.ndarray], codes: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the new items' chances, and the held-out accuracy. ``z`` has all coordinates."""
    known = codes >= 0
    labels = combine(codes[known])
    model = fit_ridge(z[0][known], labels)
    scores = refined = model.scores(z[1])
    if len(old) <= MAX_EXACT:
        # A class may show in a few features only. These weights have seen every label, so the
        # penalty and the calibration come from the fit without them.
        mean = old[known].mean(axis=0)
        centred = old[known] - mean
        explained = np.bincount(labels) @ np.square(group_means(centred, labels))
        total = np.square(centred).sum(axis=0)
        weights = np.sqrt(explained / np.where(total > 0, total, np.inf))
        z = coordinates(centred * weights, labels, (new - mean) * weights)
        refined = (scores + fit_ridge(z[0], labels, penalties=[model.penalty]).scores(z[1])) / 2
    chances = calibrate(model.held_out, labels)
    accuracy = np.mean(chances(model.held_out, model.held_out).argmax(axis=1) == labels)
    return chances(scores, refined), float(accuracy)
