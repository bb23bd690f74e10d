"""Draws the manual's pictures of real cases. README.md in this folder credits the data.

Run it with EXPRMAP_REFERENCE_DATA set. Names on the command line choose among the pictures.
"""

import os
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from anndata import AnnData

import exprmap as em

HERE = Path(__file__).parent


def study(name: str, label: str | list[str] | None = None) -> AnnData:
    stem = Path(os.environ["EXPRMAP_REFERENCE_DATA"], name)
    adata = em.read(f"{stem}.tsv.gz", samples=f"{stem}_samples.tsv")
    em.pp.annotate_genes(adata)
    em.pp.normalize(adata)
    em.pp.select_variable(adata)
    em.tl.design(adata, label)
    return adata


def quality() -> None:
    adata = study("experiments/yeast_snf2", "strain")
    em.tl.sample_qc(adata, "strain")
    em.pl.sample_qc(adata)


def effect() -> None:
    adata = study("studies/pasilla", "condition")
    em.pl.pca(adata, "condition", shape="type", mask_var="variable")


def confounding() -> None:
    em.pl.design(study("studies/encode", "species"))


def hidden_factor() -> None:
    adata = study("studies/bottomly")
    experiment = adata.obs.pop("experiment.number").astype(str)
    em.tl.design(adata, formula="~ strain")
    em.tl.hidden_factors(adata)
    adata.obs["experiment"] = experiment
    em.pl.hidden_factors(adata, color="experiment")


def swap() -> None:
    adata = study("studies/mammary_swapped")
    em.pl.pca(adata, "CellType", shape="Status", names=["MCL1.DG", "MCL1.LA"], mask_var="variable")


def clusters() -> None:
    adata = em.datasets.leukemia()
    em.tl.consensus(adata)
    em.pl.consensus(adata, ["lineage", "subtype"])


def survival() -> None:
    adata = study("clinical/nkis")
    adata.obs["ER"] = adata.obs["er"].map({0: "negative", 1: "positive"})
    em.tl.survival(adata, "ER", "t.os", "e.os")
    em.pl.survival(adata)


def contrast() -> None:
    adata = study("experiments/airway", "dex")
    em.tl.contrasts(adata)
    em.pl.volcano(adata)


def minigroups() -> None:
    adata = em.datasets.leukemia()
    em.pp.select_variable(adata, n_top=200)
    em.tl.minigroups(adata, mask_var="variable")
    em.tl.ssp(adata)
    em.pl.map(adata, "ssp", "lineage")


def landscape() -> None:
    adata = em.datasets.tissues()
    em.tl.tsne(adata)
    em.tl.dbscan(adata, min_clusters=5)
    em.pl.landscape(adata, "tissue")


def som() -> None:
    data = HERE.parents[1] / "data"
    yeast = em.read(data / "yeast.tsv.gz")
    yeast = yeast[yeast.obs_names.str.startswith("alpha")].copy()
    yeast.obs["minute"] = yeast.obs_names.str.removeprefix("alpha").astype(float)
    em.tl.som(yeast, (3, 4))
    em.pl.som_profiles(yeast, time="minute")


if __name__ == "__main__":
    cases = (quality, effect, confounding, hidden_factor, swap, clusters, survival, contrast)
    for draw in (*cases, minigroups, landscape, som):
        if draw.__name__ in sys.argv[1:] or not sys.argv[1:]:
            draw()
            plt.savefig(HERE / f"{draw.__name__}.png", dpi=90, bbox_inches="tight")
            plt.close("all")
