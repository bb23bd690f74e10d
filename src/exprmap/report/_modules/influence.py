"""Whether a label's verdict hangs on the samples of doubtful quality."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

from exprmap import get, tl
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._wording import named, percent
from exprmap.report._modules.quality import doubtful
from exprmap.report._parts import Finding, Module
from exprmap.report._run import Run

_WITH, _WITHOUT = "variance_explained", "variance_without_doubtful"


def _steps(run: Run) -> None:
    if "qc" not in run or _WITH not in run or not run.is_experiment:
        return
    labels = [label for label in run.options.label if label in _tests(run, _WITH).index]
    if labels and (samples := doubtful(run)):
        where = run.where_unfitted | {"mask_obs": run.without(samples)}
        what = f"the test without {named(samples)}"
        run.attempt(_WITHOUT, tl.variance_explained, labels, key_added=_WITHOUT, what=what, **where)


def _tests(run: Run, key: str) -> pd.DataFrame:
    return get.variance_explained(run.adata, key).set_index("annotation").dropna(subset="p_value")


def _findings(run: Run) -> Iterator[Finding]:
    if _WITHOUT not in run:
        return
    samples, level = doubtful(run), ALPHA / len(run.options.label)
    with_all, without = _tests(run, _WITH), _tests(run, _WITHOUT)
    for label in without.index.intersection(list(run.options.label)):
        before, after = with_all.loc[label], without.loc[label]
        if (shows := after["p_value"] <= level) == (before["p_value"] <= level):
            continue
        verdict = "does show an effect" if shows else "no longer shows an effect"
        yield Finding(
            f"influence:{label}",
            "warning" if run.obs.loc[samples, "qc_flag"].all() else "info",
            f"Without {named(samples)}, '{label}' {verdict}.",
            f"It then explains {percent(after['share'])} of the variance "
            f"(p = {after['p_value']:.2g}), against {percent(before['share'])} with all samples "
            f"(p = {before['p_value']:.2g}).",
            advice="Leave a sample out, with `exclude`, only for a reason other than this result, "
            "and report that you did.",
            samples=samples,
            section="quality",
        )


MODULE = Module(needs=["effects"], question="design", steps=_steps, findings=_findings)
