from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.path import Path

import exprmap as em
from exprmap.pl._chart import ACCENT
from tests.landscapes import QUICK, noise, tissues

ODD = r"$\bad_$"


def analysed(sizes=(15,) * 4):
    adata = tissues(sizes)
    adata.obs["tissue"] = adata.obs["tissue"].replace("t1", ODD)
    adata.obs.loc["s0", "tissue"] = "t2"
    em.tl.dbscan(adata, "drawn")
    em.tl.enrichment(adata, "dbscan", "tissue")
    em.tl.outliers(adata, "tissue", "dbscan")
    return adata


def texts(ax):
    ax.figure.draw_without_rendering()
    return [text for text in ax.texts if text.get_text()]


def test_the_outermost_contour_holds_every_member_and_no_other_item():
    adata = analysed()
    outlines = em.get.density(adata).query("level == 1")
    for group, lines in outlines.groupby("group", observed=True):
        paths = [Path(line[["x", "y"]].to_numpy()) for _, line in lines.groupby("piece")]
        inside = np.any([path.contains_points(adata.obsm["X_drawn"]) for path in paths], axis=0)
        np.testing.assert_array_equal(inside, adata.obs["dbscan"] == group)
    assert outlines["group"].nunique() == 4


def test_landscape_names_26_labels_apart_and_rings_the_outlier():
    adata = analysed((10,) * 26)
    ax = em.pl.landscape(adata, names=True)
    names = texts(ax)
    assert len(names) == 27
    assert names[-1].get_text() == "s0"
    boxes = [name.get_window_extent() for name in names]
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), adata.obsm["X_drawn"][:1])
    assert ax.get_title("left") == "260 samples: 26 clusters, not tested against noise"


def test_landscape_of_a_subset_with_stored_colours_on_given_axes():
    adata = analysed()
    adata.uns["tissue_colors"] = ["#ff0000"] * 4
    em.tl.dbscan(adata, "drawn", mask_obs=np.arange(60) >= 30, key_added="inner")
    ax = plt.subplots()[1]
    assert em.pl.landscape(adata, "tissue", "inner", ax=ax) is ax
    dots = ax.collections[1]
    assert len(dots.get_offsets()) == 30
    assert {to_hex(color) for color in dots.get_facecolors()} == {"#ff0000"}


def test_landscape_coloured_by_a_gene_has_a_scale_and_no_names():
    ax = em.pl.landscape(analysed(), "g3")
    assert (len(texts(ax)), len(ax.figure.axes)) == (0, 2)


def test_plots_of_a_map_without_clusters():
    adata = tissues()
    adata.obsm["X_even"] = np.column_stack(np.divmod(np.arange(60.0), 10))
    em.tl.dbscan(adata, "even")
    for ax in (em.pl.landscape(adata), em.pl.dbscan_search(adata)):
        ax.figure.draw_without_rendering()
        assert ax.get_title("left").endswith("no clusters")


def test_search_marks_the_chosen_radius():
    adata = analysed()
    marked = em.pl.dbscan_search(adata).collections[-1].get_offsets()
    assert marked.tolist() == [[adata.uns["dbscan"][name] for name in ("eps", "silhouette")]]


def test_heat_map_has_counts_stars_and_a_red_stray():
    cells = texts(em.pl.enrichment(analysed()))[:-1]
    assert sorted(cell.get_text() for cell in cells) == ["1", "14*", "15*", "15*", "15*"]
    assert [cell.get_text() for cell in cells if to_hex(cell.get_color()) == ACCENT] == ["1"]


def test_plots_on_label_chosen_genes_say_so_and_show_no_stars():
    adata = noise(n_genes=2000)
    em.pp.select_differential(adata, "state", n_top=50)
    em.tl.tsne(adata, mask_var="differential", **QUICK)
    em.tl.dbscan(adata)
    em.tl.enrichment(adata, "dbscan", "state")
    em.tl.hierarchical(adata)
    for draw in (em.pl.landscape, em.pl.enrichment, em.pl.tanglegram, em.pl.dendrogram):
        written = " ".join(text.get_text() for text in texts(draw(adata))).replace("\n", " ")
        assert "chosen by the label" in written
        assert "*" not in written


def test_heat_map_of_many_gene_sets_shows_the_strongest():
    adata = noise(6, 60)
    adata.var["module"] = np.repeat(["a", "b", "c"], 20)
    sets = {f"set{k}": adata.var_names[k % 20 :: 20] for k in range(80)}
    em.tl.enrichment(adata, "module", gene_sets=sets | {ODD: adata.var_names[:15]})
    ax = em.pl.enrichment(adata, n_top=5)
    assert "5 of 81" in texts(ax)[-1].get_text().replace("\n", " ")
    assert any("bad" in tick.get_text() for tick in ax.get_yticklabels())


def test_tanglegram_links_each_sample_to_itself():
    adata = analysed()
    em.tl.hierarchical(adata, basis="drawn")
    ax = em.pl.tanglegram(adata, "tissue")
    ax.figure.draw_without_rendering()
    ends = [link[[0, -1], 1] for link in ax.collections[-1].get_segments()]
    np.testing.assert_allclose(ends, em.get.tanglegram(adata)[["position", "position_map"]])
    leaves = em.get.tanglegram(adata).sort_values("position_map")["name"].tolist()
    ticks = em.pl.dendrogram(adata, space="map").get_xticklabels()
    assert [tick.get_text() for tick in ticks] == leaves


def test_comparison_panels():
    adata = analysed()
    em.tl.compare_clusterings(adata, "tissue", basis="drawn", n_clusters=[3, 4])
    titles = [ax.get_title("left") for ax in em.pl.clusterings(adata).axes]
    assert len(titles) == 8
    assert all("4 clusters, ARI" in title for title in titles)
    legend = em.pl.davies_bouldin(adata).axes[1].get_legend()
    assert legend.get_texts()[0].get_text() == "DBSCAN: 4"


@pytest.mark.parametrize(("by", "n_columns"), [("cutoff", 3), ("cluster", 8)])
def test_robustness_heat_map(by, n_columns):
    adata = analysed()
    em.tl.filter_robustness(adata, "tissue", cutoffs=[1, 5, 99], **QUICK)
    ax = em.pl.robustness(adata, by=by)
    ax.figure.draw_without_rendering()
    is_shaded = ax.collections[0].get_array()[..., 0] < 0.95
    assert (is_shaded.shape, is_shaded.sum()) == ((4, n_columns), 8)
