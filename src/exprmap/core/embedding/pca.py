"""Principal components and coordinates, the same to the last bit on any number of cores.

Most tables have a short side, whose Gram matrix gives the components directly. scikit-learn does
that only where the features are the short side. Its ARPACK solver takes the tables that have none.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import ArpackError, eigsh

from exprmap._utils.arrays import dense
from exprmap._utils.checks import whole_number
from exprmap._utils.errors import UnsuitableDataError
from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, run_tasks, serial_blas, worker_count
from exprmap._utils.sharing import shared

# LAPACK takes about a second for a matrix of this order, and cubic time beyond.
_MAX_DIRECT = 2000
_VALUES_PER_BLOCK = 2**22
_ROUNDING = 1e-12
# For so few eigenvalues, iteration takes quadratic time, where LAPACK takes cubic.
_MAX_ITERATED, _MIN_ORDER_ITERATED = 2, 300


@shared
def principal_components(x: Any, n_pcs: int, *, n_jobs: int | None = None) -> np.ndarray:
    """Return the scores of the rows of ``x`` on its leading principal components.

    There are ``min(n_pcs, n_items - 1, n_features)`` columns, each with its largest score
    positive. ``x`` may be sparse, and is never made dense as a whole.
    """
    n_items, n_features = x.shape
    n_pcs = min(whole_number("n_pcs", n_pcs), n_items - 1, n_features)
    if n_pcs < 1:
        raise UnsuitableDataError("Principal components need at least 2 items and 1 feature.")
    order = min(n_items, n_features)
    direct = order <= max(_MAX_DIRECT, 10 * n_pcs)
    if direct:
        n_values = (worker_count(n_jobs) + 3) * order**2
    else:
        n_values = 3 * n_features * n_pcs + (0 if sp.issparse(x) else n_items * n_features)
    require_memory(
        8 * (n_values + 3 * n_items * n_pcs) + (24 * x.nnz if sp.issparse(x) else 0),
        f"Finding {n_pcs:,} principal components of {n_items:,} x {n_features:,} values",
        "Lower `n_pcs`, or use fewer genes or samples.",
    )

    with serial_blas:
        if direct:
            mean, gram = _mean_and_gram(x, n_jobs=n_jobs)
            sums_of_squares, axes = leading_eigenpairs(gram, n_pcs)
            if n_items < n_features:
                scores = axes * np.sqrt(np.maximum(sums_of_squares, 0))
            else:
                scores = np.vstack(list(_by_block(lambda part: part @ axes, x, mean, n_jobs)))
        else:
            mean, scores = _by_iteration(x, n_pcs)
            sums_of_squares = np.square(scores).sum(axis=0)
    # Rounding error is no component: neither beyond the rank of the data, nor about its mean.
    scores *= sums_of_squares > max(
        sums_of_squares[0] * order * np.finfo(float).eps, n_items * np.sum((_ROUNDING * mean) ** 2)
    )
    return np.ascontiguousarray(scores * np.where(scores.max(0) >= -scores.min(0), 1, -1))


def sklearn_module(name: str) -> Any:
    """Import part of scikit-learn, which is slow to load, when it is needed."""
    # One of the libraries that it loads draws from the global generator on import.
    state = random.getstate()
    module = import_module(f"sklearn.{name}")
    random.setstate(state)
    return module


def _by_iteration(x: Any, n_pcs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the features' means and the scores."""
    x = sp.csr_array(x) if sp.issparse(x) else x
    # ARPACK fails on a table without any variance.
    if not (x.max(axis=0) != x.min(axis=0)).sum():
        return np.zeros(x.shape[1]), np.zeros((x.shape[0], n_pcs))
    pca = sklearn_module("decomposition").PCA(n_pcs, svd_solver="arpack", random_state=0)
    scores = pca.fit_transform(x.astype(np.float64, copy=False))
    return pca.mean_, scores


@shared
def _mean_and_gram(x: Any, *, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the features' means, and the centred products along the shorter side."""
    wide = x.shape[0] < x.shape[1]
    # Summing from the first row gives a constant feature exactly its value as its mean.
    first = (sp.csr_array(x)[[0]].toarray() if sp.issparse(x) else x[:1]).ravel().astype(float)
    sums = list(_by_block(lambda part: part.sum(axis=0), x, first, n_jobs))
    mean = first + (np.concatenate(sums) if wide else sum(sums)) / x.shape[0]
    gram = np.zeros((min(x.shape),) * 2)
    for share in _by_block(lambda part: part @ part.T if wide else part.T @ part, x, mean, n_jobs):
        gram += share
    return mean, gram


def _by_block(
    function: Callable[[np.ndarray], np.ndarray], x: Any, origin: np.ndarray, n_jobs: int | None
) -> Iterator[np.ndarray]:
    """Apply a function to dense blocks of ``x - origin``, cut across the longer side."""
    wide = x.shape[0] < x.shape[1]
    if sp.issparse(x):
        x = sp.csc_array(x) if wide else sp.csr_array(x)

    def apply(_: None, cut: slice) -> np.ndarray:
        part, offset = (x[:, cut], origin[cut]) if wide else (x[cut], origin)
        return function(np.subtract(dense(part), offset, order="C"))

    cuts = blocks(max(x.shape), _VALUES_PER_BLOCK // min(*x.shape, _MAX_DIRECT))
    return run_tasks(apply, None, cuts, n_jobs=n_jobs)


def classical_mds(distances: np.ndarray) -> np.ndarray:
    """Place items in two dimensions by Torgerson's method. The input is overwritten."""
    gram = np.square(distances, out=distances)
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1)[:, None]
    gram *= -0.5
    values, vectors = leading_eigenpairs(gram, 2)
    coords = vectors * np.sqrt(np.maximum(values, 0))
    return coords * np.where(coords.max(axis=0) >= -coords.min(axis=0), 1, -1)


def leading_eigenpairs(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``count`` largest eigenvalues, largest first, and their vectors as columns."""
    values, vectors = _ascending(symmetric, count)
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def _ascending(symmetric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    order = len(symmetric)
    if count <= _MAX_ITERATED and order >= _MIN_ORDER_ITERATED:
        start = np.random.default_rng(0).standard_normal(order)
        with suppress(ArpackError):
            values, vectors = eigsh(symmetric, count, which="LA", v0=start, maxiter=100)
            # Beyond the matrix's rank ARPACK draws vectors of its own, which no seed governs.
            if values[0] > 1e-9 * values[-1]:
                return values, vectors
    values, vectors = scipy.linalg.eigh(symmetric, subset_by_index=(order - count, order - 1))
    if len(values) < count:  # LAPACK's selection can lose eigenvalues that are all equal.
        return scipy.linalg.eigh(symmetric, driver="evd")
    return values, vectors
