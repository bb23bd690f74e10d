"""The groups of samples, their levels, and whether they are more than chance."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr

from exprmap import get, pl, tl
from exprmap._axis import column_kind
from exprmap._utils.messages import counted
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._marked import are_same, marker_keys
from exprmap.report._modules._wording import named, p_text, why_weak
from exprmap.report._modules.covariates import measures
from exprmap.report._parts import (
    Column,
    ExplorerPart,
    Figure,
    Finding,
    Module,
    Section,
    Status,
    Table,
)
from exprmap.report._run import FEW_SAMPLES, Run

_KEY = "consensus"
# Enough for p-values well below the level that the report's tests share.
_N_NULL = 199
_MAX_BARS = _MAX_LISTED = 3
# An item with less confidence lies between two clusters.
_SURE = 0.75
# The strengths from which the clusters are said to follow an annotation.
_PARTLY, _LARGELY = 0.3, 0.7
# A measure marks a cluster if it is higher, or lower, in this share of pairs with other samples.
_MARKING_AUC = 0.85
# A separate cluster with less than this share of the samples is pointed out.
_RARE = 0.05
_SAME, _SOMEWHAT = "are the groups of", "partly follow"


def _steps(run: Run) -> None:
    done = run.attempt(_KEY, tl.consensus, what="the clusters", n_null=_N_NULL, **run.where)
    if done and run[_KEY]["p_value"] <= run.alpha:
        run.state.clusters = _KEY


def _findings(run: Run) -> Iterator[Finding]:
    if _KEY not in run:
        yield Finding("clusters", "info", "Clusters were not looked for.", run.skipped[_KEY])
        return
    result = run[_KEY]
    clusters = counted(result["n_clusters"], "cluster")
    if np.isnan(result["p_value"]):
        headline = f"The samples fall into {clusters}, which could not be tested."
        reason = result["p_value_note"]
        if run.state.label_kept:
            reason = "The batch correction used the label, which would form clusters even in noise."
        yield Finding("clusters", "info", headline, reason)
        return
    p_value = p_text(result["p_value"], _N_NULL)
    if run.state.clusters:
        yield _real_clusters(run, clusters, p_value)
        return
    is_weak = bool(result["p_value"] <= ALPHA)
    detail = f"Structureless data may split as well as these do into {clusters} ({p_value})."
    if is_weak:
        detail += f" {why_weak(run)}"
    headline = "The samples form no clusters beyond chance."
    if same := [name for name in run.state.labels if are_same(run, _KEY, name)]:
        headline = f"The samples split best into the groups of '{same[0]}'."
        detail = f"Without the label, that split would not be sure. {detail}"
    elif is_weak:
        headline = "The samples form no sure clusters: the evidence is weak."
        detail = _members(run) + detail if run.is_small else detail
    elif run.is_small:
        headline = f"By expression alone, these {run.n_samples} samples form no sure clusters."
        detail += " So few samples often do not, even where a label has an effect."
    yield Finding("clusters", "info", headline, detail)


def _real_clusters(run: Run, clusters: str, p_value: str) -> Finding:
    (followed, how), gaps, marks = _followed(run), _gaps(run), _marks(run)
    is_planned = not {*run.options.label, run.options.time}.isdisjoint(followed)
    # Results of releases up to 0.2.0 do not tell.
    separated, n_groups = run[_KEY].get("separated", True), gaps["group"].nunique()
    headline, advice = f"The samples form {clusters}", ""
    if not (separated or is_planned) and len(gaps) > 1:
        who = "The samples" if n_groups == 1 else "Most samples"
        headline = f"{who} vary without gaps, and are cut for convenience into {clusters}"
    if followed:
        headline += f", which {how} {named(followed, 3)}"
    elif run.label:
        headline += ", which follow no annotation clearly"
        advice = "Look at their markers: they may be subtypes, or a batch that is not in the sheet."
    alone = gaps.drop_duplicates("group", keep=False)
    small = alone[alone["size"] < _RARE * run.n_samples]
    notes = [f"cluster {k}, of {n} samples, stands apart" for k, n in small["size"].items()]
    # The groups of a label differ in many things, and are explained already.
    is_explained = how == _SAME or (is_planned and how != _SOMEWHAT)
    if not is_explained:
        notes += [f"cluster {k} is {mark}" for k, mark in marks.items()]
    # Among many separate groups, a small one is no news.
    if notes and len(small) <= _MAX_LISTED and not is_explained:
        headline += f"; {notes.pop(0)}"
    detail = [
        _members(run) if run.is_small else "",
        f"They are clearer than those of structureless data ({p_value}).",
        _gaps_text(gaps),
        *(f"{note[0].upper()}{note[1:]}." for note in notes[:_MAX_LISTED]),
        _levels(run),
    ]
    # Clusters that follow something other than a label may be a batch effect.
    is_good = is_planned or (separated and not (run.label or followed))
    status: Status = "ok" if is_good and not _has_batch(run, followed) else "info"
    text = " ".join(part.strip() for part in detail if part)
    return Finding("clusters", status, f"{headline}.", text, advice=advice)


def _gaps(run: Run) -> pd.DataFrame:
    """Return the size and the separate group of each cluster that is large enough to tell."""
    gaps = pd.DataFrame(run[_KEY].get("gaps"), columns=["cluster", "size", "group"])
    return gaps[gaps["group"] > 0].astype({"cluster": str}).set_index("cluster")


def _gaps_text(gaps: pd.DataFrame) -> str:
    blends = [names for names in gaps.groupby("group").groups.values() if len(names) > 1]
    if not blends:
        return "Each has a gap to all others." if len(gaps) > 1 else ""
    if len(blends[0]) == len(gaps):
        return "There is no gap between them, so other cuts would serve as well."
    lists = "; ".join(f"{', '.join(names[:-1])} and {names[-1]}" for names in blends)
    return f"Gaps part them into {gaps['group'].nunique()} groups. These run together: {lists}."


def _marks(run: Run) -> dict[str, str]:
    """Name the measure, if any, in which each cluster stands out, such as "high in 'purity'"."""
    if "gaps" not in run[_KEY]:
        return {}
    obs = run.obs
    columns = [name for name in run.annotations("obs") if column_kind(obs[name]) == "quantity"]
    measured = obs[columns].select_dtypes("number").rename(columns="'{}'".format)
    tables = [measured.join(measures(run).loc[:, lambda table: table.nunique() > 2])]
    # Some factor goes with any cluster, so it is named only for want of a measure.
    if "hidden_factors" in run:
        scores = get.hidden_factors(run.adata, "hidden_factors", part="items").set_index("name")
        tables.append(scores[["hidden_1"]].set_axis(["the hidden factor"], axis=1))
    marks: dict[str, str] = {}
    for table in tables:
        # The Mann-Whitney test of each cluster against the rest, from one ranking.
        ranks = table.reindex(run.obs.index).rank().groupby(run.obs[_KEY], observed=True)
        inside = ranks.count()
        n = inside.sum()
        excess = (ranks.mean() - (n + 1) / 2) / (n - inside)
        z = excess.abs() * np.sqrt(12 * inside * (n - inside) / (n + 1))
        is_clear = (excess.abs() >= _MARKING_AUC - 0.5) & (2 * ndtr(-z) * z.size <= ALPHA)
        for (cluster, name), value in (
            excess[is_clear].stack().dropna().sort_values(key=abs, ascending=False).items()
        ):
            marks.setdefault(str(cluster), f"{'high' if value > 0 else 'low'} in {name}")
    return marks


def _members(run: Run) -> str:
    members = run.obs.groupby(_KEY, observed=True).groups.items()
    return "".join(f"Cluster {k} is {named(names, FEW_SAMPLES)}. " for k, names in members)


def _has_batch(run: Run, names: list[str]) -> bool:
    if "variance_explained" not in run:
        return False
    table = get.variance_explained(run.adata, "variance_explained").query("role == 'technical'")
    return bool(table["annotation"].isin({*names} - {*run.options.label}).any())


def _followed(run: Run) -> tuple[list[str], str]:
    """Name the annotations that the clusters follow most closely, and say how closely."""
    if "associations" not in run:
        return [], ""
    table = get.associations(run.adata, "associations")
    # A patient's samples lie together whatever the clusters mean.
    table = table[table["annotation"] != run[_KEY]["params"].get("unit")]
    table = table.assign(is_label=table["annotation"].isin(run.options.label))
    table = table.sort_values(["strength", "is_label"], ascending=False)
    for name in sorted(table["annotation"], key=lambda name: name not in run.options.label):
        # The copy that is shared lacks the private columns.
        if name in run.obs and are_same(run, _KEY, name):
            return [name], _SAME
    # Among a few samples, not even a perfect match reaches the level.
    is_sure = (table["p_adjusted"] <= ALPHA) | (run.is_small & (table["strength"] >= _LARGELY))
    if (is_large := is_sure & (table["strength"] >= _LARGELY)).any():
        return table["annotation"][is_large].tolist(), "largely follow"
    partly = table["annotation"][is_sure & (table["strength"] >= _PARTLY)]
    return partly.tolist()[:1], _SOMEWHAT


def _summary(run: Run) -> pd.DataFrame:
    """Say what each cluster holds."""
    tree = get.consensus_tree(run.adata, _KEY).astype({"cluster": str})
    stability = tree[tree["n_clusters"] == run[_KEY]["n_clusters"]].set_index("cluster")
    markers = next((key for key, name in marker_keys(run).items() if name == _KEY), None)
    columns = [name for name in run.highlighted() if column_kind(run.obs[name]) == "classes"]
    rows, marks, gaps = [], _marks(run), _gaps(run)
    groups = gaps["group"].astype(str) if gaps["group"].nunique() > 1 else {}
    for cluster, members in run.obs.groupby(_KEY, observed=True):
        row = {"cluster": str(cluster), "size": len(members)}
        row["stability"] = stability["stability"].get(str(cluster))
        row["separate_group"], row["stands_out_by"] = groups.get(cluster), marks.get(cluster)
        for name in columns[:_MAX_BARS]:
            counts = members[name].value_counts().loc[lambda n: n > 0]
            common = [f"{level} ({n:,})" for level, n in counts.head(_MAX_LISTED).items()]
            row[f"By {name}"] = ", ".join([*common, "..."] if len(counts) > _MAX_LISTED else common)
        if markers:
            best = run[markers]["table"].query("is_marker")
            genes = best["symbol"][best["group"].astype(str) == str(cluster)]
            row["markers"] = ", ".join(genes.unique()[:_MAX_LISTED])
        rows.append(row | {"members": ", ".join(members.index) if run.is_experiment else None})
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def _levels(run: Run) -> str:
    """Name the coarsest and the finest level that hold, beside the chosen one."""
    levels, chosen = run[_KEY]["levels"], run[_KEY]["n_clusters"]
    held = levels["n_clusters"][levels["holds"]]
    ways = []
    if held.min() < chosen:
        ways.append(f"join into {held.min()} broader groups")
    if held.max() > chosen:
        ways.append(f"split into {held.max()} finer ones")
    return f"They also {', and '.join(ways)}." if ways else ""


def _sections(run: Run) -> Iterator[Section]:
    if _KEY not in run:
        return
    adata, is_real = run.adata, bool(run.state.clusters)
    members = get.consensus(adata, _KEY)
    text = (
        "Several methods each grouped the samples many times, on different genes and subsamples. "
        f"The {counted(run[_KEY]['n_clusters'], 'cluster')} here are those that agree best with "
        "all those votes, cut further wherever one has a gap of its own. "
    )
    text += _levels(run) if is_real else "Any data can be cut up, and these may be chance."
    parts: list[Figure | Table] = []
    if not run.is_experiment:
        # The paper's workflow has a landscape of its own clusters.
        if run.options.workflow != "taskesen2016":
            draw = partial(pl.landscape, adata, run.label, _KEY)
            caption = "Each point is a sample on the t-SNE map, and each shaded area is a cluster."
            parts.append(Figure("landscape", "The landscape", draw, caption))
        bars = run.state.labels[:_MAX_BARS]
        caption = (
            "Dark cells are pairs of samples that most votes put together, so sound clusters are "
            "dark blocks. The curve shows how well each number of clusters agrees with the votes."
        )
        draw = partial(pl.consensus, adata, bars, key=_KEY)
        parts.append(Figure("consensus", "The votes on each pair of samples", draw, caption))
    torn = members[members["confidence"] < _SURE].sort_values("confidence")
    parts += [
        Table(
            "cluster_summary",
            "What each cluster holds",
            _summary(run),
            "Stability, from 0 to 1, is how well a cluster comes back from vote to vote. "
            "Clusters without a gap between them are in one separate group.",
            {"size": "Samples", "members": "Members" if run.is_small else None},
        ),
        Table(
            "between_clusters",
            "Samples between two clusters",
            torn[["name", "cluster", "confidence"]].rename(columns={"name": "sample"}),
            "Confidence is the share of votes for the cluster against its closest rival.",
            on_page=is_real,
        ),
        Table("clusters", "Clusters", members.rename(columns={"name": "sample"}), on_page=False),
        Table("cluster_tree", "Tree", get.consensus_tree(adata, _KEY), on_page=False),
        Table("cluster_levels", "Levels", get.consensus_levels(adata, _KEY), on_page=False),
    ]
    basis = "pca_map" if run.is_experiment and "pca_map" in run else "tsne"
    yield Section(
        "clusters", "Clusters", text.strip(), parts, folded=not is_real, map=basis, color=_KEY
    )


def _explorer(run: Run) -> Iterator[ExplorerPart]:
    if _KEY in run:
        yield Column(_KEY, "Cluster" if run.state.clusters else "Cluster (may be chance)")
    if run.state.clusters and not run.is_small:
        yield Column(f"{_KEY}_confidence", "Confidence in the cluster")


def _methods(run: Run) -> Iterator[str]:
    if _KEY not in run:
        return
    result = run[_KEY]
    n_points, n_tested = len(result["matrix"]), result["n_tested"]
    is_pooled = n_points < run.n_samples
    pooled = f", pooled into {n_points} groups of close neighbours," if is_pooled else ""
    yield (
        f"Samples{pooled} were clustered by a consensus (Monti et al. 2003) of spectral, Louvain "
        "(Blondel et al. 2008) and Ward clusterings over subsamples, sets of genes and numbers of "
        "principal components, at the level of its tree that agreed best with them."
    )
    if "gaps" in result:
        yield (
            "Clusters were cut further, and called separate, where the links between nearest "
            "neighbours across a border were at most a quarter of those across a cluster's middle."
        )
    if unit := result["params"].get("unit"):
        yield f"Samples of one '{unit}' that were each other's closest counted once."
    if n_tested:
        subset = f", on {n_tested} of the samples" if n_tested < run.n_samples else ""
        yield (
            f"The variance left within Ward's clusters was tested against {_N_NULL} Gaussian data "
            f"sets of the same covariance{subset}."
        )


MODULE = Module(
    needs=["maps", "effects", "hidden_factors"],
    question="groups",
    steps=_steps,
    findings=_findings,
    sections=_sections,
    explorer=_explorer,
    methods=_methods,
    citations={
        "Monti et al. 2003": "Monti S, Tamayo P, Mesirov J, Golub T (2003). Consensus clustering: "
        "a resampling-based method for class discovery and visualization of gene expression "
        "microarray data. Machine Learning 52, 91-118.",
        "Blondel et al. 2008": "Blondel VD, Guillaume JL, Lambiotte R, Lefebvre E (2008). Fast "
        "unfolding of communities in large networks. Journal of Statistical Mechanics, P10008.",
    },
    tests=["the clusters"],
)
