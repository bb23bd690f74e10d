"""Contrasts: agreement with the usual edgeR and voom script, false findings, and speed.

Run as `python benchmarks/contrasts.py [voom STUDY ...|null|speed]`. `voom` and `null` need
EXPRMAP_REFERENCE_DATA, and `voom` and `speed` need R with edgeR.
"""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from anndata import AnnData

import exprmap as em

DATA = Path(os.environ.get("EXPRMAP_REFERENCE_DATA", "."))
# The genes are filtered by the design, or else by the group. Both are usual.
VOOM = """
suppressMessages(library(edgeR)); formula <- as.formula(commandArgs(TRUE)[1])
sheet <- read.csv("sheet.csv", colClasses = "factor"); group <- tail(all.vars(formula), 1)
sheet[[group]] <- relevel(sheet[[group]], commandArgs(TRUE)[3])
counts <- matrix(readBin("counts", "double", file.size("counts") / 8), ncol = nrow(sheet))
rownames(counts) <- seq_len(nrow(counts)) - 1; design <- model.matrix(formula, sheet)
for (by in commandArgs(TRUE)[-(1:3)]) {
    start <- proc.time()
    keep <- if (by == "group") filterByExpr(counts, group = sheet[[group]]) else
        filterByExpr(counts, design)
    y <- calcNormFactors(DGEList(counts[keep, ])); normalised <- proc.time()
    fit <- eBayes(lmFit(voom(y, design), design))
    found <- topTable(fit, paste0(group, commandArgs(TRUE)[2]), Inf, p.value = 0.05)
    cat(sum((proc.time() - start)[1:2]), sum((proc.time() - normalised)[1:2]), rownames(found))
    cat("\\n")
}
"""


def in_r(adata, *filters):
    """Yield the script's CPU seconds, those of limma alone, and the first contrast's genes."""
    row = em.get.contrasts(adata, part="summary").iloc[0]
    with tempfile.TemporaryDirectory() as folder:
        adata.obs.to_csv(Path(folder, "sheet.csv"), float_format="%g")
        np.ascontiguousarray(adata.X, float).tofile(Path(folder, "counts"))
        command = ["Rscript", "-e", VOOM, row["formula"], row["level"], row["reference"], *filters]
        for line in subprocess.check_output(command, cwd=folder, text=True).splitlines():
            whole, limma, *genes = line.split()
            yield float(whole), float(limma), set(adata.var_names[list(map(int, genes))])


def voom(*names):
    expected = json.loads((DATA / "studies/expected.json").read_text())
    for name in names or expected:
        path = DATA / "studies" / name
        adata = em.read(f"{path}.tsv.gz", samples=f"{path}_samples.tsv")
        try:
            em.tl.contrasts(adata, expected[name]["label"][0])
        except ValueError:
            continue
        row = em.get.contrasts(adata, part="summary").iloc[0]
        # The script knows nothing of units, or of lanes that repeat a library.
        if row["method"] == "voom" and f" {adata.n_obs} samples" in row["compared"]:
            ours = set(em.get.contrasts(adata, contrast=row["contrast"], n_top=10**6)["gene"])
            overlaps = [
                f"{len(theirs):6} {len(ours & theirs) / max(len(ours | theirs), 1):.3f}"
                for *_, theirs in in_r(adata, "design", "group")
            ]
            print(f"{name:18} {len(ours):6} genes; theirs and Jaccard:", *overlaps, flush=True)


def null(n_draws=100):
    """Draw three against three from one strain of yeast, less the study's bad replicates."""
    rng, path = np.random.default_rng(0), DATA / "experiments/yeast_snf2"
    yeast = em.read(f"{path}.tsv.gz", samples=f"{path}_samples.tsv")
    yeast = yeast[~yeast.obs_names.isin(Path(f"{path}_bad_replicates.txt").read_text().split())]
    for strain in yeast.obs["strain"].unique():
        counts, n_found = np.array(yeast[yeast.obs["strain"] == strain].X), 0
        for _ in range(int(n_draws)):
            drawn = AnnData(rng.choice(counts, 6, replace=False))
            drawn.obs["arm"] = list("aaabbb")
            em.tl.contrasts(drawn)
            n_found += len(em.get.contrasts(drawn, n_top=1))
        print(f"{strain}: {n_found} of {n_draws} draws have a gene")


def speed():
    rng = np.random.default_rng(0)
    means = rng.lognormal(5, 1.5, 20_000) * rng.lognormal(0, 0.3, (1000, 1))
    adata = AnnData(rng.poisson(rng.gamma(10, means / 10)).astype(np.float32))
    adata.obs = adata.obs.assign(arm=list("ab") * 500, batch=np.repeat(list("wxyz"), 250))
    for _ in range(3):
        start = time.process_time()
        em.tl.contrasts(adata, "arm")
        print(f"exprmap: {time.process_time() - start:.1f} CPU s")
    tracemalloc.start()
    em.tl.contrasts(adata, "arm")
    print(f"peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:,.0f} MB")
    print("R: {:.1f} CPU s, of which voom to topTable {:.1f}".format(*next(in_r(adata, "design"))))
    print(f"PyDESeq2: {by_pydeseq2(adata):.1f} CPU s")


def by_pydeseq2(adata):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    start, counts = time.process_time(), adata.to_df().astype(int)
    study = DeseqDataSet(
        counts=counts, metadata=adata.obs, design="~ batch + arm", n_cpus=1, quiet=True
    )
    study.deseq2()
    DeseqStats(study, ["arm", "b", "a"], n_cpus=1, quiet=True).summary()
    return time.process_time() - start


if __name__ == "__main__":
    logging.getLogger("exprmap").setLevel(logging.WARNING)
    parts = {part.__name__: part for part in (voom, null, speed)}
    for chosen in sys.argv[1:2] or parts:
        parts[chosen](*sys.argv[2:])
