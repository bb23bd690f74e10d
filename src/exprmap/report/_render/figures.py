"""Draws each figure once, and keeps it as the bytes of its files."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from exprmap._utils.forking import forked
from exprmap._utils.messages import listed, stopwatch, warn
from exprmap.pl.internal import renderer
from exprmap.report._parts import Figure

_DPI = 200


@dataclass(frozen=True)
class Picture:
    """A figure's size in inches, and its files by suffix."""

    width: float
    height: float
    files: dict[str, bytes]


@contextmanager
def drawing(
    figures: Sequence[Figure], n_processes: int = 0
) -> Iterator[Callable[[], dict[str, Picture]]]:
    """Begin to draw the figures as PNG and PDF. Yield a function that returns them when done."""
    with forked(_draw, figures, n_processes) as results:

        def pictures() -> dict[str, Picture]:
            drawn = results()
            _warn_again(message for _, messages in drawn for message in messages)
            return {part.name: picture for part, (picture, _) in zip(figures, drawn, strict=True)}

        yield pictures


def _warn_again(messages: Iterable[Any]) -> None:
    """Sum up matplotlib's warnings, which come for each character of each figure."""
    lacking = set()
    for message in messages:
        if glyph := re.match(r"Glyph (\d+)", str(message)):
            lacking.add(chr(int(glyph[1])))
        else:
            warnings.warn(message, stacklevel=1)
    if lacking:
        warn(
            f"The figures' font lacks {listed(sorted(lacking))}, so they show boxes for these. "
            "The interactive maps and the tables are not affected."
        )


def _draw(part: Figure) -> tuple[Picture, list[Any]]:
    import matplotlib as mpl
    import matplotlib.pyplot as plt

    with (
        warnings.catch_warnings(record=True) as caught,
        renderer().style(),
        # At the files' resolution, the text that the layout has measured is not measured again.
        mpl.rc_context({"figure.dpi": _DPI}),
        plt.ioff(),
        stopwatch(part.name),
    ):
        warnings.filterwarnings("always", "Glyph")
        figure = part.draw().figure
        renderer().freeze_layout(figure)
        files = {"png": _file(figure, "png"), "pdf": _pdf(figure)}
        plt.close(figure)
    picture = Picture(figure.get_figwidth(), figure.get_figheight(), files)
    return picture, [warning.message for warning in caught]


def _file(figure: Any, suffix: str) -> bytes:
    figure.savefig(content := BytesIO(), format=suffix, dpi=_DPI)
    return content.getvalue()


def _pdf(figure: Any) -> bytes:
    """Use the Helvetica of every PDF reader, as R does: embedding a font takes most of the time."""
    import matplotlib as mpl

    fonts = logging.getLogger("matplotlib.font_manager")
    level = fonts.level
    # It would remark for each text that Helvetica calls its usual weight "medium".
    fonts.setLevel(logging.ERROR)
    try:
        with mpl.rc_context({"pdf.use14corefonts": True, "axes.unicode_minus": False}):
            # Ticks get a hyphen for their minus sign as they are drawn, but names keep theirs.
            if _foreign_signs(figure) <= {"\N{MINUS SIGN}"}:
                file = _file(figure, "pdf")
                if not _foreign_signs(figure):
                    return file
    finally:
        fonts.setLevel(level)
    return _file(figure, "pdf")


def _foreign_signs(figure: Any) -> set[str]:
    """Return the characters in a figure that Helvetica lacks."""
    from matplotlib.text import Text

    text = "".join(each.get_text() for each in figure.findobj(Text) if each.get_visible())
    return set(text) - set(text.encode("cp1252", "ignore").decode("cp1252"))
