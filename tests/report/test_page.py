"""The report in headless Chromium."""

import base64
import io
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from defusedxml import ElementTree
from playwright.sync_api import expect, sync_playwright

import exprmap as em
from exprmap.report._render import explorer
from exprmap.report._render.figures import Picture

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP_SAMPLES = ["=1+1", "<b>bold</b>", "CD4/CD8", "$x_$"]


@pytest.fixture(scope="module")
def browser():
    program = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def tabs(browser):
    """A desktop's tab and a phone's, shared by the tests since a new one is slow to start."""
    desktop = {"viewport": {"width": 1100, "height": 900}}
    phone = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
    access = {"permissions": ["clipboard-read", "clipboard-write"]}
    return [browser.new_page(**kind, **access) for kind in (desktop, phone)]


@pytest.fixture
def visit(tabs):
    """Opens a file, and afterwards checks that it logged no error and fetched nothing."""
    errors, requests, stops = [], [], []
    listeners = {
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "pageerror": lambda error: errors.append(str(error)),
        "request": lambda request: requests.append(request.url),
    }

    def open_file(path, phone=False):
        page = tabs[phone]
        for event, listener in listeners.items():
            page.on(event, listener)
            stops.append((page, event, listener))
        page.emulate_media(media="screen")
        page.goto("about:blank")
        # On a busy machine, a new browser can take over half a minute for its first page.
        page.goto(path.as_uri(), timeout=180_000)
        return page

    yield open_file
    for page, event, listener in stops:
        page.remove_listener(event, listener)
    assert not errors
    assert len({url for url in requests if not url.startswith(("data:", "blob:"))}) == 1


@pytest.fixture
def page(visit, saved):
    return visit(saved / "report.html")


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """A folder of pages, and their analysis of counts with a batch, sets and a sample left out.

    `some.html` has room for only some of the values. `Silent` has no reads, and `Rare` has one.
    """
    rng = np.random.default_rng(0)
    is_male, batch = np.arange(13) % 2, np.arange(13) // 7
    means = np.exp(rng.normal(5, 0.5, 200) + np.outer(batch, rng.normal(0, 0.3, 200)))
    means[:, :10] *= 8.0 ** is_male[:, None]
    means[:, 10:20] /= 8.0 ** is_male[:, None]
    counts = rng.negative_binomial(50, 50 / (50 + means)).astype(float)
    counts[:, -3:] = 0
    counts[4, -3:-1] = 1
    obs = {"sex": np.array(["female", "male"])[is_male], "day": np.array(["a", "b"])[batch]}
    names = ["m 0", "m1's", "m2,x", *(f"m{k}" for k in range(3, 13))]
    adata = AnnData(counts, obs=pd.DataFrame(obs, names))
    adata.var_names = [*(f"Cd{k}" for k in range(197)), "Rare2", "Rare", "Silent"]
    adata.var["Start"] = "11869;12613;13221"
    folder = tmp_path_factory.mktemp("experiment")
    (folder / "sets.gmt").write_text("\t".join(["MALE", "", *adata.var_names[:10]]) + "\n")
    options = {"batch": "day", "exclude": ["m12"], "gene_sets": folder / "sets.gmt"}
    adata = em.report.analyze(adata, "sex", n_restarts=1, **options)
    blank = Picture(1, 1, {"png": b"", "pdf": b""})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("exprmap.report._render.figures._draw", lambda part: (blank, []))
        em.report(adata, folder / "all.html")
        patch.setattr(explorer, "_MAX_WITH_VALUES", 8)
        patch.setattr(explorer, "_MAX_VALUES", 8 * 150)
        em.report(adata, folder / "some.html")
    return folder, adata


def crowded(html, x, y, groups):
    """Put other samples in a page, since the analysis of thousands takes long."""
    text = re.search('<script id="data"[^>]*>(.*?)</script>', html)[1]
    data, rows = json.loads(text), list(range(len(x)))
    levels = [f"type {k}" for k in range(max(groups) + 1)]
    column = {"name": "type", "title": "type", "values": groups.tolist(), "levels": levels}
    column["colors"] = [f"#{40 + 30 * k:02x}6699" for k in range(len(levels))]
    data["obs"] |= {"names": [f"c{k}" for k in rows], "columns": [column], "color": "type"}
    places = base64.b64encode(np.array([x, y], "<f4").tobytes()).decode()
    data["maps"] = [data["maps"][0] | {"rows": rows, "dimensions": places, "axes": ["x", "y"]}]
    return html.replace(text, json.dumps(data))


