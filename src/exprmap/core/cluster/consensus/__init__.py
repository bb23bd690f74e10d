"""Clusters on which several methods agree, over several views of the data, with no k to give."""

from exprmap.core.cluster.consensus._ensemble import (
    N_FOLDS,
    STABLE,
    Consensus,
    find_consensus,
    finest_real_level,
)

__all__ = ["N_FOLDS", "STABLE", "Consensus", "find_consensus", "finest_real_level"]
