import exprmap as em
from tests.contract.case import Case

CASES = [
    Case(
        em.tl.variance_explained,
        "variance_explained",
        lambda axis: {"columns": "kind", "n_permutations": 120},
        axes=("obs",),
    ),
    Case(em.tl.hidden_factors, "hidden_factors", lambda axis: {"label": "kind"}, axes=("obs",)),
]
