"""Results that a release has stored must open in every later one.

Each `<version>.h5ad` here was written by that release, with `writer.py`. Never write one again.
"""

import re
from functools import cache

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pytest

import exprmap as em
from tests.contract.case import cohort
from tests.stored.writer import FOLDER

ARGUMENTS = {
    "colors": ["dbscan"],
    "gene_clusters": ["gene_som"],
    "heatmap": [["g0", "g1", "g2"]],
    "hulls": ["ssp", "minigroup"],
    "maps": [["pca_map", "tsne"]],
    "profiles": ["gene_som"],
    "similar_genes": ["g0"],
    "som_annotation": ["kind"],
    "som_portraits": ["kind"],
}


@cache
def tools_stored_by(release):
    """Name the tools with a result in a release's file, without asking exprmap."""
    with h5py.File(FOLDER / f"{release}.h5ad") as file:
        places = (f"uns/{key}/params/tool" for key in file["uns"])
        return {file[place].asstr()[()] for place in places if place in file}


@pytest.fixture(scope="module", params=sorted(FOLDER.glob("*.h5ad")), ids=lambda path: path.stem)
def stored(request):
    return em.read(request.param)


def shown(function, adata):
    """Call a getter or plot, and skip where the file's release had nothing for it to show."""
    name = function.__name__
    if function is em.pl.outliers and "score" not in adata.uns["outlier"]["table"]:
        pytest.skip("The vote has no scores to draw.")
    arguments = [adata] if function is em.pl.projection else ARGUMENTS.get(name, [])
    try:
        return function(adata, *arguments)
    except ValueError as error:
        missing = re.match(r"There is no result of tl\.(\w+)", str(error))
        if missing and missing[1] not in tools_stored_by(
            adata.uns["report"]["versions"]["exprmap"]
        ):
            pytest.skip(missing[0])
        raise


def test_this_release_has_its_file():
    assert (FOLDER / f"{em.__version__}.h5ad").exists()


@pytest.mark.parametrize("name", sorted(set(em.get.__all__) - {"map_caveat"}))
def test_each_getter_gives_its_table(stored, name):
    table = shown(getattr(em.get, name), stored)
    assert len(table.columns) > 1
    # The cohort has no copies and no wrong labels.
    assert table.empty == (name in ("duplicates", "outliers"))


@pytest.mark.parametrize("name", em.pl.__all__)
def test_each_plot_is_drawn(stored, name):
    drawn = shown(getattr(em.pl, name), stored)
    figure = np.ravel(drawn)[0].figure
    assert any(ax.has_data() or ax.texts for ax in figure.axes)
    plt.close("all")


def test_the_report_is_drawn_again(stored, tmp_path):
    em.report(stored, tmp_path / "report.html")
    assert "The samples form 3 clusters" in (tmp_path / "report.html").read_text()


def test_new_samples_join_the_stored_map(stored):
    new = em.tl.project(cohort(), stored, labels="kind", copy=True)
    assert new.obs["project_kind"].tolist() == new.obs["kind"].tolist()
