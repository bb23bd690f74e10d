"""The variance that an annotation explains, whether that is more than chance, and what is left."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from exprmap._utils.arrays import dense
from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.embedding.pca import principal_components
from exprmap.core.stats.crosstab import crosstab
from exprmap.core.stats.linear import Comparison, Model, basis, centred, class_means
from exprmap.core.stats.replicates import (
    HOPELESS,
    Batch,
    Replicates,
    Shuffles,
    class_codes,
    combine,
    permutation_p_value,
)

# With fewer different splits than this, shuffles cannot give a p-value that survives adjustment.
_MIN_SPLITS = 200
# Rotations assume Gaussian samples. Where many take part, a rare class is only an outlier test.
_MAX_ROTATED_DF = 12
# The top genes count in a rotation test if they score this many times what shuffles usually do.
_N_TOP_GENES, _MIN_LEAD = 10, 3
# Limits on the work. An effect that these cannot show is too small to see on any map.
_MAX_UNITS, _MAX_GENES, _MAX_CONTRASTS, _MAX_PRODUCTS = 2000, 2000, 20, 10**7

# One for the factor, and two to judge the label by.
_MIN_DF = 3
_MAX_FOUND = 5
# Genes act in programmes, so a true effect resembles a factor by chance about as much as it would
# among this many independent genes.
_N_PROGRAMMES = 20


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


def squares_within(x: Any, squares: np.ndarray, codes: np.ndarray) -> float:
    """Return the sum of squares about the classes' means, from the rows' own; infinite if none."""
    between = np.bincount(codes[codes >= 0]) @ np.square(class_means(x, codes)).sum(axis=1)
    return float(max(squares[codes >= 0].sum() - between, 0) or np.inf)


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
    nuisance = basis(centred(comparison.nuisance[rows], strata))
    tested = basis(centred(comparison.tested[rows], strata), beyond=nuisance)
    df = len(rows) - strata.max() - 1 - nuisance.shape[1]
    if not 0 < tested.shape[1] < df:
        return LabelTest()
    if tested.shape[1] > _MAX_CONTRASTS:
        tested = basis(tested @ rng.standard_normal((tested.shape[1], _MAX_CONTRASTS)))

    residuals = centred(dense(means[rows]).astype(float, copy=False), strata)
    residuals -= nuisance @ (nuisance.T @ residuals)
    # No trial changes a gene's total, so genes may be chosen and moderated by it.
    totals = squares_of(residuals.T)
    genes = np.argsort(-totals, kind="stable")[: min(_MAX_GENES, _MAX_PRODUCTS // tested.size)]
    genes = genes[totals[genes] > 1e-9 * totals.max()]
    units = Replicates(np.arange(len(rows)), strata)
    rotate = bool(df <= _MAX_ROTATED_DF and _has_few_splits(comparison.values[rows], units))
    method: Any = "rotation" if rotate else "permutation"
    if not len(genes):
        return LabelTest(1.0, method)
    totals = totals[genes] + np.median(totals[genes])
    trials = _Trials(residuals[:, genes], totals, tested, nuisance, units)

    observed, shuffles = trials.scores(tested[None]), Shuffles(units, n_trials, seed, n_jobs)
    trust_top = True
    if rotate:
        # Among genes that are either on or off, some match any split, and beat every rotation.
        usual = np.median(shuffles.pilot.scores(_draw, (trials, False))[:, 1])
        trust_top = observed[0, 1] > _MIN_LEAD * usual
    for stage in (shuffles.pilot, shuffles) if stop_early else (shuffles,):
        p_value = _p_value(np.vstack([observed, stage.scores(_draw, (trials, rotate))]), trust_top)
        if p_value > HOPELESS:
            break
    return LabelTest(p_value, method)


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
    (trials, rotate), (rng, count) = shared, batch
    n_units, width = trials.tested.shape
    if rotate:
        drawn = centred(rng.standard_normal((n_units, count * width)), trials.units.strata)
        drawn = drawn.reshape(n_units, count, width).swapaxes(0, 1)
    else:
        drawn = trials.tested.take([trials.units.shuffled_units(rng) for _ in range(count)], axis=0)
    if rotate or trials.nuisance.size:
        drawn = np.linalg.qr(drawn - trials.nuisance @ (trials.nuisance.T @ drawn)).Q
    return trials.scores(drawn)


def _p_value(scores: np.ndarray, trust_top: bool) -> float:
    """Judge the label, which is first, and each trial by their better statistic."""
    # As ratios, so that rounding is judged alike in any unit of measurement.
    ratios = np.round(scores / (scores.max(axis=0) + 1e-300), 9)
    ranks = pd.DataFrame(ratios).rank(method="min").to_numpy()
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


def find_factors(
    x: np.ndarray, means: np.ndarray, comparison: Comparison, n_factors: int | None
) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Find the strongest factors in complete values, whose units have these ``means``.

    Return samples x factors scores of variance 1, factors x genes loadings, and each factor's share
    of all the variance and of the label's effect. By default the factors exceed noise.

    A principal component of the residuals is blind to the label. As a covariate it would take the
    factor out of the noise and leave it in the label's effect, which makes false discoveries. So
    the part along the label is put back, from how the label's effects follow the factor's loadings
    (Gagnon-Bartsch, Jacob and Speed 2013; McKennan and Nicolae 2019).
    """
    strata, units = comparison.strata, comparison.replicates.units
    nuisance = basis(centred(comparison.nuisance, strata))
    tested = basis(centred(comparison.tested, strata), beyond=nuisance)
    left = centred(means, strata)
    left -= nuisance @ (nuisance.T @ left)
    df = len(means) - strata.max() - 1 - nuisance.shape[1] - tested.shape[1]
    if df < _MIN_DF:
        raise UnsuitableDataError(
            f"Hidden factors need {_MIN_DF} residual degrees of freedom, as three against three "
            f"replicates have, and the design leaves {df}."
        )
    squares = squares_of(left.T)
    scale = np.sqrt(squares + np.median(squares[squares > 0]) if squares.any() else squares + 1)
    effects = tested.T @ left / scale
    residuals = left / scale - tested @ effects
    if (total := squares_of(residuals).sum()) < 1e-12:
        raise UnsuitableDataError("The design explains the values wholly, so nothing is hidden.")

    wanted = min(n_factors or min(_MAX_FOUND, df // 3), df - _MIN_DF + 1)
    scores = principal_components(residuals, wanted)
    scores = scores[:, scores.any(axis=0)]
    sizes = np.sum(np.square(scores), axis=0)
    # The largest component of pure noise, by Marchenko and Pastur's law.
    earlier = np.arange(len(sizes))
    edges = (total - sizes.cumsum() + sizes) * ((df - earlier) ** -0.5 + x.shape[1] ** -0.5) ** 2
    if n_factors is None:
        kept = slice(max(1, np.cumprod(sizes > edges).sum()))
        scores, sizes, edges = scores[:, kept], sizes[kept], edges[kept]
    loadings = scores.T @ residuals / sizes[:, None]

    # Noise in the loadings weakens the part along the label, and true effects blur it.
    along, noise = effects @ loadings.T, (total - sizes.sum()) / (df - len(sizes))
    signals = np.maximum(sizes - noise, sizes / 2)
    true_effects = np.sum(np.square(effects), axis=1) - np.square(along) @ (sizes / signals) - noise
    blur = df * np.maximum(true_effects, 0)[:, None] / _N_PROGRAMMES
    gains = sizes / (signals + blur)
    whole = scores + tested @ (along * gains)
    weights = (loadings / scale).T
    within_units = x @ weights - (means @ weights)[units]
    of_samples = np.where(units[:, None] >= 0, whole[units] + within_units, np.nan)
    of_samples = (of_samples - np.nanmean(of_samples, axis=0)) / np.nanstd(of_samples, axis=0)

    shares = sizes * squares_of(loadings * scale) / means.var(axis=0).sum() / len(means)
    table = {
        "share": shares,
        "share_by_chance": shares * edges / sizes,
        "label_overlap": squares_of(along.T) / (np.sum(np.square(effects)) or 1),
    }
    return of_samples, loadings, pd.DataFrame(table)


def best_split(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Mark the smaller side of the best cut in two, and give the share that the cut explains."""
    ordered, n = np.sort(scores - scores.mean()), len(scores)
    below = np.arange(1, n)
    between = np.square(ordered.cumsum()[:-1]) * n / (below * (n - below))
    low = scores - scores.mean() <= ordered[between.argmax()]
    return (low if 2 * low.sum() < n else ~low), float(between.max() / (ordered @ ordered))
