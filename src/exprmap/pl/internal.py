"""What the report and the R bridge need of the plots. It is no part of the public interface."""

from typing import Any

from exprmap.pl._render.ggplot import for_ggplot

__all__ = ["for_ggplot", "style"]


def style() -> Any:
    """Return a context in which the plots' style applies."""
    # R needs no pyplot, which is slow to import.
    from exprmap.pl._render import figure

    return figure.style()
