import exprmap as em
from tests.contract.case import Case


def follow_up(adata, axis, **options):
    number = adata.obs_names.str[1:].astype(int)
    adata.obs["months"], adata.obs["died"] = number * 7 % 23 + 0.5, number % 4 > 0


CASES = [
    Case(
        em.tl.survival,
        "survival",
        lambda axis: {"groupby": "kind", "time": "months", "event": "died"},
        follow_up,
        axes=("obs",),
        inherits=False,
    ),
    Case(
        em.tl.variance_explained,
        "variance_explained",
        lambda axis: {"columns": "kind", "n_permutations": 120},
        axes=("obs",),
    ),
    Case(em.tl.hidden_factors, "hidden_factors", lambda axis: {"label": "kind"}, axes=("obs",)),
]
