"""What ``pl`` and ``report`` use of this package beyond its public names. Not for users."""

from exprmap._lookup.times import sample_times
from exprmap.get._help import with_help
from exprmap.get._maps import StoredConsensus, palette
from exprmap.get._overview import caveat_on, distance_heatmap, gene_heatmap
from exprmap.get._profiles import enriched_sets

__all__ = [
    "StoredConsensus",
    "caveat_on",
    "distance_heatmap",
    "enriched_sets",
    "gene_heatmap",
    "palette",
    "sample_times",
    "with_help",
]
