"""Ridge regression on the indicators of classes, cross-validated in closed form.

One eigendecomposition gives the held-out prediction of every item, at every penalty.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import checkpoint
from exprmap.core.stats.linear import regressors

# Up to this many items the model sees all of the values, and beyond it their leading components.
MAX_EXACT = 1000
_MIN_COMPONENTS = 100
_MAX_COORDINATES = 4_000_000
# In units of an item's mean squared distance from the centre.
_PENALTIES = tuple(2.0**power for power in range(-6, 8))
_RANK_TOLERANCE = 1e-9

_MAX_CALIBRATED = 5000
# Without a prior, classes that are never mistaken would drive the slopes to infinity.
_SLOPE_PRIOR = 10


def representatives(labels: np.ndarray, n: int = MAX_EXACT) -> np.ndarray:
    """Choose up to ``n`` rows, always the same, taking from each class in turn."""
    rows = np.random.default_rng(0).permutation(len(labels))
    rows = rows[np.argsort(labels[rows], kind="stable")]
    turn = np.arange(len(rows)) - np.searchsorted(labels[rows], labels[rows])
    return np.sort(rows[np.argsort(turn, kind="stable")[:n]])


def coordinates(x: Any, labels: np.ndarray, *others: Any) -> list[np.ndarray]:
    """Return the rows of ``x``, and of each other matrix, on the principal axes of ``x``."""
    n = x.shape[0]
    some = dense(x[representatives(labels)])
    mean = some.mean(axis=0)
    some = some - mean
    variances, vectors = _eigen(some @ some.T, max(_MIN_COMPONENTS, _MAX_COORDINATES // n))
    checkpoint()
    if n <= MAX_EXACT:
        rest = [(dense(new) - mean) @ some.T @ (vectors / np.sqrt(variances)) for new in others]
        return [vectors * np.sqrt(variances), *rest]
    axes = some.T @ (vectors / np.sqrt(variances))
    return [values @ axes - mean @ axes for values in (x, *others)]


def _eigen(gram: np.ndarray, n_kept: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    variances, vectors = np.linalg.eigh(gram)
    real = np.flatnonzero(variances > _RANK_TOLERANCE * variances.max(initial=0))[::-1][:n_kept]
    return variances[real], vectors[:, real]


@dataclass(frozen=True)
class Ridge:
    """A fitted model. A score is near 1 for an item's class, and near 0 for the others."""

    held_out: np.ndarray
    penalty: float
    weights: np.ndarray
    intercepts: np.ndarray

    def scores(self, z: np.ndarray) -> np.ndarray:
        """Score new items."""
        return z @ self.weights + self.intercepts


def fit_ridge(z: np.ndarray, labels: np.ndarray, penalties: Sequence[float] = _PENALTIES) -> Ridge:
    """Fit class codes to coordinates, with the penalty that predicts held-out items best."""
    n, targets, mean = len(z), regressors(labels), z.mean(axis=0)
    z, shares = z - mean, targets.mean(axis=0)
    variances, axes = _eigen(z.T @ z)
    vectors = z @ (axes / np.sqrt(variances))
    loadings, squares = vectors.T @ targets, np.square(vectors)

    def held_out_errors(shrinkage: np.ndarray) -> np.ndarray:
        checkpoint()
        errors = targets - shares - vectors @ (shrinkage[:, None] * loadings)
        return errors / np.maximum(1 - 1 / n - squares @ shrinkage, _RANK_TOLERANCE)[:, None]

    shrinkages = {p: variances / (variances + p * variances.sum() / n) for p in penalties}
    penalty = min(penalties, key=lambda p: np.sum(np.square(held_out_errors(shrinkages[p]))))
    best = shrinkages[penalty]
    weights = axes @ ((best / np.sqrt(variances))[:, None] * loadings)
    return Ridge(targets - held_out_errors(best), penalty, weights, shares - mean @ weights)


def calibrate(
    held_out: np.ndarray, labels: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return what turns scores into probabilities, as sure as the held-out scores have earned.

    It weighs a class's own score, its share, and the nearness of all scores to its usual ones. A
    class that lies between two others, as a middle dose does, seldom has the highest score. The
    nearness, which is that of discriminant analysis (Hastie, Buja and Tibshirani 1995), finds it.
    The function takes the scores, and the refined ones that stand in for the classes' own.
    """
    from scipy.optimize import minimize

    n, shares = len(labels), np.bincount(labels) / len(labels)
    shifts, targets = held_out - shares, regressors(labels) - shares
    products = shifts.T @ targets / np.sqrt(np.outer(shares, shares)) / n
    fits, axes = np.linalg.eigh((products + products.T) / 2)
    # An item that is held out of noise leans away from its class, which a new one would not.
    real = fits > _RANK_TOLERANCE
    axes = axes[:, real] / np.sqrt(shares)[:, None]
    centres = (np.eye(len(shares)) - shares) @ axes * fits[real]
    along = shifts @ axes
    # One imagined item with the whole variance keeps a few alike ones from giving certainty.
    squares = np.square(along - centres[labels]).sum(axis=0) + np.square(along).mean(axis=0)
    axes, centres = axes / np.sqrt(squares / n), centres / np.sqrt(squares / n)
    # Laplace's rule of succession: no mistake among n items is no proof that there are none.
    doubt = 2 / (n + 2)

    def terms(scores: np.ndarray, own: np.ndarray) -> np.ndarray:
        nearness = (scores - shares) @ axes @ centres.T - np.sum(np.square(centres), axis=1) / 2
        return np.stack(np.broadcast_arrays(own - shares, np.log(shares), nearness), axis=-1)

    def chances(logits: np.ndarray) -> np.ndarray:
        return (1 - doubt) * softmax(logits, axis=1) + doubt * shares

    rows = np.random.default_rng(0).permutation(n)[:_MAX_CALIBRATED]
    known = terms(held_out[rows], held_out[rows])

    def loss(slopes: np.ndarray) -> float:
        right = chances(known @ slopes)[np.arange(len(rows)), labels[rows]]
        return (slopes[0] / _SLOPE_PRIOR) ** 2 / 2 - np.log(right).sum()

    slopes = minimize(loss, [4, 0.5, 0], bounds=[(0, None), (0, 1), (0, 1)]).x
    return lambda scores, refined: chances(terms(scores, refined) @ slopes)
