"""Finds the factors that a design leaves in its residuals, and how far each goes with the label.

A principal component of the residuals is blind to the label. As a covariate it would take the
factor out of the noise and leave it in the label's effect, which makes false discoveries. So the
part along the label is put back, from how the label's effects follow the factor's loadings
(Gagnon-Bartsch, Jacob and Speed 2013; McKennan and Nicolae 2019).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from exprmap._utils.errors import UnsuitableDataError
from exprmap.core.embedding.pca import principal_components
from exprmap.core.stats.comparison import Comparison
from exprmap.core.stats.linear import basis, class_means

# One for the factor, and two to judge the label by.
_MIN_DF = 3
_MAX_FOUND = 5
# Genes act in programmes, so a true effect resembles a factor by chance about as much as it would
# among this many independent genes.
_N_PROGRAMMES = 20


@dataclass(frozen=True)
class Factors:
    """Samples x factors ``scores`` of variance 1, and factors x genes ``loadings``.

    ``shares`` are parts of all the variance. ``label_overlaps`` are parts of the label's effect.
    """

    scores: np.ndarray
    loadings: np.ndarray
    shares: np.ndarray
    shares_by_chance: np.ndarray
    label_overlaps: np.ndarray


def find_factors(x: np.ndarray, comparison: Comparison, n_factors: int | None) -> Factors:
    """Return the strongest factors of complete values: by default those that exceed noise."""
    strata, units, means = comparison.strata, comparison.replicates.units, comparison.means(x)
    nuisance, tested, left = (
        each - class_means(each, strata)[strata]
        for each in (comparison.nuisance, comparison.tested, means)
    )
    nuisance = basis(nuisance)
    tested, left = basis(tested, beyond=nuisance), left - nuisance @ (nuisance.T @ left)
    df = len(means) - strata.max() - 1 - nuisance.shape[1] - tested.shape[1]
    if df < _MIN_DF:
        raise UnsuitableDataError(
            f"Hidden factors need {_MIN_DF} residual degrees of freedom, as three against three "
            f"replicates have, and the design leaves {df}."
        )
    squares = np.sum(np.square(left), axis=0)
    scale = np.sqrt(squares + np.median(squares[squares > 0]) if squares.any() else squares + 1)
    effects = tested.T @ left / scale
    residuals = left / scale - tested @ effects
    if (total := np.sum(np.square(residuals))) < 1e-12:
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
    within_units = (x - means[units]) / scale @ loadings.T
    of_samples = np.where(units[:, None] >= 0, whole[units] + within_units, np.nan)

    shares = sizes * np.sum(np.square(loadings * scale), axis=1) / means.var(axis=0).sum()
    return Factors(
        scores=(of_samples - np.nanmean(of_samples, axis=0)) / np.nanstd(of_samples, axis=0),
        loadings=loadings,
        shares=shares / len(means),
        shares_by_chance=shares / len(means) * edges / sizes,
        label_overlaps=np.sum(np.square(along), axis=0) / (np.sum(np.square(effects)) or 1),
    )


def best_split(scores: np.ndarray) -> tuple[np.ndarray, float]:
    """Mark the smaller side of the best cut in two, and give the share that the cut explains."""
    ordered, n = np.sort(scores - scores.mean()), len(scores)
    below = np.arange(1, n)
    between = np.square(ordered.cumsum()[:-1]) * n / (below * (n - below))
    low = scores - scores.mean() <= ordered[between.argmax()]
    return (low if 2 * low.sum() < n else ~low), float(between.max() / (ordered @ ordered))
