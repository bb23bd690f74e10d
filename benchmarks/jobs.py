"""Whole jobs on all cores, by the clock, beside the usual way in R.

Usage: python benchmarks/jobs.py [small] [cohorts] [paper]
The small job is also timed on `cerebellum` if EXPRMAP_REFERENCE_DATA names the reference data.
"""

import logging
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from _common import duration, gigabytes, in_fresh_process, machine, print_table, timed
from _simulated import cohort
from _steps import step_seconds

import exprmap as em

N_REPEATS = 3


def beside_r(counts, samples, label, folder):
    """Time whole processes in turn, and take the medians after a first round."""
    ours = [sys.executable, "-m", "exprmap", "run", counts, "--samples", samples, "--label", label]
    ours += ["-o", f"{folder}/out", "--force"]

    def script(name):
        return ["Rscript", Path(__file__).with_name(name), counts, samples, label, folder]

    commands = ours, script("deseq2.R"), [*ours, "--no-figures"], script("limma.R")
    run = partial(subprocess.run, check=True, capture_output=True, cwd=folder)
    run(ours)
    rounds = [[timed(partial(run, c)).seconds for c in commands] for _ in range(N_REPEATS)]
    for own, theirs in np.median(rounds, axis=0).reshape(2, 2):
        yield from (duration(own), duration(theirs), f"{theirs / own:.2f}x")


def small():
    def rows(folder):
        adata = cohort(24, 30_000, n_classes=3)
        adata.X = np.random.default_rng(0).poisson(2 ** (adata.X - 3))
        files = f"{folder}/counts.tsv", f"{folder}/samples.tsv"
        adata.to_df().T.to_csv(files[0], sep="\t", index_label="gene")
        adata.obs.to_csv(files[1], sep="\t", index_label="sample")
        yield "Simulated, 24 x 30,000", *beside_r(*files, "tissue", folder)
        if home := os.environ.get("EXPRMAP_REFERENCE_DATA"):
            stem = Path(home, "experiments/cerebellum").resolve()
            files = f"{stem}.tsv.gz", f"{stem}_samples.tsv"
            yield "`cerebellum`, 22 x 41,786", *beside_r(*files, "time", folder)

    with tempfile.TemporaryDirectory() as folder:
        pairs = ["`exprmap run`", "DESeq2", "Gain", "With `--no-figures`", "limma-voom", "Gain"]
        print_table(["Counts", *pairs], rows(folder))


def analysis(adata):
    with step_seconds() as seconds:
        em.report.analyze(adata, "tissue")
    return ", ".join(f"`{name[3:]}` {duration(spent)}" for name, spent in seconds.most_common(3))


def paper_job(adata):
    """The job of Taskesen and Reinders 2016."""
    em.tl.tsne(adata, n_restarts=1000 if adata.n_obs > 1000 else 2)
    em.tl.dbscan(adata)
    em.tl.enrichment(adata, "dbscan", "tissue")
    em.tl.outliers(adata, "tissue", "dbscan")
    return ""


def after_warm_up(job, simulate, warm_up, size):
    warnings.simplefilter("ignore")
    logging.getLogger("exprmap").setLevel(logging.ERROR)
    job(simulate(*warm_up))
    return timed(partial(job, simulate(*size)))


def line(title, *work):
    timing, peak = in_fresh_process(after_warm_up, *work)
    return title, duration(timing.seconds), gigabytes(peak), timing.result


def large(title, jobs):
    print_table([title, "Time", "Peak memory", "Longest steps"], (line(*job) for job in jobs))


def cohorts():
    jobs = [
        ("1,600 (0.20 GB)", analysis, cohort, (1200, 500), (1600, 16_000, 25)),
        ("16,000 (2.05 GB)", analysis, cohort, (10_500, 100), (16_000, 16_000, 25)),
    ]
    large("`report.analyze`, samples x 16,000 genes", jobs)


def paper():
    title = "1,000 restarts, DBSCAN, enrichment, outliers"
    large("1,641 x 16,142", [(title, paper_job, cohort, (300, 500), (1641, 16_142, 25))])


if __name__ == "__main__":
    tables = {"small": small, "cohorts": cohorts, "paper": paper}
    print(machine(), end="\n\n")
    for name in sys.argv[1:] or tables:
        tables[name]()
