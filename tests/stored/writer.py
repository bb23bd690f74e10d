"""Writes this release's file, with a result of every tool: `python -m tests.stored.writer`."""

from pathlib import Path

import numpy as np
import pandas as pd

import exprmap as em
from tests.contract.case import cohort

FOLDER = Path(__file__).parent


def tools_in(adata):
    return {entry["params"].get("tool") for entry in adata.uns.values() if "params" in entry}


def with_every_result():
    adata = cohort()
    adata.obs["batch"] = pd.Categorical(np.where(np.arange(36) < 18, "early", "late"))
    adata.obs["os_months"], adata.obs["os_event"] = (
        np.arange(36) * 7 % 23 + 0.5,
        np.arange(36) % 4 > 0,
    )
    sets = {kind: list(genes.index) for kind, genes in adata.var.groupby("kind", observed=True)}
    adata = em.report.analyze(adata, "kind", n_gene_clusters=3, grid=(2, 2))

    em.pp.log2(adata, kind="linear", key_added="logged")
    em.pp.center(adata, layer="logged", key_added="centred")
    em.pp.remove_batch(adata, "batch", keep="kind", key_added="without_batch")
    em.pp.select_differential(adata, "kind", key_added="differential")
    em.pp.select_expressed(adata)
    em.pp.select_changing(adata, min_fold=1, min_delta=5, floor=None)
    em.pp.normalize(adata, kind="linear", key_added="normalised")

    # What the standard analysis has not run.
    done = tools_in(adata)
    for tool, arguments in [
        ("sample_qc", ["kind"]),
        ("variance_explained", []),
        ("pca_map", []),
        ("mds_map", []),
        ("tsne", []),
        ("dbscan", []),
        ("map_quality", []),
        ("kmeans", [3]),
        ("minigroups", []),
        ("ssp", []),
        ("neighbor_map", []),
        ("purity", ["minigroup", "kind"]),
        ("enrichment", ["minigroup", "kind"]),
        ("associations", ["minigroup"]),
        ("stability", ["minigroup"]),
        ("outliers", ["kind"]),
        ("markers", ["kind"]),
        ("compare_scalings", ["kind"]),
        ("hierarchical", []),
        ("compare_clusterings", ["kind"]),
        ("som_metaclusters", [2]),
    ]:
        if tool not in done:
            getattr(em.tl, tool)(adata, *arguments)
    em.tl.filter_robustness(adata, "kind", cutoffs=[1, 7])
    em.tl.enrichment(adata, "kind", gene_sets=sets, axis="var", key_added="gene_sets")
    reference = adata.copy()
    em.tl.som_assign(adata, reference, key="gene_som", key_added="assigned")
    em.tl.project(adata, reference, labels="kind", basis="mds_map")
    assert tools_in(adata) >= set(em.tl.__all__), set(em.tl.__all__) - tools_in(adata)
    return adata


if __name__ == "__main__":
    path = FOLDER / f"{em.__version__}.h5ad"
    if path.exists():
        raise SystemExit(f"{path.name} is there, and is never written again.")
    with_every_result().write_h5ad(path, compression="gzip")
