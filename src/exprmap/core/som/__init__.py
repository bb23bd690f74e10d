"""Self-organizing maps under all 13 distances, with missing values."""

from exprmap.core.som.fitting import Som, fit
from exprmap.core.som.grid import Grid
from exprmap.core.som.matching import Placement, place
from exprmap.core.som.settings import Settings

__all__ = ["Grid", "Placement", "Settings", "Som", "fit", "place"]
