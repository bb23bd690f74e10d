import pytest
from matplotlib.figure import Figure

from exprmap.report._render.figures import _file, _pdf

MINUS = "\N{MINUS SIGN}"


def drawn(title, tick):
    """Return axes with negative numbers, and their PDF, which follows the PNG as in a report."""
    ax = Figure(figsize=(2, 2)).subplots()
    ax.set(title=title, ylim=(-1, 1))
    ax.set_xticks([0], [tick])
    _file(ax.figure, format="png")
    return ax, _pdf(ax.figure)


@pytest.mark.parametrize("name", [f"CD4{MINUS}", f"{MINUS}1", "group ≤ 3", "log₂ dose"])
def test_a_name_that_helvetica_cannot_write_keeps_its_letters_in_an_embedded_font(name):
    ax, pdf = drawn(name, "plain")
    assert ax.get_title() == name
    assert b"/Helvetica" not in pdf
    assert b"/Helvetica" not in drawn("plain", name)[1]


@pytest.mark.parametrize("title", [f"{MINUS}log₁₀ p", "log₂ fold change", "Adjusted p ≤ 0.05"])
def test_our_own_phrases_and_negative_numbers_need_no_embedded_font(title):
    assert b"/Helvetica" in drawn(title, "Zürich")[1]
