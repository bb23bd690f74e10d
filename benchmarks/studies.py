"""How many real experiments the standard analysis judges wholly right.

Set EXPRMAP_REFERENCE_DATA to the folder of public data. Its studies/expected.json holds the
model-labelled verdicts. Name some studies to score only those. With --draws, count the alarms on
three against three samples that are drawn from one group.
"""

import argparse
import json
import logging
import os
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from _common import print_table

import exprmap as em

# The methods were designed without a look at these.
HELD_OUT = {
    "colon", "costa", "dcis", "debrowser", "geuvadis_tsi", "gse5859", "hnrnpc", "lens_tmt",
    "mir625", "mpp", "primates", "rnaseq123", "soybean_cn", "soybean_ir", "tgf_typos", "zebrafish",
}  # fmt: skip
# No study records the truth of these findings, so their alarms are neither right nor wrong.
UNRECORDED = ["hidden_factor", "covariates"]
UNJUDGED = [*UNRECORDED, "reading", "values"]
ON_COLUMNS = ["confounding", "batch_effect", "annotations", "covariates"]
# Each table, and the samples of it that are one group.
GROUPS = {
    "experiments/yeast_snf2": "strain == 'WT'",
    "studies/bottomly": "strain == 'C57BL/6J'",
    "studies/cheung": "",
    "studies/montgomery": "",
    "studies/pickrell1": "",
}


def read(name):
    stem = Path(os.environ["EXPRMAP_REFERENCE_DATA"]) / name
    return em.read(f"{stem}.tsv.gz", samples=f"{stem}_samples.tsv")


def alarms_in(findings):
    return findings[findings["status"].isin(["warning", "problem"])]


def wrong_alarms(findings, truth):
    """An alarm must name the samples that are at fault, or a column that deserves one."""
    required, accused = set(truth.get("must_name", [])), set()
    columns = truth.get("must_mention", []) + truth.get("may_mention", [])
    for alarm in alarms_in(findings.drop(UNJUDGED, errors="ignore")).itertuples():
        names = alarm.samples.split(", ") if isinstance(alarm.samples, str) else alarm.samples
        accused.update(filter(None, names))
        if not any(names) and not any(f"'{column}'" in alarm.headline for column in columns):
            yield f"false alarm on {alarm.Index}"
    yield from (f"missed {name}" for name in sorted(required - accused))
    if "*" not in (tolerated := set(truth.get("may_name", []))):
        yield from (f"accused {name}" for name in sorted(accused - required - tolerated))


def wrong_effects(findings, truth):
    status = findings["status"]
    for label, is_real in truth.get("effect", {}).items():
        verdict = status.get(f"label:{label}")
        if is_real and verdict not in ("ok", "warning"):
            yield f"missed the effect of {label}"
        elif not is_real and verdict == "ok":
            yield f"false effect of {label}"
    for pair in truth.get("interaction", []):
        if all(status.get(f"interaction:{a}:{b}") != "ok" for a, b in (pair, pair[::-1])):
            yield f"missed the interaction of {' and '.join(pair)}"
    said = " ".join(findings.loc[findings.index.isin(ON_COLUMNS), "headline"])
    yield from (f"silent on {name}" for name in truth.get("must_mention", []) if name not in said)


def wrong_readings(result, truth):
    kind = result.uns["normalize"]["params"]["kind"] if "normalize" in result.uns else "log"
    if truth.get("kind", kind) != kind:
        yield f"took the values for {kind}"
    if "sex" not in truth:
        return
    calls = result.obs["qc_sex"].dropna().astype(str)
    if truth["sex"] == "one":
        is_wrong = calls.nunique() > 1 or (calls == "mixed").any()
    else:
        recorded = result.obs[truth["sex"]].astype(str).str.lower()
        is_wrong = any(call[0] != recorded[name][0] for name, call in calls.items())
    if is_wrong:
        yield "wrong sex calls"


def judged(name, truth):
    """Return a study's faults, and whether it warns of something unrecorded."""
    try:
        result = em.report.analyze(read(f"studies/{name}"), truth["label"])
        findings = em.report.findings(result).set_index("id")
        faults = [*wrong_alarms(findings, truth), *wrong_effects(findings, truth)]
        faults += wrong_readings(result, truth)
    except Exception as error:
        return [f"stopped: {error!r:.100}"], False
    return faults, bool(alarms_in(findings).index.isin(UNRECORDED).any())


def score_rows(truths):
    scores = {"Used in design": [], "Held out": []}
    for name, truth in truths.items():
        faults, warns = judged(name, truth)
        print(f"{name:18}", "; ".join(faults) or "right", flush=True)
        scores["Held out" if name in HELD_OUT else "Used in design"].append((not faults, warns))
    scores["All"] = [score for part in scores.values() for score in part]
    return [(title, len(part), *np.sum(part, axis=0)) for title, part in scores.items() if part]


def draw_rows(n_draws):
    for name, query in GROUPS.items():
        adata, counts = read(name), Counter()
        pool = (adata.obs.query(query) if query else adata.obs).index
        for seed in range(n_draws):
            draw = adata[np.random.default_rng(seed).choice(pool, 6, replace=False)].copy()
            draw.obs = pd.DataFrame({"group": list("aaabbb")}, draw.obs_names)
            result = em.report.analyze(draw, "group", n_restarts=1)
            raised = alarms_in(em.report.findings(result))["id"]
            counts.update(any=len(raised) > 0, unrecorded=raised.isin(UNRECORDED).any())
        yield Path(name).name, *(f"{counts[kind] / n_draws:.1%}" for kind in ("any", "unrecorded"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the studies to score; by default all")
    parser.add_argument("--draws", type=int, help="the number of draws from each group")
    options = parser.parse_args()
    logging.getLogger("exprmap").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    if options.draws:
        print_table(["Group", "Any alarm", "Of an unrecorded factor"], draw_rows(options.draws))
        return
    folder = Path(os.environ["EXPRMAP_REFERENCE_DATA"]) / "studies"
    truths = json.loads((folder / "expected.json").read_text())
    rows = score_rows({name: truths[name] for name in options.names or truths})
    print_table(["Studies", "Number", "Wholly right", "Warn of an unrecorded factor"], rows)


if __name__ == "__main__":
    main()