def control(page, name):
    return page.locator(f"#explorer [name={name}]")


def fills(page):
    return page.locator(".points path").evaluate_all("all => all.map(p => p.getAttribute('fill'))")


def names(page):
    return page.locator(".drawing .name").all_text_contents()


def saved_by(page, button):
    with page.expect_download() as download:
        button.click()
    return Path(download.value.path()).read_bytes()


def svg_texts(file):
    return [text.text for text in ElementTree.fromstring(file).findall(".//{*}text")]


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def copied_by(page, button):
    control = button.element_handle()
    control.click()
    page.wait_for_function("control => control.textContent == 'Copied'", arg=control)
    return page.evaluate("navigator.clipboard.readText()")


def places(page, rows):
    """Where the samples at these positions are in the window."""
    page.locator(".drawing").scroll_into_view_if_needed()
    box = page.locator(".drawing").bounding_box()
    script = "rows => rows.map(row => [explorer.drawn.xs[row], explorer.drawn.ys[row]])"
    return np.add(page.evaluate(script, list(map(int, rows))), [box["x"], box["y"]])


def drag(page, corners):
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner)
    page.mouse.up()


def lasso(page, points):
    (left, top), (right, bottom) = points.min(axis=0) - 4, points.max(axis=0) + 4
    drag(page, [(left, top), (right, top), (right, bottom), (left, bottom)])


def touch(page, moves):
    """Move fingers through their places, of which each move has one for each finger."""
    session = page.context.new_cdp_session(page)
    for step, fingers in enumerate([*moves, []]):
        kind = "touchEnd" if not fingers else "touchMove" if step else "touchStart"
        points = [{"x": x, "y": y} for x, y in fingers]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def paste(page, text):
    page.locator(".help textarea").fill(text)
    page.get_by_text("Select these").click()


def test_the_first_screen_has_every_finding_and_problems_first(page, analysed):
    table = em.report.findings(analysed)
    assert page.locator("[data-finding]").count() == len(table)
    expect(page.locator("[data-finding]").first).to_have_class(table["status"][0])
    expect(page.locator("[data-finding=mislabelled]")).to_contain_text("Next:")
    assert page.locator("[data-finding]:not(:has(a:text('Evidence')))").count() == 0
    targets = page.locator("a[href^='#']").evaluate_all("all => all.map(a => a.hash)")
    assert all(page.locator(target).count() == 1 for target in set(targets))
    assert page.locator("img").evaluate_all("all => all.every(image => image.naturalWidth > 0)")
    headings = page.locator("th, option").all_text_contents()
    assert not [heading for heading in headings if "_" in heading]


def test_a_suspects_name_leads_to_its_point_which_tells_what_it_looks_like(page):
    control(page, "map").select_option("sgi")
    page.locator("[data-finding=mislabelled] a", has_text="s0").first.click()
    expect(page.locator(".panel.samples")).to_contain_text("liver")
    assert names(page)[0] == "s0"
    assert len(names(page)) > 4
    page.mouse.move(*middle(page.locator(".ring").last))
    expect(page.locator(".tip")).to_have_text(re.compile("s0tissue: lung.*'liver'"))


def test_maps_colours_and_shapes(page, analysed):
    expect(control(page, "map")).to_have_value("pca_map")
    control(page, "color").select_option("Mini-group")
    control(page, "shape").select_option("tissue")
    control(page, "map").select_option("tsne")
    assert em.metrics.agreement(analysed.obs["minigroup"], fills(page)).ari == 1
    corners = page.locator(".points path").evaluate_all(
        "all => all.map(p => p.getAttribute('d').split('L').length)"
    )
    assert em.metrics.agreement(analysed.obs["tissue"], corners).ari == 1
    texts = svg_texts(saved_by(page, control(page, "save")))
    assert {"Mini-group", "tissue", "liver", "lung", "skin", "s0"} <= set(texts)
    control(page, "color").select_option("age")
    assert len(set(fills(page))) > 20


