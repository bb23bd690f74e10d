"""Whether tl.hidden_factors finds a recorded factor again, once its column is withheld.

Set EXPRMAP_REFERENCE_DATA to the folder of public data.
"""

import logging

import pandas as pd
from _common import print_table
from studies import read

import exprmap as em

# Each study's label, and the column to withhold.
WITHHELD = {
    "studies/pasilla": ("condition", "type"),
    "studies/bottomly": ("strain", "experiment.number"),
    "studies/heart": ("group", "LibrarySelection"),
    "studies/arab": ("Treat", "Time"),
    "experiments/airway": ("dex", "celltype"),
}


def rows():
    for name, (label, column) in WITHHELD.items():
        adata = read(name)
        withheld, adata.obs = adata.obs[column], adata.obs[[label]]
        em.pp.normalize(adata, key_added="log")
        em.tl.hidden_factors(adata, label, layer="log")
        scores = pd.Series(adata.obsm["X_hidden_factors"][:, 0], adata.obs_names)
        r_squared = scores.groupby(withheld, observed=True).transform("mean").var() / scores.var()
        share = em.get.hidden_factors(adata)["share"][0]
        yield name.partition("/")[2], column, f"{share:.0%}", f"{r_squared:.2f}"


if __name__ == "__main__":
    logging.getLogger("exprmap").setLevel(logging.ERROR)
    print_table(["Study", "Withheld", "First factor's share", "Its R² with the column"], rows())
