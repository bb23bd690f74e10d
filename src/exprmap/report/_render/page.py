"""The HTML page, with every script, style and picture inside it."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jinja2

from exprmap import __version__
from exprmap._lookup.symbols import gene_labels
from exprmap._provenance.record import entry_of
from exprmap._utils.messages import counted
from exprmap.report._content import Content
from exprmap.report._parts import QUESTIONS, Figure, Section, Table
from exprmap.report._render.explorer import cells, explorer_data
from exprmap.report._render.summaries import STATUS_WORDS

_HEADINGS = {
    "p value": "p-value",
    "p adjusted": "Adjusted p-value",
    "auc": "AUC",
    "n": "Samples",
    "log2 fold change": "log2 fold change",
}
# Enough for a row for each gene.
_MAX_ROWS = 70_000
_SCRIPTS = (
    "d3/d3.min",
    "dom",
    "items",
    "tables",
    "map",
    "gestures",
    "plots",
    "panels",
    "explorer",
    "page",
)


def _pieces(text: str, links: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """Split a text at its quoted names, each with the kind of item that it links to, if any."""
    for k, piece in enumerate(re.split(r"(?<!\w)'(.+?)'(?!\w)", text)):
        if k % 2 and piece in links:
            yield piece, links[piece]
        else:
            yield f"'{piece}'" if k % 2 else piece, None


def _links(content: Content, data: dict[str, Any]) -> dict[str, str]:
    """Map the names of samples and genes to their kind, unless a group may be meant."""
    genes, samples = data["var"], data["obs"]
    links = dict.fromkeys([*genes["names"], *filter(None, genes["symbols"] or ())], "gene")
    links |= dict.fromkeys(samples["names"], "sample")
    for column in samples["columns"]:
        for name in [column["name"], *column.get("levels", ())]:
            links.pop(name, None)
    return links | {name: "sample" for finding in content.findings for name in finding.samples}


def _shown(section: Section) -> list[Figure | Table]:
    return [
        part if isinstance(part, Figure) else _shortened(part)
        for part in section.parts
        if isinstance(part, Figure) or (part.on_page and len(part.frame))
    ]


def _shortened(table: Table) -> Table:
    """Keep a table with a row for each of very many samples from swelling the page."""
    if len(table.frame) <= _MAX_ROWS:
        return table
    title = f"{table.title} (the first {_MAX_ROWS:,} rows; tables/{table.name}.tsv has all)"
    return replace(table, title=title, frame=table.frame[:_MAX_ROWS])


def _table_data(table: Table, targets: dict[str, set[str]]) -> Iterator[dict[str, Any]]:
    """List a table's columns under their headings. A column without values says nothing."""
    for name, column in table.frame.rename(columns=str).items():
        heading, values = table.headings.get(name, _heading(name)), cells(column)
        if heading and any(value not in (None, "") for value in values):
            yield {"title": heading, "values": values} | _cell_links(name, values, targets)


def _heading(name: str) -> str:
    if not name[:1].islower():
        return name
    words = re.sub(r"^n ", "number of ", name.replace("_", " "))
    return _HEADINGS.get(words, words[:1].upper() + words[1:])


def _cell_links(name: str, values: list[Any], targets: dict[str, set[str]]) -> dict[str, Any]:
    """Tell whether each cell names a sample or gene, or lists several."""
    texts = {value for value in values if value}
    # Samples and genes may be numbered as groups are.
    if re.search("group|cluster|level|label", name) or not all(isinstance(t, str) for t in texts):
        return {}
    for axis, names in targets.items():
        if texts <= names:
            return {"links": axis}
        if all(names.issuperset(text.split(", ")) for text in texts):
            return {"links": axis, "isList": True}
    return {}


def _chapters(content: Content) -> list[dict[str, Any]]:
    """Group the evidence by question. A cohort leads with its groups."""
    questions = sorted(QUESTIONS, key=lambda q: q != "groups" or content.run.is_experiment)
    sections = sorted(content.sections, key=lambda section: section.folded)
    cited = {finding.section for finding in content.findings}
    sections = [each for each in sections if _shown(each) or each.map or each.name in cited]
    paper = [section for section in sections if section.gathers]
    sections = [section for section in sections if not section.gathers]
    leading = (
        [{"name": "paper", "title": "The published method", "sections": paper}] if paper else []
    )
    return leading + [
        {"name": question, "title": QUESTIONS[question], "sections": own}
        for question in questions
        if (own := [section for section in sections if section.question == question])
    ]


def page_writer(content: Content, notes: Sequence[str] = ()) -> Callable[..., str]:
    """Prepare the page, and return a function that writes it once it is given the ``pictures``.

    ``notes`` join the warnings and the steps that were left out.
    """
    run, adata = content.run, content.run.adata
    source = entry_of(adata.uns, "source")
    chapters = _chapters(content)
    shown = {section.name: _shown(section) for c in chapters for section in c["sections"]}
    data = explorer_data(content)
    targets = {"obs": set(adata.obs_names), "var": {*adata.var_names, *gene_labels(adata)}}
    data["tables"] = {
        part.name: list(_table_data(part, targets))
        for parts in shown.values()
        for part in parts
        if isinstance(part, Table)
    }
    assets = jinja2.PackageLoader("exprmap.report._render", "assets")
    templates = jinja2.Environment(
        loader=assets,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    links = _links(content, data)
    templates.filters.update(
        pieces=lambda text: _pieces(run.worded(text), links),
        base64=lambda file: base64.b64encode(file).decode(),
    )
    templates.tests["figure"] = lambda part: isinstance(part, Figure)
    skipped = [step.left_out for step in run.steps if step.skipped]
    title = source.get("title") or run["report"].get("title") or source.get("file")
    return partial(
        templates.get_template("report.html.j2").render,
        version=__version__,
        title=title or "Expression data",
        size=f"{counted(adata.n_obs, 'sample')} and {counted(adata.n_vars, 'gene')}",
        overall=content.overall(),
        status_words=STATUS_WORDS,
        verdicts=content.verdicts(),
        chapters=chapters,
        shown=shown,
        data=data,
        scripts=[assets.get_source(templates, f"{name}.js")[0] for name in _SCRIPTS],
        notes=[*notes, *run.warnings, *skipped],
        methods=content.methods(),
        references=content.references(),
        code=content.code(),
    )
