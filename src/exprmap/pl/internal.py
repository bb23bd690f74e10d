"""What the report and the R bridge need of the plots. It is no part of the public interface."""

from types import ModuleType

from exprmap.pl._render.ggplot import for_ggplot

__all__ = ["for_ggplot", "renderer"]


def renderer() -> ModuleType:
    """Return the matplotlib renderer, which is slow to import and which R does not need."""
    from exprmap.pl._render import figure

    return figure
