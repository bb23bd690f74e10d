"""Self-organizing maps under all 13 distances, with missing values."""

from exprmap.core.som.matching import Placement, place
from exprmap.core.som.settings import Grid, Settings
from exprmap.core.som.training import Som, fit

__all__ = ["Grid", "Placement", "Settings", "Som", "fit", "place"]
