"""Makes a public plot of a function that describes one."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, overload

from exprmap.get.internal import with_help
from exprmap.pl._chart import Grid, Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

_RETURNS = {
    "Axes": "matplotlib.axes.Axes\n    The axes drawn on.",
    "Figure": "matplotlib.figure.Figure\n    The figure with all panels.",
}


@overload
def plot(describe: Callable[Arguments, Panel]) -> Callable[Arguments, Axes]: ...
@overload
def plot(describe: Callable[Arguments, Grid]) -> Callable[Arguments, Figure]: ...
def plot(describe: Callable[..., Any]) -> Callable[..., Any]:
    """Draw the description with matplotlib, on the argument ``ax`` if there is one.

    R calls ``describe`` itself, as the result's ``__wrapped__``.
    """

    @wraps(describe)
    def draw(*args: Any, **kwargs: Any) -> Any:
        from exprmap.pl._render import figure

        return figure.draw(describe(*args, **kwargs), kwargs.get("ax"))

    signature = inspect.signature(describe)
    drawn = "Figure" if signature.return_annotation in (Grid, "Grid") else "Axes"
    draw.__signature__ = signature.replace(return_annotation=drawn)  # type: ignore[attr-defined]
    draw.__annotations__ = describe.__annotations__ | {"return": drawn}
    return with_help(draw, _RETURNS[drawn])
