"""What each result was made from, whether that has changed, and each matrix's transforms."""

from exprmap._provenance.history import Transform, history_of, log_steps
from exprmap._provenance.record import (
    columns_of,
    keys_made_by,
    mask_of,
    record_of,
    result_behind,
    stored_params,
    with_details,
)
from exprmap._provenance.staleness import StaleResultError, require_current, stored, why_stale
from exprmap._provenance.traits import traits_of

__all__ = [
    "StaleResultError",
    "Transform",
    "columns_of",
    "history_of",
    "keys_made_by",
    "log_steps",
    "mask_of",
    "record_of",
    "require_current",
    "result_behind",
    "stored",
    "stored_params",
    "traits_of",
    "why_stale",
    "with_details",
]
