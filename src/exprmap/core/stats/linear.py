"""The linear model of each gene, fitted from sums over blocks of samples.

The model is ``value ~ stratum + matrix``. The strata, such as patients, are absorbed: they cost no
columns, however many they are. Weights and missing values give each gene equations of its own;
without them all genes share one set, and the arrays' gene axis has length 1.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from exprmap._utils.arrays import dense, stored_values
from exprmap._utils.blocks import Blocks
from exprmap._utils.parallel import blocks, checkpoint
from exprmap.core.stats.replicates import Replicates

# Some rows of the model, and their dense or sparse values.
SampleBlocks: TypeAlias = Iterable[tuple[Any, Any]]

# What is left of a sum of squares below this share is rounding error.
_ROUNDING = 1e-11
_VALUES_PER_BLOCK = 2**21
_VALUES_IN_CACHE = 2**16


@dataclass(frozen=True)
class Sums:
    """Weighted sums of the matrix (x) and the values (y). Genes are on the last axis."""

    weight_by_stratum: np.ndarray
    x_by_stratum: np.ndarray
    y_by_stratum: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray
    # These two have no weights.
    n: np.ndarray
    y: np.ndarray

    def __add__(self, other: Sums) -> Sums:
        return Sums(*(own + vars(other)[name] for name, own in vars(self).items()))


@dataclass(frozen=True)
class Model:
    """A row of the ``matrix`` and a stratum, numbered from 0, for each sample."""

    matrix: np.ndarray
    strata: np.ndarray

    def part(self, rows: Any) -> Model:
        """Go on with some of the samples."""
        return Model(self.matrix[rows], self.strata[rows])

    def fit(self, values: Any, weights: np.ndarray | None = None) -> Fit:
        """Fit samples x genes ``values``, with a weight for each value or a column of weights."""
        return Fit.of(
            self.sums(rows, part, None if weights is None else weights[rows])
            for rows, part in in_blocks(values)
        )

    def sums(self, rows: Any, values: Any, weights: np.ndarray | None = None) -> Sums:
        """Add up one block: the ``values`` and ``weights`` of some ``rows``."""
        x, strata = self.matrix[rows], self.strata[rows]
        members = membership(strata, int(self.strata.max()) + 1)
        present, y = np.ones((len(x), 1)), values.astype(np.float64, copy=False)
        if weights is not None or np.isnan(stored_values(y)).any():
            y = dense(y)
            if (missing := np.isnan(y)).any():
                present, y = ~missing, np.where(missing, 0, y)
        y = sparse.csr_array(y) if sparse.issparse(y) else y
        w, wy = (present, y) if weights is None else (present * weights, y * weights)
        if w.shape[1] == 1:
            xx, by_stratum = (x.T @ (x * w))[..., None], (members @ (x * w))[..., None]
        else:
            xx = np.empty((x.shape[1], x.shape[1], w.shape[1]))
            by_stratum = np.empty((members.shape[0], *xx.shape[1:]))
            for k, column in enumerate(x.T):
                # Most columns mark one class, and are 0 elsewhere.
                used = np.flatnonzero(column)
                wx = w[used] * column[used, None]
                xx[k], by_stratum[:, k] = x[used].T @ wx, members[:, used] @ wx
        by_gene = (wy * y).sum(axis=0), present.sum(axis=0), y.sum(axis=0)
        return Sums(members @ w, by_stratum, dense(members @ wy), xx, x.T @ wy, *by_gene)

    def leverages(self, weights: np.ndarray) -> np.ndarray:
        """Return how much each sample decides its own fitted value, given a column of weights."""
        design = self.fit(np.zeros_like(weights), weights)
        within = self.matrix - design.stratum_x[0][self.strata]
        of_strata = 1 / np.bincount(self.strata, weights[:, 0])[self.strata]
        return weights * (of_strata + np.sum(within @ design.inverse[0] * within, axis=1))[:, None]

    def fitted(self, fit: Fit) -> np.ndarray:
        """Return the samples x genes values that the model predicts."""
        return fit.intercepts.T[self.strata] + self.matrix @ fit.coefficients.T


@dataclass(frozen=True)
class Fit:
    """The normal equations within the strata. Genes are on the first axis.

    As in R's ``lm``, a column that repeats those before it has no coefficient: it gets 0.
    """

    information: np.ndarray
    products: np.ndarray
    # What the strata leave to be explained, and its degrees of freedom.
    squares: np.ndarray
    df: np.ndarray
    means: np.ndarray
    # Each column's sum of squares, against which rounding is judged.
    sizes: np.ndarray
    stratum_x: np.ndarray
    stratum_y: np.ndarray

    @classmethod
    def of(cls, parts: Iterable[Sums]) -> Fit:
        """Solve from the sums of all blocks."""
        sums = reduce(Sums.__add__, parts)
        weight = np.where(sums.weight_by_stratum > 0, sums.weight_by_stratum, np.inf).T
        x, y = sums.x_by_stratum.transpose(2, 0, 1), sums.y_by_stratum.T
        xx, stratum_x, stratum_y = sums.xx.transpose(2, 0, 1), x / weight[..., None], y / weight
        squares = sums.yy - np.sum(y * stratum_y, axis=1)
        return cls(
            information=xx - x.swapaxes(1, 2) @ stratum_x,
            products=sums.xy.T - _times(x.swapaxes(1, 2), stratum_y),
            squares=np.where(squares > _ROUNDING * sums.yy, squares, 0),
            df=np.broadcast_to(sums.n - np.isfinite(weight).sum(axis=1), squares.shape),
            means=sums.y / np.where(sums.n > 0, sums.n, np.nan),
            sizes=np.diagonal(xx, axis1=1, axis2=2),
            stratum_x=stratum_x,
            stratum_y=stratum_y,
        )

    @cached_property
    def inverse(self) -> np.ndarray:
        """The coefficients' covariance, for a residual variance of 1."""
        return _swept(self.information, self.sizes)

    @cached_property
    def coefficients(self) -> np.ndarray:
        """Genes x columns."""
        return _times(self.inverse, self.products)

    @property
    def intercepts(self) -> np.ndarray:
        """Genes x strata."""
        return self.stratum_y - _times(self.stratum_x, self.coefficients)

    @property
    def rank(self) -> np.ndarray:
        """The number of columns that have a coefficient."""
        return np.count_nonzero(np.diagonal(self.inverse, axis1=1, axis2=2), axis=1)

    @property
    def explained(self) -> np.ndarray:
        """The part of ``squares`` that the columns explain."""
        return np.clip(np.sum(self.products * self.coefficients, axis=1), 0, self.squares)

    @property
    def share(self) -> np.ndarray:
        """The same as a share, which is 0 for a flat gene."""
        return self.explained / np.where(self.squares > 0, self.squares, np.inf)

    def first(self, n_columns: int) -> Fit:
        """Return the fit of the first columns alone."""
        part = slice(n_columns)
        return replace(
            self,
            information=self.information[:, part, part],
            products=self.products[:, part],
            sizes=self.sizes[:, part],
            stratum_x=self.stratum_x[..., part],
        )

    def given(self, n_columns: int) -> Fit:
        """Return the fit of the later columns to what the first ones leave."""
        first, rest = self.first(n_columns), slice(n_columns, None)
        slopes = first.inverse @ self.information[:, :n_columns, rest]
        across = self.information[:, rest, :n_columns]
        left = self.squares - first.explained
        return replace(
            self,
            information=self.information[:, rest, rest] - across @ slopes,
            products=self.products[:, rest] - _times(across, first.coefficients),
            squares=np.where(left > _ROUNDING * self.squares, left, 0),
            df=self.df - first.rank,
            sizes=self.sizes[:, rest],
            stratum_x=self.stratum_x[..., rest] - first.stratum_x @ slopes,
            stratum_y=first.intercepts,
        )

    def one_by_one(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each column's coefficient if it were the only one, and that one's precision."""
        precision = np.diagonal(self.information, axis1=1, axis2=2)
        precision = np.where(precision > _ROUNDING * self.sizes, precision, np.nan)
        slopes = self.products * (self.squares > 0)[:, None] / precision
        return slopes, np.broadcast_to(precision, slopes.shape)


def fit_alone(annotation: np.ndarray, values: Any) -> Fit:
    """Fit class codes or floats, with nothing else in the model, over the rows that have one."""
    known = ~np.isnan(annotation) if annotation.dtype.kind == "f" else annotation >= 0
    model = Model(regressors(annotation[known]), np.zeros(known.sum(), int))
    return model.fit(values if known.all() else values[known])


def correlations_with(x: Any, profile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's correlation over the rows that both have, and their number."""
    fit = fit_alone(profile, x)
    found = np.sign(fit.products[:, 0]) * np.sqrt(fit.share)
    return np.where((fit.squares > 0) & (fit.rank > 0), found, np.nan), fit.df + 1


def in_blocks(values: Any) -> Iterator[tuple[slice, Any]]:
    """Cut a matrix into blocks of samples."""
    n_rows, stored = values.shape[0], stored_values(values).size
    for rows in blocks(n_rows, _VALUES_PER_BLOCK * n_rows // max(stored, 1)):
        checkpoint()
        yield rows, values[rows]


def unit_means(parts: SampleBlocks, units: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
    """Turn blocks of samples into blocks of their units' means. A unit of -1 is left out.

    Only the units with several samples are held in memory. They come last.
    """
    sizes = np.append(np.bincount(units[units >= 0]), 0)
    repeated = np.flatnonzero(sizes > 1)
    sums: Any = 0
    counts: Any = 0
    for rows, values in parts:
        own = units[rows]
        if (single := sizes[own] == 1).any():
            yield own[single], values if single.all() else values[single]
        if (several := sizes[own] > 1).any():
            members = membership(np.searchsorted(repeated, own[several]), len(repeated))
            values, present = values[several], np.ones((several.sum(), 1))
            if np.isnan(stored_values(values)).any():
                values, present = np.nan_to_num(dense(values)), ~np.isnan(dense(values))
            sums, counts = sums + dense(members @ values), counts + members @ present
    if len(repeated):
        yield repeated, sums / np.where(counts > 0, counts, np.nan)


def membership(codes: np.ndarray, n_classes: int | None = None) -> sparse.csc_array:
    """Return the classes x samples matrix that adds up each class. A code of -1 is in none."""
    known = codes >= 0
    shape = n_classes or int(codes.max()) + 1, len(codes)
    return sparse.csc_array((np.ones(known.sum()), codes[known], np.r_[0, known.cumsum()]), shape)


def class_means(values: Any, codes: np.ndarray) -> np.ndarray:
    """Return the mean row of each class, for complete values and codes without a break."""
    sizes = np.bincount(codes[codes >= 0])
    if values.dtype != np.float32:
        return dense(membership(codes) @ values) / sizes[:, None]
    # One product would copy all the values to double precision.
    sums = (membership(codes[rows], len(sizes)) @ part for rows, part in in_blocks(values))
    return dense(sum(sums)) / sizes[:, None]


def centred(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Take each class's mean from its rows."""
    return values - class_means(values, codes)[codes]


def regressors(values: np.ndarray) -> np.ndarray:
    """Return a column for each class of some codes, or one for floats. Missing rows are 0."""
    if values.dtype.kind != "f":
        return (values[:, None] == np.arange(values.max() + 1)).astype(float)
    deviations = np.nan_to_num(values - np.nanmean(values))
    return (deviations / (deviations.std() or 1))[:, None]


def residual_df(terms: Sequence[np.ndarray]) -> int:
    """Count the degrees of freedom that terms, given as class codes or floats, leave."""
    classes = [values for values in terms if values.dtype.kind != "f"]
    finest = max(classes, key=np.max, default=np.zeros(len(terms[0]), int))
    columns = [regressors(values) for values in terms if values is not finest]
    model = Model(np.hstack([np.empty((len(finest), 0)), *columns]), finest + 1)
    fit = model.fit(np.zeros((len(finest), 1)))
    return int(fit.df[0] - fit.rank[0])


def overlap_df(*parts: Sequence[np.ndarray]) -> int:
    """Count the degrees of freedom that some sets of terms have in common, beside the mean."""
    whole = len(parts[0][0]) - 1
    together = whole - residual_df([term for terms in parts for term in terms])
    return sum(whole - residual_df(terms) for terms in parts) - together


def basis(matrix: np.ndarray, beyond: np.ndarray | None = None) -> np.ndarray:
    """Return orthonormal columns that span the matrix, less the orthonormal columns ``beyond``."""
    left = matrix if beyond is None else matrix - beyond @ (beyond.T @ matrix)
    axes, lengths, _ = np.linalg.svd(left, full_matrices=False)
    return axes[:, np.square(lengths) > _ROUNDING * max(np.sum(np.square(matrix)), 1)]


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    if len(matrices) == 1:
        return vectors @ matrices[0].T
    return (matrices @ vectors[..., None])[..., 0]


def _swept(information: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Invert symmetric matrices by the sweep operator (Goodnight 1979), skipping idle columns."""
    inverse, width = np.empty_like(information), information.shape[1]
    for genes in blocks(len(information), _VALUES_IN_CACHE // max(width, 1) ** 2):
        a = information[genes].copy()
        for k in range(width):
            pivot = np.where(a[:, k, k] > _ROUNDING * sizes[genes, k], a[:, k, k], np.inf)
            column = a[:, k] / pivot[:, None]
            a -= a[:, k, :, None].copy() * column[:, None]
            a[:, k] = a[:, :, k] = column
            a[:, k, k] = -1 / pivot
        inverse[genes] = -a
    return inverse


@dataclass(frozen=True)
class Comparison:
    """The model ``value ~ stratum + baseline + annotation + interactions``, a row for each unit.

    ``replicates`` gives each sample's unit. ``values`` are the annotation's class codes or floats.
    The ``strata`` and the ``baseline`` hold the design's other terms. With the codes ``by`` of
    another factor, the annotation has its columns once for each class of that.
    """

    replicates: Replicates
    values: np.ndarray
    strata: np.ndarray
    baseline: np.ndarray
    interactions: np.ndarray
    by: np.ndarray | None = None

    @cached_property
    def tested(self) -> np.ndarray:
        """A column for each class of the annotation, or one for a quantity."""
        own = regressors(self.values)
        if self.by is None:
            return own
        return np.hstack([own * inside[:, None] for inside in regressors(self.by).T])

    @cached_property
    def nuisance(self) -> np.ndarray:
        """The baseline, and what the annotation's interactions add to the main effects."""
        if not self.interactions.size:
            return self.baseline
        main = basis(centred(np.c_[self.baseline, self.tested], self.strata))
        return np.c_[self.baseline, basis(centred(self.interactions, self.strata), beyond=main)]

    @property
    def model(self) -> Model:
        """The whole model, with the annotation's columns last."""
        return Model(np.c_[self.nuisance, self.tested], self.strata)

    @property
    def unit_sizes(self) -> np.ndarray:
        """The number of samples in each unit."""
        units = self.replicates.units
        return np.bincount(units[units >= 0]).astype(float)

    def fit(self, parts: SampleBlocks) -> Fit:
        """Fit the annotation to what the rest leaves of the units' means."""
        model, units = self.model, self.replicates.units
        sums: Iterable[Sums]
        if isinstance(parts, Blocks) and self.unit_sizes.max() == 1:
            # No unit spans blocks, so they can be summed in parallel, or on a cluster.
            work = model.part(units[units >= 0]).sums
            sums = [parts.part(units >= 0).sum(work, "Fitting the genes")]
        else:
            sums = (model.sums(*part) for part in unit_means(parts, units))
        return Fit.of(sums).given(self.nuisance.shape[1])

    def replicates_in(self, weights: np.ndarray) -> Replicates:
        """Return the units that a contrast compares. The others only tell of the variance."""
        is_slope = self.values.dtype.kind == "f"
        # A slope rests on all of its units, even on those at the mean.
        classes = replace(self, values=np.zeros(len(self.values), int)) if is_slope else self
        compared = np.flatnonzero(classes.tested @ weights)
        return self.replicates.subset(np.isin(self.replicates.units, compared))

    def means(self, values: Any) -> np.ndarray:
        """Return the units x genes means of the samples' values."""
        means = np.empty((len(self.values), values.shape[1]), np.result_type(values.dtype, "f4"))
        for units, part in unit_means(in_blocks(values), self.replicates.units):
            means[units] = dense(part)
        return means
