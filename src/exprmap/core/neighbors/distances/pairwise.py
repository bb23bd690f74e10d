"""Blocks of distances: matrix products for complete rows, kernels for the rest."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from exprmap._utils.memory import require_memory
from exprmap._utils.parallel import blocks, checkpoint, run_tasks
from exprmap.core.neighbors.distances import kendall, kernels
from exprmap.core.neighbors.distances.metric import (
    FIELDS_FOR_CORRELATION,
    Metric,
    comparable,
    parse_metric,
)
from exprmap.core.preprocess.scaling import observed_mean, scale_items

_CELLS_PER_BLOCK = 2**22
_ROWS_PER_BLOCK = 256
_CELLS_RANKED_PER_CALL = 2**20
_FIELD_VISITS_PER_CALL = 2**24
_FIELD_VISITS_PER_PRODUCT = 2**32


@dataclass(frozen=True)
class Profiles:
    """Rows made ready for one distance. Index it with a slice or row numbers."""

    metric: Metric
    complete: np.ndarray
    # What the kernels read: values, levels or order bits. Unused where products give all.
    fields: np.ndarray
    # Rows whose dot products give the distance of complete pairs; zeros for other rows.
    vectors: np.ndarray | None = None
    origin: np.ndarray | None = field(default=None, repr=False)
    # Each vector's squared length, under the Euclidean distances; NaN for an incomplete row.
    squares: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.complete)

    def __getitem__(self, rows: slice | np.ndarray) -> Profiles:
        vectors, squares = (None if v is None else v[rows] for v in (self.vectors, self.squares))
        complete, fields = self.complete[rows], self.fields[rows]
        return Profiles(self.metric, complete, fields, vectors, self.origin, squares)

    def row_blocks(self, n_columns: int) -> list[slice]:
        """Cut the rows so that a block of distances to ``n_columns`` items stays small."""
        return blocks(len(self), min(_ROWS_PER_BLOCK, _CELLS_PER_BLOCK // max(n_columns, 1)))


def prepare(x: np.ndarray, metric: str, *, like: Profiles | None = None) -> Profiles:
    """Make rows ready for ``between``. To compare two sets, pass the first as ``like``."""
    parsed = parse_metric(metric)
    x = np.require(x, np.float64, ["C", "W"])
    complete = ~np.isnan(x).any(axis=1)
    if parsed.base in ("manhattan", "chebyshev"):
        return Profiles(parsed, complete, x)
    if not parsed.is_correlation:
        # Centred rows lose fewer digits in a product.
        origin = np.nan_to_num(observed_mean(x, axis=0)) if like is None else like.origin
        centred = x - origin
        squares = np.einsum("ij,ij->i", centred, centred)
        centred[~complete] = 0
        return Profiles(parsed, complete, x, centred, origin, squares)

    fields = x
    if parsed.base != "pearson":
        x = ranks(x)
        fields = np.nan_to_num(x).astype(np.int32) - 1
    if parsed.base == "kendall":
        few = x.shape[1] <= kendall.MAX_FIELDS_FOR_BITS
        return Profiles(parsed, complete, kendall.order_bits(fields) if few else fields)
    unit = scale_items(x, "zscore")
    unit *= 1 / np.sqrt(max(x.shape[1] - 1, 1))
    unit[~complete] = np.where(comparable(x[~complete], metric), 0, np.nan)[:, None]
    if x.shape[1] < FIELDS_FOR_CORRELATION:
        unit[:] = np.nan
    return Profiles(parsed, complete, fields, unit)


def ranks(x: np.ndarray) -> np.ndarray:
    """Rank each row's values, in calls short enough for Ctrl-C. NaN stays NaN."""
    ranked = np.empty(x.shape)
    for rows in blocks(len(x), _CELLS_RANKED_PER_CALL // max(x.shape[1], 1)):
        checkpoint()
        # Missing values sort last, where they change no other rank.
        kernels.rank_rows(x[rows], np.argsort(x[rows], axis=1), ranked[rows])
    return ranked


def between(a: Profiles, b: Profiles) -> np.ndarray:
    """Return the distance from each row of ``a`` to each of ``b``; NaN where it is undefined."""
    by_product = a.vectors is not None and a.complete.all() and b.complete.all()
    visits = _FIELD_VISITS_PER_PRODUCT if by_product else _FIELD_VISITS_PER_CALL
    parts = []
    for columns in blocks(len(b), visits // max(a.fields.size, 1)) or [slice(0)]:
        checkpoint()
        parts.append(_raw_block(a, b[columns]))
    out = parts[0] if len(parts) == 1 else np.hstack(parts)
    if a.metric.is_correlation:
        return a.metric.from_correlation(out)
    return np.sqrt(out, out=out) if a.metric.base == "euclidean" else out


def _raw_block(a: Profiles, b: Profiles) -> np.ndarray:
    """Return correlations, mean squares or absolute differences."""
    base = a.metric.base
    if a.vectors is None or b.vectors is None:
        out = np.empty((len(a), len(b)))
        if base == "manhattan":
            kernels.mean_difference(a.fields, b.fields, False, np.ones(out.shape, bool), out)
        elif base == "chebyshev":
            kernels.largest_difference(a.fields, b.fields, out)
        elif a.fields.ndim == 3:
            kendall.tau_from_bits(a.fields, b.fields, out)
        else:
            kendall.tau_from_levels(a.fields, np.argsort(a.fields, axis=1), b.fields, out)
        return out

    out = a.vectors @ b.vectors.T
    if a.metric.is_correlation:
        if not (a.complete.all() and b.complete.all()):
            correlate = kernels.pearson if base == "pearson" else kernels.spearman
            correlate(a.fields, b.fields, ~(a.complete[:, None] & b.complete), out)
        return out
    redo = kernels.mean_squares_from_products(out, a.squares, b.squares, a.vectors.shape[1])
    if redo.any():
        kernels.mean_difference(a.fields, b.fields, True, redo, out)
    return out


def distance_matrix(
    x: np.ndarray, y: np.ndarray | None = None, *, metric: str, n_jobs: int | None = None
) -> np.ndarray:
    """Return all distances from the rows of ``x`` to those of ``y``, or to each other."""
    shape = (len(x), len(x if y is None else y))
    require_memory(
        8 * shape[0] * shape[1],
        f"A table of {shape[0]:,} x {shape[1]:,} distances",
        "Use a subset.",
    )
    a = prepare(x, metric)
    b = a if y is None else prepare(y, metric, like=a)
    out = np.empty(shape)

    def fill(_: None, rows: slice) -> None:
        if y is not None:
            out[rows] = between(a[rows], b)
            return
        upper = between(a[rows], b[rows.start :])
        square = upper[:, : len(upper)]
        square[:] = np.triu(square) + np.triu(square, 1).T
        out[rows, rows.start :] = upper
        out[rows.start :, rows] = upper.T

    for _ in run_tasks(fill, None, a.row_blocks(len(b)), n_jobs=n_jobs, description="Distances"):
        pass
    if y is None:
        own = 2.0 if a.metric.sign == "anti" else 0.0
        np.fill_diagonal(out, np.where(np.isnan(out.diagonal()), np.nan, own))
    return out