def test_a_gene_colours_the_map_and_shows_what_moves_with_it(page, analysed):
    control(page, "find").fill("sym12")
    expect(control(page, "color")).to_have_value("Gene SYM12")
    values = page.evaluate("valuesOf(data.var.names.indexOf('g12'))")
    truth = np.where(analysed.obs.get("analysed", True), analysed.X[:, 12], np.nan)
    np.testing.assert_allclose(np.array(values, float), truth, atol=0.02)
    expect(page.locator(".panel.gene .strip")).to_have_count(3)
    similar = em.get.similar_genes(analysed, "g12").set_index("symbol")["correlation"]
    first = page.locator(".genes li").first
    shown = float(first.locator("small").text_content())
    assert similar[first.locator("a").text_content()] == pytest.approx(shown, abs=0.01)
    assert shown == pytest.approx(similar.max(), abs=0.01)
    control(page, "by").select_option("age")
    spots = page.locator(".scatter circle").evaluate_all(
        "all => all.map(c => [c.dataset.sample, +c.getAttribute('cx')])"
    )
    samples, x = zip(*spots, strict=True)
    assert np.corrcoef(x, analysed.obs["age"][list(samples)])[0, 1] > 0.9999


def test_only_a_whole_name_chooses_a_gene_and_faint_genes_have_no_partners(visit, experiment):
    page = visit(experiment[0] / "all.html")
    find, panel = control(page, "find"), page.locator(".panel.gene")
    find.press_sequentially("Cd45")
    expect(panel.locator("h3")).to_have_text("Cd45")
    find.press_sequentially("0")
    expect(page.locator(".found")).to_have_text("No sample or gene is called 'Cd450'.")
    expect(panel).to_have_count(0)
    expect(control(page, "color")).to_have_value("sex")
    find.fill("Sil")
    expect(panel).to_have_count(0)
    find.press("Enter")
    expect(panel).to_contain_text(re.compile("Silent.*is in the table, but has no reads"))
    find.fill("Rare")
    expect(panel).to_contain_text("only 1 read")
    expect(panel.locator(".genes li")).to_have_count(0)

    find.fill("Cd3")
    control(page, "color").select_option("none")
    control(page, "by").select_option("day")
    control(page, "within").focus()
    control(page, "within").select_option("sex")
    expect(control(page, "within")).to_be_focused()
    expect(panel.locator(".level")).to_have_text(["a, female", "a, male", "b, female", "b, male"])
    with page.expect_download() as download:
        panel.get_by_text("Save as SVG").click()
    assert download.value.suggested_filename == "Expression-data_Cd3_by-day_and-sex.svg"


def test_a_pasted_list_gives_its_genes_and_the_option_that_excludes_it(visit, experiment):
    page = visit(experiment[0] / "all.html")
    panel = page.locator(".panel.samples")
    paste(page, "m1's\nM3, m5 m7\tm9;'m11'\nnobody")
    expect(page.locator(".found")).to_have_text("Selected 6 samples. Not found (1): nobody")
    higher, lower = (panel.locator(".genes").nth(k).locator("a") for k in range(2))
    assert set(higher.all_text_contents()[:10]) == {f"Cd{k}" for k in range(10)}
    assert set(lower.all_text_contents()[:10]) == {f"Cd{k}" for k in range(10, 20)}
    adata = experiment[1][:12]
    means = adata.to_df(adata.uns["pca_map"]["params"]["layer"]).groupby(np.arange(12) % 2).mean()
    shown = float(panel.locator(".genes small").first.text_content())
    assert shown == pytest.approx(means[higher.first.text_content()].diff()[1], abs=0.06)
    assert panel.locator(".column").all_text_contents() == [
        *adata.obs_names[1::2],
        *adata.obs_names[::2],
    ]

    paste(page, "m 0\nm1's\nm2,x")
    expect(panel.locator("code")).to_have_text('exclude=["m12", "m 0", "m1\'s", "m2,x"]')
    panel.get_by_label("Language").select_option("Command line")
    option = shlex.split(copied_by(page, panel.get_by_text("Copy option")))
    assert option == ["--exclude", "m12,m 0,m1's", "--exclude", "m2,x"]
    control(page, "find").fill("m12")
    expect(page.locator(".found")).to_contain_text("left out of the analysis")
    paste(page, "cd3 cd12")
    expect(page.locator(".gene-list text[data-gene]")).to_have_text(["Cd3", "Cd12"])


