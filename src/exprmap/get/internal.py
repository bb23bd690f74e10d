"""What ``pl`` and ``report`` use of this package beyond its public names. Not for users."""

from exprmap._lookup.times import sample_times
from exprmap.get._common.gene_heatmap import gene_heatmap
from exprmap.get._common.help import with_help
from exprmap.get._common.overview import caveat_on, distance_heatmap
from exprmap.get._common.palette import palette
from exprmap.get._common.profiles import enriched_sets
from exprmap.get._consensus import StoredConsensus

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
