import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex

import exprmap as em
from tests.som_data import waves


def collections(ax, kind):
    return [collection for collection in ax.collections if isinstance(collection, kind)]


@pytest.fixture
def adata():
    return em.tl.som(waves(missing=0.05), (2, 3), topology="hexagonal", copy=True)


def test_counts_and_u_matrix_shade_their_cells(adata):
    cells, ax = em.get.som_cells(adata), plt.subplots()[1]
    assert em.pl.som_counts(adata, ax=ax) is ax
    assert [text.get_text() for text in ax.texts] == cells["size"].astype(str).tolist()
    shades = em.pl.som_umatrix(adata).collections[0]
    np.testing.assert_array_equal(shades.get_array(), cells["u_distance"])
    assert len(shades.get_paths()[0].vertices) == 7


@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_borders_lie_between_metaclusters(topology):
    adata = em.tl.som(waves(), (4, 4), topology=topology, copy=True)
    em.tl.som_metaclusters(adata, 3)
    cells = em.get.som_cells(adata)
    centres, groups = cells[["x", "y"]].to_numpy(), cells["metacluster"].to_numpy()
    beside = np.isclose(np.linalg.norm(centres[:, None] - centres, axis=2), 1)
    (borders,) = collections(em.pl.som_umatrix(adata), LineCollection)
    assert len(borders.get_segments()) == (beside & (groups[:, None] != groups)).sum() / 2


def test_pies_use_the_stored_colours(adata):
    adata.uns["wave_colors"] = ["#110000", "#002200", "#000033"]
    pies = em.pl.som_annotation(adata, "wave").collections[1]
    assert {to_hex(color) for color in pies.get_facecolor()} == set(adata.uns["wave_colors"])


def test_profiles_draw_each_nodes_mean(adata):
    table, ax = em.get.som_profiles(adata).dropna(subset="mean"), em.pl.som_profiles(adata)
    (lines,) = collections(ax, LineCollection)
    for line, (_, node) in zip(
        lines.get_segments(), table.groupby("node", observed=True), strict=True
    ):
        assert np.corrcoef(line[:, 1], node["mean"])[0, 1] == pytest.approx(1)
    assert f"n = {table['size'].iloc[0]}" in [text.get_text() for text in ax.texts]


def test_profiles_sort_the_samples_by_group(adata):
    adata.obs["turn"] = ["b", "a", None] * 4
    ax = em.pl.som_profiles(adata, groupby="turn")
    assert [label.get_text() for label in ax.get_xticklabels()[:5]] == [
        "s1",
        "s4",
        "s7",
        "s10",
        "s0",
    ]
    assert [text.get_text() for text in ax.get_legend().texts] == ["a", "b", "(none)"]


def test_profiles_of_samples_sort_many_genes_by_level():
    ax = em.pl.som_profiles(em.tl.som(waves(300, 4), (1, 1), axis="obs", copy=True))
    (line,) = ax.lines
    assert (np.diff(line.get_ydata()) >= 0).all()


def test_portraits_share_one_centred_scale(adata):
    figure = em.pl.som_portraits(adata, "half", limit=2)
    assert [ax.get_title("center") for ax in figure.axes[:2]] == ["early (6)", "late (6)"]
    assert {ax.collections[0].get_clim() for ax in figure.axes[:2]} == {(-2, 2)}


def test_training_draws_the_curve(adata):
    curve = em.pl.som_training(adata).lines[0].get_ydata()
    np.testing.assert_array_equal(curve, adata.uns["gene_som"]["training"]["error"])


@pytest.mark.parametrize("grid", [(1, 1), (1, 14), (9, 8)])
def test_every_plot_draws_odd_grids_and_names(grid):
    adata = waves(130, 4)
    adata.obs_names = ["$a_$", "b$^$", "c", "d"]
    adata.obs["$g^$"], adata.var["$_$"] = adata.obs_names, [f"${k}_$" for k in range(130)]
    em.tl.som(adata, grid, n_epochs=1)
    drawn = [
        em.pl.som_counts(adata),
        em.pl.som_umatrix(adata),
        em.pl.som_training(adata),
        em.pl.som_annotation(adata, "$_$"),
        em.pl.som_annotation(adata, "$a_$"),
        em.pl.som_profiles(adata, groupby="$g^$"),
        em.pl.som_portraits(adata).axes[0],
    ]
    for ax in drawn:
        ax.figure.draw_without_rendering()
        assert ax.has_data()
