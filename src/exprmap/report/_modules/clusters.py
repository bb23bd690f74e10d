"""The maps of the samples, their clusters, and whether these are more than chance."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtr

from exprmap import get, pl, tl
from exprmap._axis import column_kind
from exprmap._utils.messages import counted, inform
from exprmap.core.stats.significance import ALPHA
from exprmap.report._modules._common import (
    VARIANCE,
    are_same,
    joined,
    map_caption,
    marker_keys,
    named,
    p_text,
    paragraph,
    variances,
)
from exprmap.report._modules.unrecorded import measures
from exprmap.report._parts import (
    Column,
    Figure,
    Finding,
    Map,
    Method,
    Module,
    Parts,
    Section,
    Table,
    if_done,
)
from exprmap.report._run import FEW_SAMPLES, Run

_KEY = "consensus"
_N_COMPONENTS = 10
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
    inform("Mapping the samples.")
    n_restarts = run.options.n_restarts
    if n_restarts is None and run.n_samples > 3000:
        n_restarts = 4 if run.n_samples <= 10_000 else 1
    run.attempt("pca_map", tl.pca_map, what="PCA", n_pcs=_N_COMPONENTS, **run.where)
    perplexity = run.options.perplexity
    run.require("tsne", tl.tsne, perplexity=perplexity, n_restarts=n_restarts, **run.where)
    run.attempt("map_quality", tl.map_quality, "tsne", what="the check of the t-SNE map")

    done = run.attempt(_KEY, tl.consensus, what="the clusters", n_null=_N_NULL, **run.where)
    if done and run[_KEY]["p_value"] <= run.alpha:
        run.state.clusters = _KEY


def _maps(run: Run) -> Parts:
    caption = (
        "Similar samples lie side by side. The sizes of groups and the gaps between them "
        "mean little."
    )
    if "map_quality" in run and not run.is_small:
        recall, n_poor = run["map_quality"]["neighbor_recall"], run["map_quality"]["n_unreliable"]
        poorly = f", and places {counted(n_poor, 'sample')} poorly" if n_poor else ""
        caption += f" This map keeps {recall:.0%} of each sample's neighbours{poorly}."
        yield Column("map_quality_unreliable", "Poorly placed by t-SNE")
    caption += f" {map_caption(run, 'tsne')}"
    maps = [Map("tsne", "t-SNE", caption, outline=run.state.clusters)]
    if "pca_map" in run:
        shares = run["pca_map"]["variance_ratio"]
        pca = Map(
            "pca_map",
            "PCA",
            "The components are the directions in which the samples differ most, each with its "
            "share of all variation. Similar samples lie close together.",
            axes=[f"PC{k + 1} ({share:.1%})" for k, share in enumerate(shares) if share or k < 2],
        )
        maps.insert(0 if run.is_experiment else 1, pca)
    yield from maps

    used = run["tsne"]["params"]
    runs = counted(used["n_restarts"], "run")
    # Releases up to 0.3.0 finished every run.
    if (n_finished := run["tsne"].get("n_finished", used["n_restarts"])) < used["n_restarts"]:
        runs = f"the {n_finished} most promising of {runs}"
    yield Method(
        f"Samples were mapped by t-SNE (van der Maaten and Hinton 2008) on {used['n_pcs']} "
        f"principal components, at perplexity {used['perplexity']:.3g} for {used['n_iter']} "
        f"iterations, keeping the lowest Kullback-Leibler divergence of {runs}."
    )
    if n_filled := run["tsne"]["n_filled"]:
        yield Method(
            f"For the map, the gene's mean stood in for {counted(n_filled, 'missing value')}."
        )


def _doubtful_clusters(run: Run, clusters: str) -> tuple[str, str]:
    """Give the headline and the detail on clusters that are not known to beat chance."""
    p_value = run[_KEY]["p_value"]
    if np.isnan(p_value):
        reason = run[_KEY]["p_value_note"]
        if run.state.label_kept:
            reason = "The batch correction used the label, which would form clusters even in noise."
        return f"The samples fall into {clusters}, which could not be tested.", reason
    detail = (
        f"Structureless data may split as well as these do into {clusters} "
        f"({p_text(p_value, _N_NULL)})."
    )
    if p_value <= ALPHA:
        detail += f" As this search was not planned, it must reach p = {run.alpha:.3g} to count."
    if same := [name for name in run.state.labels if are_same(run, _KEY, name)]:
        return (
            f"The samples split best into the groups of '{same[0]}'.",
            f"Without the label, that split would not be sure. {detail}",
        )
    if p_value <= ALPHA:
        headline = "The samples form no sure clusters: the evidence is weak."
        return headline, paragraph(_members(run), detail)
    if run.is_small:
        return (
            f"By expression alone, these {run.n_samples} samples form no sure clusters.",
            f"{detail} So few samples often do not, even where a label has an effect.",
        )
    return "The samples form no clusters beyond chance.", detail


def _real_clusters(run: Run, clusters: str, gaps: pd.DataFrame, marks: dict[str, str]) -> Finding:
    followed, how = _followed(run)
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
    detail = paragraph(
        _members(run),
        "They are clearer than those of structureless data "
        f"({p_text(run[_KEY]['p_value'], _N_NULL)}).",
        _gaps_text(gaps),
        *(f"{note[0].upper()}{note[1:]}." for note in notes[:_MAX_LISTED]),
        _levels(run),
    )
    # Clusters that follow something other than a label may be a batch effect.
    roles = variances(run)["role"] if VARIANCE in run else {}
    has_batch = any(roles.get(name) == "technical" for name in {*followed} - {*run.options.label})
    is_good = (is_planned or (separated and not (run.label or followed))) and not has_batch
    return Finding("clusters", "ok" if is_good else "info", f"{headline}.", detail, advice=advice)


def _gaps_text(gaps: pd.DataFrame) -> str:
    members = gaps.groupby("group", observed=True).groups
    blends = [list(names) for names in members.values() if len(names) > 1]
    if not blends:
        return "Each has a gap to all others." if len(gaps) > 1 else ""
    if len(blends[0]) == len(gaps):
        return "There is no gap between them, so other cuts would serve as well."
    lists = "; ".join(map(joined, blends))
    return f"Gaps part them into {gaps['group'].nunique()} groups. These run together: {lists}."


def _marks(run: Run) -> dict[str, str]:
    """Name the measure, if any, in which each cluster stands out, such as "high in 'purity'"."""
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
        ranks = table.reindex(obs.index).rank().groupby(obs[_KEY], observed=True)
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
    """Name the samples of each cluster, if they are few."""
    members = run.obs.groupby(_KEY, observed=True).groups.items() if run.is_small else ()
    return " ".join(f"Cluster {k} is {named(names, FEW_SAMPLES)}." for k, names in members)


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


def _summary(
    run: Run, tree: pd.DataFrame, gaps: pd.DataFrame, marks: dict[str, str]
) -> pd.DataFrame:
    """Say what each cluster holds."""
    chosen = tree[tree["n_clusters"] == run[_KEY]["n_clusters"]]
    stability = chosen.astype({"cluster": str}).set_index("cluster")["stability"]
    columns = [name for name in run.highlighted() if column_kind(run.obs[name]) == "classes"]
    rows, markers = [], marker_keys(run).get(_KEY)
    groups = gaps["group"].astype(str) if gaps["group"].nunique() > 1 else {}
    for cluster, members in run.obs.groupby(_KEY, observed=True):
        row = {
            "cluster": str(cluster),
            "size": len(members),
            "stability": stability.get(str(cluster)),
            "separate_group": groups.get(cluster),
            "stands_out_by": marks.get(cluster),
        }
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


def _figures(run: Run) -> Parts:
    # The paper's workflow has a landscape of its own clusters.
    if run.options.workflow != "taskesen2016":
        yield Figure(
            "landscape",
            "The landscape",
            lambda: pl.landscape(run.adata, run.label, _KEY),
            "Each point is a sample on the t-SNE map, and each shaded area is a cluster.",
        )
    yield Figure(
        "consensus",
        "The votes on each pair of samples",
        lambda: pl.consensus(run.adata, run.state.labels[:_MAX_BARS], key=_KEY),
        "Dark cells are pairs of samples that most votes put together, so sound clusters are "
        "dark blocks. The curve shows how well each number of clusters agrees with the votes.",
    )


def _clusters(run: Run) -> Parts:
    if _KEY not in run:
        yield Finding("clusters", "info", "Clusters were not looked for.", run.skipped[_KEY])
        return
    clusters, is_real = counted(run[_KEY]["n_clusters"], "cluster"), bool(run.state.clusters)
    text = paragraph(
        "Several methods each grouped the samples many times, on different genes and subsamples. "
        f"The {clusters} here are those that agree best with all those votes, cut further wherever "
        "one has a gap of its own.",
        _levels(run) if is_real else "Any data can be cut up, and these may be chance.",
    )
    basis = "pca_map" if run.is_experiment and "pca_map" in run else "tsne"
    yield Section("clusters", "Clusters", text, folded=not is_real, map=basis, color=_KEY)

    # The size and the separate group of each cluster that is large enough to tell.
    gaps = pd.DataFrame(run[_KEY].get("gaps"), columns=["cluster", "size", "group"])
    gaps = gaps[gaps["group"] > 0].astype({"cluster": str}).set_index("cluster")
    marks, tree = _marks(run), get.consensus_tree(run.adata, _KEY)
    if is_real:
        yield _real_clusters(run, clusters, gaps, marks)
    else:
        yield Finding("clusters", "info", *_doubtful_clusters(run, clusters))
    if not run.is_experiment:
        yield from _figures(run)
    yield Table(
        "cluster_summary",
        "What each cluster holds",
        _summary(run, tree, gaps, marks),
        "Stability, from 0 to 1, is how well a cluster comes back from vote to vote. "
        "Clusters without a gap between them are in one separate group.",
        {"size": "Samples", "members": "Members" if run.is_small else None},
    )
    members = get.consensus(run.adata, _KEY).rename(columns={"name": "sample"})
    torn = members[members["confidence"] < _SURE].sort_values("confidence")
    yield Table(
        "between_clusters",
        "Samples between two clusters",
        torn[["sample", "cluster", "confidence"]],
        "Confidence is the share of votes for the cluster against its closest rival.",
        on_page=is_real,
    )
    yield Table("clusters", "Clusters", members, on_page=False)
    yield Table("cluster_tree", "Tree", tree, on_page=False)
    yield Table("cluster_levels", "Levels", get.consensus_levels(run.adata, _KEY), on_page=False)
    yield Column(_KEY, "Cluster" if is_real else "Cluster (may be chance)")
    if is_real and not run.is_small:
        yield Column(f"{_KEY}_confidence", "Confidence in the cluster")


@if_done(_KEY)
def _methods(run: Run) -> Parts:
    result = run[_KEY]
    n_points, n_tested = len(result["matrix"]), result["n_tested"]
    is_pooled = n_points < run.n_samples
    pooled = f", pooled into {n_points} groups of close neighbours," if is_pooled else ""
    yield Method(
        f"Samples{pooled} were clustered by a consensus (Monti et al. 2003) of spectral, Louvain "
        "(Blondel et al. 2008) and Ward clusterings over subsamples, sets of genes and numbers of "
        "principal components, at the level of its tree that agreed best with them."
    )
    if "gaps" in result:
        yield Method(
            "Clusters were cut further, and called separate, where the links between nearest "
            "neighbours across a border were at most a quarter of those across a cluster's middle."
        )
    if unit := result["params"].get("unit"):
        yield Method(f"Samples of one '{unit}' that were each other's closest counted once.")
    if n_tested:
        subset = f", on {n_tested} of the samples" if n_tested < run.n_samples else ""
        yield Method(
            f"The variance left within Ward's clusters was tested against {_N_NULL} Gaussian data "
            f"sets of the same covariance{subset}."
        )


MODULE = Module(
    needs=["unrecorded"],
    question="groups",
    steps=_steps,
    parts=[_maps, _clusters, _methods],
    citations={
        "van der Maaten and Hinton 2008": "van der Maaten L, Hinton G (2008). Visualizing data "
        "using t-SNE. Journal of Machine Learning Research 9, 2579-2605.",
        "Monti et al. 2003": "Monti S, Tamayo P, Mesirov J, Golub T (2003). Consensus clustering: "
        "a resampling-based method for class discovery and visualization of gene expression "
        "microarray data. Machine Learning 52, 91-118.",
        "Blondel et al. 2008": "Blondel VD, Guillaume JL, Lambiotte R, Lefebvre E (2008). Fast "
        "unfolding of communities in large networks. Journal of Statistical Mechanics, P10008.",
    },
    tests=["the clusters"],
)
