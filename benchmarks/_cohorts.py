"""Public cohorts with known classes in ``obs["label"]``, prepared as the standard analysis does."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import exprmap as em


def _folder(name):
    return Path(os.environ["EXPRMAP_REFERENCE_DATA"]) / name


def _read(folder, name):
    return em.read(
        _folder(folder) / f"{name}.tsv.gz", samples=_folder(folder) / f"{name}_samples.tsv"
    )


def prepared(adata, label):
    adata = adata[adata.obs[label].notna()].copy()
    em.pp.normalize(adata)
    em.pp.select_variable(adata)
    x = np.asarray(adata.X[:, adata.var["variable"].to_numpy(bool)], float)
    return _labelled(x, adata.obs[label])


def logged(adata, label):
    """Keep every gene, and take the logarithm of linear values."""
    x = np.asarray(adata.X, float)
    return _labelled(np.log2(x) if x.min() > 0 else x, adata.obs[label])


def _labelled(x, labels):
    adata = AnnData(np.array(x, float))
    adata.obs["label"] = pd.Categorical(np.asarray(labels).astype(str))
    return adata


def corpus(prepare=prepared):
    """The 24 cancer cohorts of de Souto et al. 2008."""
    for name in pd.read_table(_folder("corpus") / "index.tsv")["name"]:
        yield name, prepare(_read("corpus", name), "label")


def modern(has_groups=True):
    """Cohorts of RNA-seq, single cells and proteins; or those without groups."""
    for one in pd.read_table(_folder("modern") / "index.tsv").itertuples():
        if (one.truth == "groups") == has_groups:
            yield one.name, prepared(_read("modern", one.name), "label")


def rare_types():
    """Cohorts with one class, labelled "True", cut down to 1 to 3% of the samples but 5 or more."""
    rng, gtex = np.random.default_rng(0), _read("cohorts", "gtex")
    gtex.obs["label"] = gtex.obs["tissue"]
    for adata in (
        _read("modern", "mix5cl"),
        _read("modern", "xin"),
        _read("modern", "lopit"),
        gtex,
    ):
        labels = adata.obs["label"]
        for name in labels.value_counts().index[:5]:
            inside = (labels == name).to_numpy()
            n_kept = max(5, round(rng.uniform(0.01, 0.03) * (~inside).sum()))
            rows = np.r_[np.flatnonzero(~inside), rng.permutation(np.flatnonzero(inside))[:n_kept]]
            part = adata[np.sort(rows)].copy()
            part.obs["label"] = part.obs["label"] == name
            yield name, prepared(part, "label")


def clear_cohorts():
    """Cohorts whose classes lie well apart."""
    yield "Lung", prepared(_read("cohorts", "lung"), "tissue")
    yield "GTEx", prepared(_read("cohorts", "gtex"), "tissue")
    yield "Leukaemia lineages", prepared(em.datasets.leukemia(), "lineage")
    yield "Tissues", prepared(em.datasets.tissues(), "tissue")
    yield "Yeast snf2", prepared(_read("experiments", "yeast_snf2"), "strain")


def small_groups():
    """Many classes of a few samples each, as designed experiments have."""
    gtex, rng = _read("cohorts", "gtex"), np.random.default_rng(1)
    for n_tissues, size in ((4, 3), (8, 3), (12, 3), (20, 3), (16, 4), (26, 5)):
        tissues = rng.choice(gtex.obs["tissue"].unique().tolist(), n_tissues, replace=False)
        rows = [rng.permutation(np.flatnonzero(gtex.obs["tissue"] == t))[:size] for t in tissues]
        yield f"GTEx: {n_tissues} tissues of {size}", prepared(gtex[np.hstack(rows)], "tissue")


def other_data():
    """Data of other kinds than the corpus."""
    import scanpy as sc
    from sklearn.datasets import load_digits

    golub = em.read(_folder("formats") / "all_aml_train.gct")
    golub.obs["label"] = (_folder("formats") / "all_aml_train.cls").read_text().split()[-38:]
    yield "Golub: ALL and AML", prepared(golub, "label")
    yield "Bladder: cancer, normal, biopsy", prepared(_bladder(), "cancer")
    leukemia = em.datasets.leukemia()
    known = leukemia.obs["subtype"].isin(["BCR/ABL", "ALL1/AF4", "E2A/PBX1"])
    yield "Leukaemia: three lesions", prepared(leukemia[known], "subtype")
    pbmc = sc.datasets.pbmc68k_reduced().raw.to_adata()
    yield "PBMC: sorted types", _labelled(pbmc.X.toarray(), pbmc.obs["bulk_labels"])
    digits = load_digits()
    yield "Handwritten digits", _labelled(digits.data, digits.target)
    gtex = _read("cohorts", "gtex")
    for seed, n_tissues in enumerate((2, 3, 5, 8, 12, 18)):
        rng = np.random.default_rng(seed)
        tissues = rng.choice(gtex.obs["tissue"].unique().tolist(), n_tissues, replace=False)
        rows = [np.flatnonzero(gtex.obs["tissue"] == t)[: rng.integers(4, 21)] for t in tissues]
        yield f"GTEx: {n_tissues} tissues of 4 to 20", prepared(gtex[np.hstack(rows)], "tissue")


def cell_cycle():
    """Cho's 384 yeast genes, each with its phase in ``var["phase"]``."""
    adata = em.read(_folder("cohorts") / "cho384.tsv.gz")
    adata.var["phase"] = pd.read_table(_folder("cohorts") / "cho384_genes.tsv")["phase"].to_numpy()
    return adata


def _bladder():
    code = (
        "data(bladderdata, package = 'bladderbatch');"
        "write.csv(Biobase::exprs(bladderEset), 'x.csv');"
        "write.csv(Biobase::pData(bladderEset)['cancer'], 'samples.csv')"
    )
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["Rscript", "-e", code], check=True, cwd=scratch, capture_output=True)
        return em.read(Path(scratch) / "x.csv", samples=Path(scratch) / "samples.csv")