def test_lasso_and_clicks_select_and_choices_survive_and_are_undone(page, analysed):
    skin = np.flatnonzero((analysed.obs["tissue"] == "skin") & analysed.obs.get("analysed", True))
    title = page.locator(".panel.samples h3")
    control(page, "lasso").click()
    lasso(page, places(page, skin))
    assert copied_by(page, page.get_by_text("Copy names")).split() == [f"s{k}" for k in skin]
    page.keyboard.down("Shift")
    page.mouse.click(*places(page, [1])[0])
    page.keyboard.up("Shift")
    control(page, "color").select_option("age")
    for basis in ["ssp", "sgi", "tsne"]:
        control(page, "map").select_option(basis)
    expect(control(page, "color")).to_have_value("age")
    expect(title).to_have_text(f"{len(skin) + 1} samples")
    page.locator(".panel.samples").get_by_role("button", name="Clear").press("Enter")
    expect(title).to_have_count(0)
    expect(page.locator(".side")).to_be_focused()
    for _ in range(6):
        page.keyboard.press("Control+z")
    expect(title).to_have_text(f"{len(skin)} samples")
    expect(control(page, "color")).to_have_value("tissue")
    control(page, "redo").click()
    expect(title).to_have_text(f"{len(skin) + 1} samples")
    expect(title).to_be_in_viewport()


def test_any_two_of_ten_components_are_drawn(page, analysed):
    expect(control(page, "up").locator("option")).to_have_count(10)
    control(page, "across").select_option(index=9)
    control(page, "up").select_option(index=2)
    used = np.flatnonzero(analysed.obs.get("analysed", np.ones(45)))
    values = analysed.X[used]
    scores = np.linalg.svd(values - values.mean(axis=0))[0]
    for drawn, k in zip(places(page, used).T, [9, 2], strict=True):
        assert abs(np.corrcoef(drawn, scores[:, k])[0, 1]) > 0.9999
    with page.expect_download() as download:
        control(page, "save").click()
    assert download.value.suggested_filename == "Expression-data_PCA_PC10-PC3_by-tissue.svg"


def test_a_group_shows_its_markers_and_keeps_the_focus(page, analysed):
    entry = page.locator(".legend button", has_text="skin")
    entry.press("Enter")
    expect(entry).to_be_focused()
    expect(entry).to_have_attribute("aria-pressed", "true")
    panel = page.locator(".panel.samples")
    genes = copied_by(page, panel.get_by_text("Copy genes")).split()
    means = analysed.to_df().groupby(analysed.obs["tissue"].astype(str)).mean()
    assert means[genes[0].replace("SYM", "g")].idxmax() == "skin"
    assert {*genes, "tissue: liver", "s2"} <= set(
        svg_texts(saved_by(page, panel.get_by_text("Save as SVG")))
    )
    panel.locator(".genes a").first.click()
    expect(page.locator(".panel.gene h3")).to_be_focused()
    expect(control(page, "color")).to_have_value(f"Gene {genes[0]}")


def test_names_cover_no_point_and_no_ring(page):
    control(page, "map").select_option("tsne")
    control(page, "names").check()
    boxes = "all => all.map(p => p.getBBox()).map(b => [b.x, b.y, b.x + b.width, b.y + b.height])"
    texts, marks = (
        np.array(page.locator(kind).evaluate_all(boxes))
        for kind in (".drawing .name", ".points path, .ring")
    )
    assert len(texts) > 10
    ends = np.minimum(texts[:, None, 2:], marks[:, 2:])
    assert ((ends - np.maximum(texts[:, None, :2], marks[:, :2])).min(axis=2) < 3).all()


def test_a_large_map_shows_its_points_and_names_groups_where_they_prevail(visit, saved, tmp_path):
    # Group 1 is mostly mixed into the larger group 0, and has only one small patch of its own.
    groups = np.repeat(np.arange(7), [2000, 1000, *[800] * 5])
    homes = np.where(groups == 1, 0, groups)
    homes[np.flatnonzero(groups == 1)[:150]] = 1
    x, y = np.random.default_rng(0).normal([homes * 10, homes % 2 * 20], 1)
    html = crowded((saved / "report.html").read_text("utf-8"), x, y, groups)
    (tmp_path / "report.html").write_text(html, "utf-8")
    page = visit(tmp_path / "report.html")
    patch = places(page, np.flatnonzero(homes == 1))
    name = middle(page.locator(".drawing .name", has_text="type 1"))
    np.testing.assert_allclose(name, patch.mean(axis=0), atol=80)
    pixel = """row => {
        const {canvas, xs, ys} = explorer.drawn;
        return [...canvas.getContext("2d").getImageData(2 * xs[row], 2 * ys[row], 1, 1).data];
    }"""
    assert page.evaluate(pixel, 6999) == [220, 0x66, 0x99, 255]
    assert b"data:image/png" in saved_by(page, control(page, "save"))
    control(page, "lasso").click()
    lasso(page, patch)
    expect(page.locator(".panel.samples")).to_contain_text(
        re.compile(r"^150 samples.*type 1 \(150\)")
    )


