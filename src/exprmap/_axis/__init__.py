"""The only code that chooses ``obs`` or ``var``, applies masks and writes results."""

from exprmap._axis.circularity import circular_choice
from exprmap._axis.columns import as_labels, column_kind
from exprmap._axis.items import Axis, Items, Mask
from exprmap._axis.results import Results, make_writable
from exprmap._axis.selecting import select
from exprmap._axis.tool import Rng, documented, seed_from, tool
from exprmap._provenance import stored, stored_params

__all__ = [
    "Axis",
    "Items",
    "Mask",
    "Results",
    "Rng",
    "as_labels",
    "circular_choice",
    "column_kind",
    "documented",
    "make_writable",
    "seed_from",
    "select",
    "stored",
    "stored_params",
    "tool",
]
