"""The share of the variance that an annotation explains, and whether that is more than chance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse
from scipy.special import gammaln
from scipy.stats import rankdata

from exprmap._utils.arrays import dense
from exprmap._utils.parallel import checkpoint, run_tasks
from exprmap.core.stats.comparison import Comparison
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.linear import Model, basis, class_means
from exprmap.core.stats.permutation import (
    HOPELESS,
    N_PILOT,
    Batch,
    permutation_p_value,
    shuffle_batches,
)
from exprmap.core.stats.replicates import Replicates, class_codes, combine

# With fewer different splits than this, shuffles cannot give a p-value that survives adjustment.
_MIN_SPLITS = 200
# Rotations assume Gaussian samples. Where many take part, a rare class is only an outlier test.
_MAX_ROTATED_DF = 12
# The top genes count in a rotation test if they score this many times what shuffles usually do.
_N_TOP_GENES, _MIN_LEAD = 10, 3
# Limits on the work. An effect that these cannot show is too small to see on any map.
_MAX_UNITS, _MAX_GENES, _MAX_CONTRASTS, _MAX_PRODUCTS = 2000, 2000, 20, 10**7


@dataclass(frozen=True)
class LabelTest:
    """A p-value and how it was found; NaN, with no ``method``, if the design allows no test."""

    p_value: float = np.nan
    method: Literal["permutation", "rotation", ""] = ""


def squares_of(x: Any) -> np.ndarray:
    """Return each row's sum of squares."""
    return (
        np.ravel(x.multiply(x).sum(axis=1))
        if sparse.issparse(x)
        else np.einsum("ij,ij->i", x, x, dtype=float)
    )


def explained_squares(means: Any, comparison: Comparison) -> tuple[float, float]:
    """Return the sum of squares that an annotation adds to its baseline, and what chance adds.

    ``means`` are the units' complete values, and each counts for all its samples.
    """
    model = Model(np.c_[comparison.baseline, comparison.tested], comparison.strata)
    fit = model.fit(means, comparison.unit_sizes[:, None]).given(comparison.baseline.shape[1])
    return float(fit.explained.sum()), float(fit.squares.sum() * fit.rank[0] / max(fit.df[0], 1))