def test_zoom_keeps_to_the_pointer_or_the_selection_and_a_search_undoes_it(page):
    before = places(page, [1, 2])
    page.mouse.dblclick(*before[0])
    after = places(page, [1, 2])
    np.testing.assert_allclose(after, before[0] + 2 * (before - before[0]), atol=2)
    for _ in range(5):
        page.keyboard.press("+")
    centre = np.array(middle(page.locator(".drawing")))
    np.testing.assert_allclose(places(page, [1])[0], centre, atol=2)
    page.keyboard.press("ArrowLeft")
    drag(page, [centre, np.add(centre, [0, 30])])
    control(page, "map").select_option("tsne")
    assert len(fills(page)) == 45
    control(page, "map").select_option("pca_map")
    np.testing.assert_allclose(
        places(page, [1])[0] - middle(page.locator(".drawing")), [60, 30], atol=2
    )
    assert len(fills(page)) < 45
    control(page, "find").fill("S2")
    assert len(fills(page)) == 45
    assert names(page)[0] == "s2"


def test_after_back_the_controls_name_what_the_map_shows(page):
    control(page, "color").select_option("age")
    page.goto("about:blank")
    page.go_back()
    expect(page.locator(".legend")).to_contain_text(control(page, "color").input_value())


def test_tables_sort_filter_and_download_what_they_show(page, analysed):
    table = page.locator("[data-table=samples]")
    table.get_by_label("Filter tissue").select_option("skin")
    table.get_by_label("Filter age").fill(">50 <=75")
    for _ in range(2):
        table.get_by_role("button", name="age", exact=True).click()
    wanted = analysed.obs.query("tissue == 'skin' and 50 < age <= 75").sort_values(
        "age", ascending=False
    )
    expect(table.locator("tbody td:first-child")).to_have_text(wanted.index.tolist())
    file = pd.read_table(io.BytesIO(saved_by(page, table.get_by_text("Download"))))
    assert file.set_index("Sample")["age"].equals(wanted["age"])


def test_filters_match_whole_values_and_marker_lists_hold_only_markers(visit, experiment):
    page = visit(experiment[0] / "all.html")
    table = page.locator("[data-table=samples]")
    table.get_by_label("Filter sex").select_option("male")
    file = pd.read_table(io.BytesIO(saved_by(page, table.get_by_text("Download"))))
    assert file["sex"].tolist() == ["male"] * 6
    table.get_by_text("Select in the explorer").click()
    expect(page.locator(".panel.samples h3")).to_have_text("6 samples")
    table = page.locator("[data-table=genes]")
    table.get_by_label("Filter Gene", exact=True).fill("cd1, Cd12")
    assert set(table.locator("tbody td:first-child").all_text_contents()) == {"Cd1", "Cd12"}
    reads = experiment[1].to_df()[:12].sum().astype(int)
    table.get_by_label("Filter Reads").fill(f"{reads['Cd12']}, 7")
    expect(table.locator("tbody td:first-child")).to_have_text(["Cd12"])
    table = page.locator("[data-table=markers]")
    table.get_by_label("Filter Group").select_option("male")
    assert set(copied_by(page, table.get_by_text("Copy genes")).split()) == {
        f"Cd{k}" for k in range(10)
    }


def test_figures_save_as_vectors_and_text_is_copied(page):
    assert saved_by(page, page.locator("figure:visible a").first).startswith(b"%PDF")
    for name, start in [("methods-text", "Expression profiles of 45"), ("code", "import exprmap")]:
        page.locator(f"[data-copy={name}]").click()
        expect(page.locator(f"[data-copy={name}]")).to_have_text("Copied")
        assert page.evaluate("navigator.clipboard.readText()").startswith(start)


