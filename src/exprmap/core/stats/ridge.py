"""Ridge regression on the indicators of classes, cross-validated in closed form.

One eigendecomposition gives the held-out prediction of every item, at every penalty.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import checkpoint

# Up to this many items the model sees all of the values, and beyond it their leading components.
MAX_EXACT = 1000
_MIN_COMPONENTS = 100
_MAX_COORDINATES = 4_000_000
# In units of an item's mean squared distance from the centre.
_PENALTIES = tuple(2.0**power for power in range(-6, 8))
_RANK_TOLERANCE = 1e-9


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


def indicators(codes: np.ndarray) -> np.ndarray:
    """Return a column of 0 and 1 for each class."""
    return (codes[:, None] == np.arange(codes.max() + 1)).astype(float)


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
    n, targets, mean = len(z), indicators(labels), z.mean(axis=0)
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
