import itertools
import os
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex

import exprmap as em
from exprmap.get.internal import palette
from tests.contract.case import cohort
from tests.helpers import texts


@pytest.fixture(scope="module")
def analysed():
    adata = cohort()
    adata.var["symbol"] = [f"SYM{k // 2}" for k in range(42)]
    for axis in ("obs", "var"):
        em.tl.minigroups(adata, axis=axis)
        em.tl.neighbor_map(adata, axis=axis)
    em.tl.ssp(adata, ["minigroup", "kind"])
    em.tl.pca_map(adata)
    return adata


def drawn(ax, kind):
    return [found for found in ax.collections if type(found) is kind]


def test_an_ssp_map_shows_its_points_and_hulls(analysed):
    ax = plt.subplots()[1]
    assert em.pl.map(analysed, "ssp", ax=ax) is ax
    np.testing.assert_array_equal(
        drawn(ax, PathCollection)[0].get_offsets(), analysed.obsm["X_ssp"]
    )
    assert len(drawn(ax, PolyCollection)[0].get_paths()) == analysed.obs["minigroup"].nunique()


def test_stored_colours_hold_and_names_stay_text(analysed):
    adata = analysed.copy()
    adata.uns["kind_colors"] = ["red", "#00ff00", "blue"]
    ax = em.pl.map(adata, "ssp", "kind")
    fills = [to_hex(color) for color in drawn(ax, PathCollection)[0].get_facecolors()]
    assert fills == ["#ff0000", "#00ff00", "#0000ff"] * 12
    assert r"\$d_\$" in texts(ax.figure)


def test_a_gene_colours_by_its_values(analysed):
    ax = em.pl.map(analysed, "ssp", "g3")
    np.testing.assert_array_equal(drawn(ax, PathCollection)[0].get_array(), analysed.X[:, 3])


def test_names_on_the_map_do_not_overlap(analysed):
    ax = em.pl.map(analysed, "ssp", "kind", names=[f"s{k}" for k in range(15)])
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_text()]
    assert len(boxes) == 15
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_120_groups_get_120_colours():
    assert len(set(palette(120))) == 120


def test_label_chosen_genes_are_declared():
    adata = cohort()
    em.pp.select_differential(adata, "kind", n_top=6)
    em.tl.tsne(adata, mask_var="differential")
    em.tl.tsne(adata, key_added="fair")
    assert any("chosen by the label 'kind'" in text for text in texts(em.pl.map(adata).figure))
    adata = adata[:, adata.var["differential"]]
    assert not any("chosen by" in text for text in texts(em.pl.map(adata, "fair").figure))


def test_panels_share_one_legend_a_row(analysed):
    figure = em.pl.maps(analysed, ["pca_map", "ssp"], ["kind", "minigroup"])
    assert [ax.get_legend() is not None for ax in figure.axes] == [False, True, False, True]


def test_trees_join_each_sample_to_its_nearest(analysed):
    segments = drawn(em.pl.neighbor_trees(analysed), LineCollection)[0].get_segments()
    nearest = (np.corrcoef(analysed.X) - np.eye(36)).argmax(axis=1)
    coords = analysed.obsm["X_neighbor_map"]
    np.testing.assert_array_equal(segments, np.stack([coords, coords[nearest]], axis=1))


def test_trees_of_genes_chosen_by_symbol(analysed):
    groups = analysed.var["gene_minigroup"]
    edges = em.get.edges(analysed, names="SYM1")
    assert set(edges["source"]) == set(groups.index[groups.isin(groups[["g2", "g3"]])])
    assert texts(em.pl.neighbor_trees(analysed, names="SYM1").figure).count("SYM1") == 2
    with pytest.raises(ValueError, match="Did you mean 'SYM1'"):
        em.pl.neighbor_trees(analysed, names="SYMM1")


def test_sweep_draws_a_curve_for_each_grouping(analysed):
    curves = [line for line in em.pl.sweep(analysed).lines if line.get_linestyle() == "-"]
    table = em.get.sweep(analysed).query("valid")
    assert len(curves) == 2
    assert (
        np.concatenate([line.get_ydata() for line in curves]).tolist() == table["a_value"].tolist()
    )


def test_scanpy_draws_our_maps(analysed):
    import scanpy as sc

    ax = sc.pl.embedding(analysed.copy(), "ssp", color="minigroup", show=False)
    assert len(ax.collections[0].get_offsets()) == 36


def test_groups_are_listed_in_order(analysed):
    table = em.get.groups(analysed)
    assert table["group"].tolist() == analysed.obs["minigroup"][table["name"]].tolist()
    assert table["group"].cat.codes.is_monotonic_increasing


def test_a_backend_that_loads_for_the_first_plot_keeps_its_settings(tmp_path):
    (tmp_path / "notebook_like.py").write_text(
        "import matplotlib\n"
        "from matplotlib.backends.backend_agg import FigureCanvas\n"
        "matplotlib.interactive(True)\n"
    )
    script = (
        "import exprmap as em, matplotlib;"
        "em.pl.map(em.tl.pca_map(em.datasets.tissues(), copy=True), 'pca_map');"
        "print(matplotlib.is_interactive())"
    )
    environment = os.environ | {"MPLBACKEND": "module://notebook_like"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.split() == [b"True"]


def test_shapes_follow_their_column(analysed):
    ax = em.pl.map(analysed, "pca_map", shape="kind")
    for dots, kind in zip(drawn(ax, PathCollection), np.array([1, 0, 2]), strict=True):
        rows = analysed.obs["kind"].cat.codes == kind
        np.testing.assert_array_equal(dots.get_offsets(), analysed.obsm["X_pca_map"][rows])


def test_maps_of_other_samples_keep_their_own_colour_bars(analysed):
    adata = em.tl.pca_map(analysed, mask_obs=np.arange(36) % 3 == 1, key_added="part", copy=True)
    assert len(em.pl.maps(adata, ["pca_map", "ssp"], "g3").axes) == 3
    assert len(em.pl.maps(adata, ["pca_map", "part"], "g3").axes) == 4