def test_printing_keeps_legends_and_columns_and_counts_the_rows(page):
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    expect(page.locator(".legend").get_by_text("skin")).to_be_visible()
    expect(page.locator("#section-minigroups .printed")).to_be_visible()
    groups = page.locator("[data-table=markers] .printed tbody td:first-child")
    assert set(groups.all_text_contents()) == {"liver", "lung", "skin"}
    samples = page.locator("[data-table=samples]")
    on_screen, printed = (
        {*samples.locator(f"{where} th").all_text_contents()} for where in (".scroll", ".printed")
    )
    assert printed == on_screen
    expect(samples.locator(".printed table").first.locator("tbody tr")).to_have_count(45)
    expect(page.locator("[data-table=genes] .status")).to_have_text("The first 50 of 60 rows")


def test_a_long_table_prints_the_top_of_each_group_and_names_each_row(page):
    page.evaluate(
        """() => {
            const columns = [
                {title: "Group", values: range(300).map(k => "abc"[Math.floor(k / 100)])},
                {title: "Rank", values: range(300).map(k => k % 100)},
                ...range(3).map(k => ({title: "Text", values: Array(300).fill("x".repeat(50))})),
            ];
            new TableView(document.querySelector("[data-table=markers]"), columns).layOutForPrint();
        }"""
    )
    rows = page.locator("[data-table=markers] .printed table").nth(1).locator("tbody tr")
    assert rows.all_text_contents() == [f"{g}{k}{'x' * 50}" for g in "abc" for k in range(16)]


def test_on_a_phone_a_swipe_scrolls_a_pinch_zooms_and_figures_enlarge(visit, saved):
    page = visit(saved / "report.html", phone=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    x, y = middle(page.locator(".drawing"))
    before, picture = page.evaluate("scrollY"), page.locator(".drawing").inner_html()
    touch(page, [[(x, y - 25 * step)] for step in range(6)])
    page.wait_for_function(f"() => scrollY > {before} + 50")
    assert page.locator(".drawing").inner_html() == picture

    page.reload()
    x, y = middle(page.locator(".drawing"))
    touch(page, [[(x - gap, y), (x + gap, y)] for gap in (30, 45, 60)])
    page.wait_for_function("() => Math.abs(explorer.view.zoom.k - 2) < 0.01")
    expect(page.locator("nav")).to_have_class("continues")
    expect(page.locator("[data-table=samples] .scroll")).to_have_class("scroll continues")
    page.locator("figure:visible img").first.click()
    assert page.locator("dialog img").bounding_box()["width"] > 375


def test_a_page_with_some_of_the_values_says_so(visit, experiment):
    page = visit(experiment[0] / "some.html")
    adata = experiment[1]
    values = np.array(page.evaluate("valuesOf(data.var.names.indexOf('Cd3'))"), float)
    truth = adata.to_df(adata.uns["pca_map"]["params"]["layer"])["Cd3"]
    assert np.isfinite(values[:12]).sum() == np.isfinite(values).sum() == 8
    assert np.nanmax(abs(values - truth)) < 0.02
    table = page.locator("[data-table=genes]")
    table.get_by_text("Show more").click()
    expect(table.locator("tbody tr")).to_have_count(200)
    expect(table).not_to_contain_text("11869")
    table.locator("tbody a").nth(160).click()
    expect(page.locator(".panel.gene")).to_contain_text(
        re.compile("not in this page.*150 of the 200.*draw of 8")
    )


@pytest.mark.filterwarnings("ignore::exprmap.ExprmapWarning")
def test_markup_in_names_stays_text(visit, tmp_path):
    adata = em.read(Path(__file__).parents[1] / "inputs" / "markup.csv")
    label = "<i>kind</i> &amp; {{x}}"
    adata.obs[label] = ["<img src=x>", "<img src=x>", "</script>$a$", "</script>$a$"]
    em.report(adata, tmp_path / "report.html", label=label)
    page = visit(tmp_path / "report.html")

    assert {*page.locator(".legend span").all_text_contents()} >= {"</script>$a$", "<img src=x>"}
    assert sorted(names(page)) == sorted(MARKUP_SAMPLES)
    assert {label, *MARKUP_SAMPLES} <= set(svg_texts(saved_by(page, control(page, "save"))))
    expect(page.locator("#findings")).to_contain_text(label)
    expect(page.locator("[data-table=samples] tbody td:first-child")).to_have_text(MARKUP_SAMPLES)
    page.locator("[data-table=genes] a", has_text="</script>").click()
    expect(page.locator(".panel.gene h3")).to_have_text("</script>")
    file = saved_by(page, page.locator("[data-table=samples]").get_by_text("Download"))
    assert file.decode().splitlines()[1].startswith("'=1+1\t")
