"""What a tool declares about itself, and the call that is under way."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, Literal


@dataclass(frozen=True)
class Traits:
    """The arguments of ``@tool``."""

    makes: Literal["groups", "map", "selection"] | None = None
    # A selection that looks at labels.
    by_label: bool = False
    # ``(x, params, n_jobs) -> codes`` makes the groups again, so that they can be resampled.
    regroup: Callable[..., Any] | None = None
    # ``(x, params) -> (codes, source, target)``, for groups that are made of edges.
    relink: Callable[..., Any] | None = None
    # It compares a map with the values, so none of the map's features may have been dropped.
    needs_features: bool = False
    # It describes the values as they were, and so outlasts a transform in place.
    as_read: bool = False
    # It suits counts and unlogged values, which other tools of ``tl`` refuse.
    any_values: bool = False


@dataclass
class Call:
    """A tool that is running, and the code that would run it again."""

    traits: Traits
    text: str
    # ``(items, x)`` refuses values that need normalising. It is None once they have been checked.
    check_scale: Callable[..., None] | None = None


running: ContextVar[Call | None] = ContextVar("running", default=None)


def family_of(tool: str) -> str | None:
    """Name the public package that has a tool."""
    families = ("tl", "pp", "report")
    return next(
        (name for name in families if tool in import_module(f"exprmap.{name}").__all__), None
    )


@cache
def traits_of(tool: str | None) -> Traits:
    """Return the traits of a tool. It is found by its public name, since tools load lazily."""
    family = tool and family_of(tool)
    function = family and getattr(import_module(f"exprmap.{family}"), str(tool))
    return getattr(function, "traits", Traits())
