import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from scipy import sparse

from exprmap.core.stats.gene_tests import f_test, residual_variances, voom, well_counted
from exprmap.core.stats.linear import Fit, Model, residual_df, unit_means

VOOM = """
suppressMessages(library(edgeR)); table <- read.csv(commandArgs(TRUE)); counts <- t(table[, -(1:3)])
design <- model.matrix(~ factor(table$donor) + table$age + factor(table$group))
keep <- filterByExpr(counts, group = table$group)
fit <- eBayes(lmFit(voom(counts[keep, ], design, lib.size = colSums(counts)), design))
found <- topTable(fit, coef = ncol(design), number = Inf, sort.by = "none")
write.csv(data.frame(gene = which(keep) - 1, slope = found$logFC, p = found$P.Value))
"""


@given(st.integers(0, 10_000), st.booleans(), st.booleans(), st.booleans())
def test_a_fit_in_blocks_equals_least_squares(seed, weighted, incomplete, as_sparse):
    rng = np.random.default_rng(seed)
    strata, x = rng.integers(3, size=16), rng.normal(size=(16, 4))
    x[:, 2] = x[:, 0] - 2 * x[:, 1]
    y = rng.normal(size=(16, 5)) * rng.integers(2, size=(16, 5))
    y[:8][(rng.random((8, 5)) < 0.2) & incomplete] = np.nan
    weights = rng.uniform(0.2, 5, y.shape) if weighted else None
    model, stored = Model(x, strata), sparse.csr_matrix(y) if as_sparse else y
    fit = Fit.of(
        model.sums(rows, stored[rows], None if weights is None else weights[rows])
        for rows in (slice(8), slice(8, 11), slice(11, 16))
    )
    last = fit.given(3)
    for gene in range(5):
        known = ~np.isnan(y[:, gene])
        root = np.sqrt(weights[known, gene]) if weighted else np.ones(known.sum())
        whole, values = np.c_[np.eye(3)[strata], x][known] * root[:, None], y[known, gene] * root
        slopes, _, rank, _ = np.linalg.lstsq(whole, values, rcond=1e-9)
        np.testing.assert_allclose(model.fitted(fit)[known, gene] * root, whole @ slopes, atol=1e-7)
        assert last.coefficients[gene, 0] == pytest.approx(slopes[-1], abs=1e-7)
        assert (last.df - last.rank)[gene] == known.sum() - rank
        left = np.sum(np.square(values - whole @ slopes))
        assert (last.squares - last.explained)[gene] == pytest.approx(left, abs=1e-7)


def test_units_are_averaged_across_blocks_over_the_values_they_have():
    values = np.array([[1, 2], [3, np.nan], [5, 6], [7, 8], [9, 9]])
    parts = [(rows, values[rows]) for rows in (slice(2), slice(2, 5))]
    units = unit_means(parts, np.array([0, 1, 2, 1, -1]))
    found = {
        unit: row.tolist() for some, means in units for unit, row in zip(some, means, strict=True)
    }
    assert found == {0: [1, 2], 1: [5, 8], 2: [5, 6]}


def test_nested_terms_cost_no_further_degrees_of_freedom():
    k = np.arange(12)
    assert residual_df([k // 6, k // 3, k % 3, k * 0.5]) == 12 - 6


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_counts_are_filtered_weighted_and_tested_as_by_edger_and_limma(tmp_path):
    rng, k = np.random.default_rng(0), np.arange(12)
    donor, group, age = k % 4, k // 4, rng.normal(size=12)
    means = rng.lognormal(3, 2, 600) * rng.lognormal(0, 0.3, (3, 600))[group] * (1 + k[:, None] / 6)
    counts = rng.poisson(rng.gamma(10, means / 10)).astype(float)
    sheet = pd.DataFrame({"donor": donor, "age": age, "group": group})
    sheet.join(pd.DataFrame(counts)).to_csv(tmp_path / "x.csv", index=False)
    done = subprocess.run(
        ["Rscript", "-e", VOOM, tmp_path / "x.csv"], capture_output=True, check=False
    )
    if b"no package" in done.stderr:
        pytest.skip("needs edgeR")
    limma = pd.read_csv(io.BytesIO(done.stdout))

    genes = np.flatnonzero(well_counted([(k, counts)], counts.sum(axis=1), 4))
    np.testing.assert_array_equal(genes, limma["gene"])
    model = Model(np.c_[age, group == 1, group == 2], donor)
    fit = voom(lambda: [(k, counts[:, genes])], counts.sum(axis=1), model).given(2)
    np.testing.assert_allclose(fit.coefficients[:, 0], limma["slope"], atol=1e-6)
    p_values = f_test(fit, *residual_variances(fit, trend=False))
    np.testing.assert_allclose(p_values, limma["p"], rtol=1e-6)
