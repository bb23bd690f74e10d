"""Hands a map to openTSNE, which interpolates repulsion on a grid."""

from __future__ import annotations

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from exprmap._utils.parallel import checkpoint
from exprmap.core.tsne._settings import MAX_STEP, MOMENTUM, Phases, Start


def require_opentsne() -> None:
    """Refuse the engine before any work is done, if its package is missing."""
    if find_spec("openTSNE") is None:
        raise ImportError(
            'The engine "opentsne" needs the package openTSNE: run `pip install opentsne`, or '
            'use engine="tree", which needs nothing more.'
        )


def optimise_on_grid(
    affinities: sp.csr_matrix,
    start: Start,
    phases: Phases,
    advance: Callable[[int], object],
) -> tuple[NDArray[np.float64], float]:
    """Return the n x 2 map that grows from ``start``, and openTSNE's estimate of its KL."""
    from openTSNE import TSNEEmbedding
    from openTSNE.affinity import PrecomputedAffinities
    from openTSNE.tsne import kl_divergence_fft

    def gradient(*arguments: Any, **options: Any) -> Any:
        checkpoint()
        # Each phase ends with one more call, for the KL divergence alone.
        advance(0 if options["should_eval_error"] else 1)
        return kl_divergence_fft(*arguments, **options)

    embedding = TSNEEmbedding(
        start.coords.copy(),
        # A copy for each run, since openTSNE exaggerates it in place.
        PrecomputedAffinities(affinities.astype(np.float64), normalize=False),
        negative_gradient_method=gradient,
        n_jobs=1,
    )
    for exaggeration, length in phases:
        embedding.optimize(
            length,
            exaggeration=exaggeration,
            learning_rate=len(embedding) / exaggeration,
            momentum=MOMENTUM,
            max_step_norm=MAX_STEP,
            inplace=True,
        )
    return np.array(embedding), float(embedding.kl_divergence)
