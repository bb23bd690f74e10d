import numpy as np
import pytest
from anndata import AnnData
from matplotlib.collections import LineCollection

import exprmap as em
from tests.marker_data import course, experiment


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("genes", [None, "variable", "gene_kmeans"])
def test_the_heat_map_draws_its_getters_table(genes):
    adata = experiment(40)
    em.tl.markers(adata, "group")
    em.tl.kmeans(adata, 3, axis="var")
    ax, cells = em.pl.heatmap(adata, genes, n_top=5), em.get.heatmap(adata, genes, n_top=5)
    assert texts(ax.get_yticklabels()) == list(cells.drop_duplicates("row")["symbol"])
    assert texts(ax.get_xticklabels()) == list(cells.drop_duplicates("column")["sample"])
    colors = ax.collections[0].get_array().reshape(-1, 4)
    colors = colors[colors[:, 3] > 0]
    clear = cells["value"].abs() > 0.2
    assert list((colors[:, 0] > colors[:, 2])[clear]) == list(cells["value"][clear] > 0)


def test_markers_of_noise_are_drawn_with_a_caveat():
    adata = AnnData(np.random.default_rng(0).normal(8, 1, (6, 200)))
    adata.obs["arm"] = list("aaabbb")
    em.tl.markers(adata, "arm")
    assert any("50 of these 50 genes miss" in text for text in texts(em.pl.heatmap(adata).texts))
    bars = em.pl.markers(adata).axes[0].patches
    assert {bar.get_facecolor() for bar in bars} == {(1, 1, 1, 1)}


def test_bars_show_each_groups_fold_changes():
    adata = experiment(40)
    em.tl.markers(adata, "group")
    ax = em.pl.markers(adata, groups=["b"], n_top=3).axes[0]
    best = em.get.markers(adata, groups="b", n_top=3)
    assert texts(ax.get_yticklabels()) == list(best["symbol"])
    assert [bar.get_width() for bar in ax.patches] == list(best["log2_fold_change"])


def test_a_map_takes_and_shows_symbols():
    adata = experiment(40)
    em.tl.pca_map(adata)
    em.tl.pca_map(adata, axis="var")
    np.testing.assert_array_equal(em.get.map(adata, "pca_map", "sym3")["value"], adata.X[:, 3])
    assert em.pl.map(adata, "pca_map", "g3").figure.axes[1].get_ylabel() == "Sym3 expression"
    ax = em.pl.map(adata, "gene_pca_map", names=["g1", "SYM2"])
    assert [text for text in texts(ax.texts) if text] == ["Sym1", "Sym2"]


def test_a_crowd_of_names_is_thinned_until_none_overlap(notices):
    adata = AnnData(
        np.zeros((600, 1)), obsm={"X_m": np.random.default_rng(0).normal(size=(600, 2))}
    )
    ax = em.pl.map(adata, "m", names=True)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert 100 < len(boxes) < 600
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert f"{len(boxes)} of 600 names" in notices[-1]


def test_time_courses_have_a_line_for_each_strain_at_real_times():
    adata = course([0, 15, 120])
    em.tl.enrichment(adata, "module", gene_sets={"UP_LATE": list("0123456789")})
    figure = em.pl.profiles(adata, "module", time="when")
    assert [list(line.get_xdata()) for line in figure.axes[0].lines[1:]] == [[0, 15, 120]] * 2
    assert figure.axes[0].get_title("left") == "rising (10 genes)\nUP LATE"
    assert texts(figure.legends[0].get_texts()) == ["mut", "wt"]

    em.tl.som(adata, grid=(1, 2), axis="var")
    ax = em.pl.som_profiles(adata, time="when")
    assert texts(ax.get_legend().get_texts()) == ["mut", "wt"]
    x = ax.findobj(LineCollection)[0].get_segments()[0][:, 0]
    assert (x[1] - x[0]) / (x[2] - x[0]) == pytest.approx(15 / 120)
    nodes = em.get.som_profiles(adata, time="when")
    clusters = em.get.profiles(adata, "gene_som", time="when")
    np.testing.assert_allclose(nodes[["mean", "sd"]], clusters[["mean", "sd"]])
