import re

import pytest

import exprmap as em
from exprmap.report import _analysis
from exprmap.report._content import Content
from exprmap.report._parts import Figure
from exprmap.report.options import Options
from tests.contract.case import cohort

pytestmark = pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")


@pytest.mark.parametrize(
    ("workflow", "parts"),
    [
        ("jia2018", "ssp ssp_sweep neighbor_trees minigroups scalings sgi sgi_sweep"),
        ("taskesen2016", "landscape dbscan_search patch_labels off_cluster tanglegram clusterings"),
        ("seltag", "som_profiles som_portraits som_cells"),
    ],
)
def test_a_workflow_leads_the_page_with_its_papers_figures(workflow, parts, tmp_path):
    analysed = em.report.analyze(cohort()[:24], "kind", workflow=workflow, n_restarts=1)
    content = Content.of(_analysis.current(analysed))
    (leading,) = (section for section in content.sections if section.gathers)
    assert list(dict.fromkeys(part.name for part in leading.parts)) == parts.split()
    figures = content.every(Figure)
    assert len({figure.name for figure in figures}) == len(figures)
    assert all(figure.caption for figure in figures)
    em.report(analysed, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert re.search(r'<section id="question-(\w+)"', page)[1] == "paper"


def test_the_papers_settings_give_way_to_the_users():
    options = Options(workflow="taskesen2016", select="all").checked()
    assert (options.select, options.center, options.n_restarts) == ("all", True, 1000)
    assert Options(workflow="jia2018").checked().select == "variable"
    assert Options("kind", workflow="jia2018").checked().select == "differential"


def test_a_small_experiment_leaves_out_the_published_methods():
    analysed = em.report.analyze(cohort()[:12], "kind", n_restarts=1)
    assert not {"minigroup", "dbscan", "gene_som", "sgi"} & set(analysed.uns)
