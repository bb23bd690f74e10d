"""Moves a table's columns of numbers that are no samples to its annotation."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from exprmap._utils.messages import listed
from exprmap.io._table import measures
from exprmap.io._table.evidence import Columns, Role, apart_from, roles
from exprmap.io._table.known_columns import may_be_a_sample, statistic_headings
from exprmap.io._table.summaries import summaries
from exprmap.io._text.body import Body
from exprmap.io._text.source import Source, warn_and_keep


def samples_only(
    source: Source, line: int, headings: list[str], columns: list[int], body: Body
) -> tuple[Body, list[int]]:
    """Return the body with only the samples as its values, and the positions of those."""
    # A sample's own statistics stand among the samples.
    expected = {"", *statistic_headings(headings)}
    walls = sorted(column for column in body.text if headings[column] not in expected)
    measures.check_one_unit(source, line, [headings[column] for column in columns])
    for find in (partial(measures.other_measures, source, line), summaries):
        body, columns = _moved(body, columns, find([headings[i] for i in columns], body.values))

    names = [headings[column] for column in columns]
    ambiguous = [i for i, name in enumerate(names) if may_be_a_sample(name, headings)]
    blocks = np.searchsorted(walls, columns).tolist()
    found = roles(Columns(names, body.values, blocks, body.faults, ambiguous))
    moved = {i for i in found if found[i] is not Role.LIKELY_SAMPLE}
    samples = [i for i in range(len(names)) if i not in moved]

    def having(role: Role) -> list[str]:
        return [names[i] for i in sorted(found) if found[i] is role]

    if unclear := having(Role.UNCLEAR):
        raise source.error(
            line,
            f"the numbers of {listed(unclear)} are unlike the samples' in both range and pattern. "
            "If they are no samples, list them in `annotation`; if they are, list all the samples "
            "in `value_columns`.",
        )
    if likely := having(Role.LIKELY_ANNOTATION):
        warn_and_keep(
            f"{source.at(None)}: took {listed(likely)} for annotation, going by heading and "
            "numbers. If that is wrong, list all the samples in `value_columns`."
        )
    apart = apart_from(blocks, samples) if len(samples) > 3 else []
    if kept := [names[i] for i in apart if i not in found]:
        warn_and_keep(
            f"{source.at(None)}: {listed(kept)} stand among the annotation, but hold numbers and "
            "are read as samples. If they are not, list them in `annotation`."
        )
    if odd := having(Role.LIKELY_SAMPLE):
        warn_and_keep(
            f"{source.at(None)}: {listed(odd)} are read as samples, but their numbers are unlike "
            "the others'. If they are no samples, list them in `annotation`."
        )
    return _moved(body, columns, moved)


def _moved(body: Body, columns: list[int], moved: Collection[int]) -> tuple[Body, list[int]]:
    """Turn some value columns back into text."""
    if not moved:
        return body, columns
    text, mark = dict(body.text), body.decimal or "."
    for i in moved:
        cells = body.faults[i][1] if i in body.faults else {}
        text[columns[i]] = [
            cells.get(line, repr(value).removesuffix(".0").replace(".", mark).replace("nan", ""))
            for line, value in zip(body.lines, body.values[:, i].tolist(), strict=True)
        ]
    kept = sorted(set(range(len(columns))) - set(moved))
    faults = {kept.index(i): fault for i, fault in body.faults.items() if i not in moved}
    body = replace(
        body,
        values=body.values[:, kept],
        text=dict(sorted(text.items())),
        faults=faults,
        decimal=mark,
    )
    return body, [columns[i] for i in kept]
