"""What ``pl`` uses of this package beyond its public names. Not for users."""

from exprmap.get._help import with_help
from exprmap.get._maps import asked_for, caveat_on, palette
from exprmap.get._overview import (
    Heatmap,
    distance_heatmap,
    gene_heatmap,
    pca_tables,
)
from exprmap.get._profiles import enriched_sets
from exprmap.get._stored import stored_outliers
from exprmap.get._trees import consensus_rows

__all__ = [
    "Heatmap",
    "asked_for",
    "caveat_on",
    "consensus_rows",
    "distance_heatmap",
    "enriched_sets",
    "gene_heatmap",
    "palette",
    "pca_tables",
    "stored_outliers",
    "with_help",
]