def label_test(
    means: Any,
    comparison: Comparison,
    *,
    n_trials: int,
    seed: int,
    n_jobs: int | None,
    stop_early: bool = False,
) -> LabelTest:
    """Test an annotation on all genes at once, between units and allowing for the other terms.

    It is shuffled where there are enough ways to. Otherwise its direction is compared with random
    directions, which is exact for Gaussian units with any covariance between the genes.
    """
    rng, codes = np.random.default_rng(seed), class_codes(comparison.values)
    rows = _units_to_test(codes, comparison.strata, rng)
    if not len(rows):
        return LabelTest()
    strata = combine(comparison.strata[rows])
    nuisance = basis(_centred(comparison.nuisance[rows], strata))
    tested = basis(_centred(comparison.tested[rows], strata), beyond=nuisance)
    df = len(rows) - strata.max() - 1 - nuisance.shape[1]
    if not 0 < tested.shape[1] < df:
        return LabelTest()
    if tested.shape[1] > _MAX_CONTRASTS:
        tested = basis(tested @ rng.standard_normal((tested.shape[1], _MAX_CONTRASTS)))

    residuals = _centred(dense(means[rows]).astype(float), strata)
    residuals -= nuisance @ (nuisance.T @ residuals)
    # No trial changes a gene's total, so genes may be chosen and moderated by it.
    totals = np.einsum("ij,ij->j", residuals, residuals)
    genes = np.argsort(-totals, kind="stable")[: min(_MAX_GENES, _MAX_PRODUCTS // tested.size)]
    genes = genes[totals[genes] > 1e-9 * totals.max()]
    units = Replicates(np.arange(len(rows)), strata)
    rotate = bool(df <= _MAX_ROTATED_DF and _has_few_splits(comparison.values[rows], units))
    method: Any = "rotation" if rotate else "permutation"
    if not len(genes):
        return LabelTest(1.0, method)
    totals = totals[genes] + np.median(totals[genes])
    trials = _Trials(residuals[:, genes], totals, tested, nuisance, units)

    observed, pilot = trials.scores(tested[None]), shuffle_batches(min(n_trials, N_PILOT), seed)[0]
    # Among genes that are either on or off, some match any split, and beat every rotation.
    trust_top = not rotate or observed[0, 1] > _MIN_LEAD * np.median(
        _draw((trials, False), pilot)[:, 1]
    )
    if (
        stop_early
        and (p_value := _p_value([observed, _draw((trials, rotate), pilot)], trust_top)) > HOPELESS
    ):
        return LabelTest(p_value, method)
    options: Any = {"n_jobs": n_jobs, "description": "Shuffles", "distribute": not rotate}
    nulls = run_tasks(_draw, (trials, rotate), shuffle_batches(n_trials, seed), **options)
    return LabelTest(_p_value([observed, *nulls], trust_top), method)


@dataclass(frozen=True)
class _Trials:
    """The values and the annotation's directions, both freed of the strata and the nuisance."""

    residuals: np.ndarray
    totals: np.ndarray
    tested: np.ndarray
    nuisance: np.ndarray
    units: Replicates

    def scores(self, directions: np.ndarray) -> np.ndarray:
        """Sum the moderated F ratios of each trial: over all genes, and over the top ones.

        One poor replicate among six can outweigh the label in the plain share, but hardly in this.
        A knock-out may change so few genes that only the second sum shows it.
        """
        n_trials, n_units, width = directions.shape
        products = directions.swapaxes(1, 2).reshape(-1, n_units) @ self.residuals
        explained = np.square(products).reshape(n_trials, width, -1).sum(axis=1)
        ratios, n_top = explained / (self.totals - explained), min(_N_TOP_GENES, len(self.totals))
        top = np.partition(ratios, -n_top, axis=1)[:, -n_top:]
        return np.c_[ratios.sum(axis=1), top.sum(axis=1)]


def _draw(shared: tuple[_Trials, bool], batch: Batch) -> np.ndarray:
    (trials, rotate), (seed, count) = shared, batch
    rng, (n_units, width) = np.random.default_rng(seed), trials.tested.shape
    checkpoint()
    if rotate:
        drawn = _centred(rng.standard_normal((n_units, count * width)), trials.units.strata)
        drawn = drawn.reshape(n_units, count, width).swapaxes(0, 1)
    else:
        drawn = trials.tested[[trials.units.shuffled_units(rng) for _ in range(count)], :]
    if rotate or trials.nuisance.size:
        drawn = np.linalg.qr(drawn - trials.nuisance @ (trials.nuisance.T @ drawn)).Q
    return trials.scores(drawn)


def _p_value(scores: list[np.ndarray], trust_top: bool) -> float:
    """Judge the label, which is first, and each trial by their better statistic."""
    stacked = np.vstack(scores)
    # As ratios, so that rounding is judged alike in any unit of measurement.
    ranks = rankdata(np.round(stacked / (stacked.max(axis=0) + 1e-300), 9), "min", axis=0)
    of_all, of_either = (permutation_p_value(r[0], r[1:]) for r in (ranks[:, 0], ranks.max(axis=1)))
    return float(of_either if trust_top else max(of_all, of_either))


def _units_to_test(codes: np.ndarray, strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the units of the strata that hold several classes, or a random part of them."""
    varied = np.bincount(crosstab(strata, codes).rows) > 1
    units = np.flatnonzero(varied[strata])
    if len(units) <= _MAX_UNITS:
        return units
    # Pairs and other small strata are drawn whole.
    turn = rng.random(len(strata))
    turn = np.where(np.bincount(strata)[strata] ** 2 <= _MAX_UNITS, turn[strata], turn)
    return np.sort(units[np.argsort(turn[units], kind="stable")[:_MAX_UNITS]])


def _has_few_splits(values: np.ndarray, units: Replicates) -> bool:
    # Classes of one size can trade names without changing the split.
    codes = class_codes(values)
    alike = np.bincount(np.bincount(codes))[1:]
    renamings = np.log(2) if values.dtype.kind == "f" else gammaln(alike + 1).sum()
    return bool(units.log_arrangements(codes) - renamings < np.log(_MIN_SPLITS))


def _centred(x: np.ndarray, strata: np.ndarray) -> np.ndarray:
    return x - class_means(x, strata)[strata]
