"""What the package's other layers use of this one. It is not public."""

from exprmap.datasets._geo import is_accession

__all__ = ["is_accession"]
