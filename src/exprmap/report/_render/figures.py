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
# In a PDF, a layer of more points is an image: writing each would take longer than all the rest.
_MAX_VECTOR_POINTS, _POINTS_DPI = 2000, 300
_MINUS = "\N{MINUS SIGN}"
# Our own phrases, without the signs that Helvetica lacks. Its dash is as long as a minus.
_SPELLINGS = {
    f"{_MINUS}log₁₀ ": "\N{EN DASH}log10 ",
    "log₂ fold change": "log2 fold change",
    "djusted p ≤ ": "djusted p <= ",
}
_BEHIND_NAMES = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0}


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
    # Before the forks, so that each need not import matplotlib.
    renderer()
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
        # The usual level takes half as long again, to save 4% of the size.
        png = _file(figure, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
        files = {"png": png, "pdf": _pdf(figure)}
        plt.close(figure)
    picture = Picture(figure.get_figwidth(), figure.get_figheight(), files)
    return picture, [warning.message for warning in caught]


def _file(figure: Any, **options: Any) -> bytes:
    figure.savefig(content := BytesIO(), **options)
    return content.getvalue()


def _pdf(figure: Any) -> bytes:
    """Use the Helvetica of every PDF reader, as R does: embedding a font takes most of the time."""
    dpi = _DPI
    for ax in figure.axes:
        for marks in ax.collections:
            if len(marks.get_offsets()) > _MAX_VECTOR_POINTS and not marks.get_rasterized():
                marks.set_rasterized(True)
                dpi = _POINTS_DPI
    for text in _texts(figure):
        _fit_to_helvetica(text)
    # Ticks are written anew in drawing. Only then does a minus that stays prove to be a user's.
    if _lacking_in_helvetica(figure) <= {_MINUS}:
        pdf = _in_helvetica(figure, dpi)
        if not _lacking_in_helvetica(figure):
            return pdf
    return _file(figure, format="pdf", dpi=dpi)


def _lacking_in_helvetica(figure: Any) -> set[str]:
    letters = {letter for text in _texts(figure) for letter in text.get_text()}
    return {letter for letter in letters if not letter.encode("cp1252", "ignore")}


def _in_helvetica(figure: Any, dpi: int) -> bytes:
    import matplotlib as mpl

    fonts = logging.getLogger("matplotlib.font_manager")
    level = fonts.level
    # It would remark for each text that Helvetica calls its usual weight "medium".
    fonts.setLevel(logging.ERROR)
    try:
        with mpl.rc_context({"pdf.use14corefonts": True, "axes.unicode_minus": False}):
            return _file(figure, format="pdf", dpi=dpi)
    finally:
        fonts.setLevel(level)


def _fit_to_helvetica(text: Any) -> None:
    for phrase, spelling in _SPELLINGS.items():
        text.set_text(text.get_text().replace(phrase, spelling))
    if text.get_path_effects():
        # With its halo, a name would be drawn as outlines of another font than was measured.
        text.set(path_effects=[], bbox=_BEHIND_NAMES)


def _texts(artist: Any) -> Iterator[Any]:
    """Find the visible texts. ``findobj`` would make the ticks of hidden axes."""
    if hasattr(artist, "get_text"):
        yield artist
    for child in artist.get_children():
        if child.get_visible():
            yield from _texts(child)
