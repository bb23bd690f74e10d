import exprmap as em
from tests.contract.case import Case

CASES = [
    Case(em.tl.markers, "markers", lambda axis: {"groupby": "kind"}, axes=("obs",)),
    Case(em.tl.contrasts, "contrasts", lambda axis: {"contrasts": "kind"}, axes=("obs",)),
]
