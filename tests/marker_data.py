"""Small experiments with known markers and time courses."""

import numpy as np
import pandas as pd
from anndata import AnnData


def experiment(n_genes=300, groups="abc", n_donors=4, seed=0):
    """Each donor in each group; genes 0 to 9 are raised in the first, 10 to 19 in the second."""
    rng = np.random.default_rng(seed)
    group, donor = np.indices((len(groups), n_donors)).reshape(2, -1)
    levels = rng.uniform(3, 12, n_genes)
    spread = np.sqrt(4 / rng.chisquare(4, n_genes)) / levels
    x = levels + spread * (
        rng.normal(size=(len(group), n_genes)) + rng.normal(size=(n_donors, n_genes))[donor]
    )
    x += 3 * (group[:, None] == np.arange(n_genes) // 10)
    obs = {"group": np.array(list(groups))[group], "donor": [f"d{k}" for k in donor]}
    return AnnData(
        x,
        pd.DataFrame(obs, index=[f"s{k}" for k in range(len(x))]),
        pd.DataFrame(
            {"symbol": [f"Sym{k}" for k in range(n_genes)]}, [f"g{k}" for k in range(n_genes)]
        ),
    )


def course(times):
    """Two strains at three times, twice each. Genes 0 to 9 rise, and 10 to 19 tell the strain."""
    strain, step, replicate = np.indices((2, 3, 2)).reshape(3, -1)
    noise = np.random.default_rng(0).normal(8, 0.1, (12, 20))
    adata = AnnData(noise + np.repeat(np.column_stack([step, strain]), 10, axis=1))
    adata.obs["replicate"] = [f"r{k}" for k in replicate]
    adata.obs["strain"] = np.array(["wt", "mut"])[strain]
    adata.obs["when"] = pd.Series(times).array[step]
    adata.var["module"] = np.repeat(["rising", "strain"], 10)
    return adata


def factorial(n_genes=600):
    """Counts in uneven cells. The drug raises genes 0 to 19 in WT alone, and 20 to 59 in both."""
    rng, k = np.random.default_rng(0), np.arange(14)
    drug, ko, genes = k % 2 == 1, k >= 8, np.arange(n_genes)
    raised = drug[:, None] & (genes < 60) & ~(ko[:, None] & (genes < 20))
    means = rng.lognormal(4, 2, n_genes) * (1 + k[:, None] / 8) * (1 + 7 * raised)
    shapes = rng.uniform(5, 50, n_genes)
    obs = {
        "genotype": np.where(ko, "KO", "WT"),
        "drug": np.where(drug, "drug", "vehicle"),
        "batch": [f"b{number}" for number in k // 2 % 2],
        "age": rng.normal(50, 10, 14),
    }
    return AnnData(
        rng.poisson(rng.gamma(shapes, means / shapes)).astype(float),
        pd.DataFrame(obs, index=[f"s{number}" for number in k]),
        pd.DataFrame(index=[f"g{number}" for number in genes]),
    )
