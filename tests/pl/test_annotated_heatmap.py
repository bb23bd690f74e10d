import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.legend import Legend
from scipy.cluster.hierarchy import leaves_list, linkage

from exprmap.pl._chart import Gradient
from exprmap.pl._heatmaps import Side, annotated_heatmap
from exprmap.pl._render.figure import draw


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legends(ax):
    return {
        legend.get_title().get_text(): [text.get_text() for text in legend.get_texts()]
        for legend in ax.findobj(Legend)
    }


def test_a_tree_orders_cells_names_and_bars_alike():
    values = np.array([[0.0, 1, 0.1, 0.9]])
    tree, names = linkage(values.T), np.array(list("abcd"))
    sheet = pd.DataFrame({"kind": ["low", "high", "low", "high"]})
    colors = {"kind": {"low": "#000000", "high": "#ffffff"}}
    scale = Gradient((0, 1), "x", "gray")
    ax = draw(
        annotated_heatmap(values, Side(["g"]), Side(names, tree, sheet), scale, colors=colors)
    )
    order = leaves_list(tree)
    assert [text.get_text() for text in ax.get_xticklabels()] == list(names[order])
    cells, bar = (mesh.get_array()[0, :, 0] for mesh in ax.collections[:2])
    np.testing.assert_allclose(cells, values[0, order], atol=0.01)
    np.testing.assert_array_equal(bar, values[0, order].round())
    assert legends(ax) == {"kind": ["high", "low"]}


def test_named_groups_need_no_legend_and_everything_is_inside_the_figure():
    sheet = pd.DataFrame({"tissue": np.repeat(["liver", "$a_$"], 300), "age": np.arange(600.0)})
    columns = Side(range(600), annotations=sheet, split_by="tissue")
    ax = draw(
        annotated_heatmap(np.eye(20, 600), Side(range(20)), columns, Gradient((0, 1)), note="Mind.")
    )
    assert legends(ax) == {}
    assert [text.get_text() for text in ax.texts] == ["tissue", "age", "liver", r"\$a_\$", "Mind."]
    assert (len(ax.get_xticks()), len(ax.get_yticks())) == (0, 20)
    ax.figure.canvas.draw()
    assert all(ax.figure.bbox.contains(*corner) for corner in ax.get_tightbbox().corners())


@pytest.mark.parametrize(("inches", "n_named"), [(3, 0), (8, 60)])
def test_given_axes_get_the_names_that_they_have_room_for(inches, n_named):
    ax = plt.subplots(figsize=(4, inches))[1]
    draw(annotated_heatmap(np.eye(60), Side(range(60)), Side(), Gradient((0, 1)), ax=ax), ax)
    assert len(ax.get_yticks()) == n_named
