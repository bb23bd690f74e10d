"""Completes the help of getters and plots, so that each describes only its own arguments."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from exprmap._axis import documented

Function = TypeVar("Function", bound=Callable[..., Any])


def with_help(function: Function, returns: str = "") -> Function:
    """List every argument in the docstring. One that it leaves out gets its usual description.

    ``returns`` is the section of that name, for a docstring that has none.
    """
    opening, *rest = re.split(r"\n+(\w[\w ]*)\n-{3,}\n", inspect.getdoc(function) or "")
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    entries = {
        name: entry[0].rstrip()
        for entry in re.finditer(r"(?m)^(\w.*)\n(?: .*\n?)+", sections.pop("Parameters", ""))
        for name in entry[1].split(", ")
    }
    listed = (entries.get(name, f"{{{name}}}") for name in inspect.signature(function).parameters)
    sections = {"Parameters": "\n".join(dict.fromkeys(listed)), "Returns": returns} | sections
    parts = [f"{heading}\n{'-' * len(heading)}\n{text}" for heading, text in sections.items()]
    function.__doc__ = "\n\n".join([opening, *parts])
    return documented(function) if opening else function
