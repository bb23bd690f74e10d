import numpy as np
import pytest
from anndata import AnnData

import exprmap as em
from exprmap.r._wire import checked

PROMISE = (
    '{ e <- new.env(); delayedAssign("x", stop("ran"), assign.env = e, eval.env = globalenv()); e }'
)
ACTIVE = '{ e <- new.env(); makeActiveBinding("x", sum, e); e }'


def packed(r, code):
    return r(f"rawToChar(serialize({code}, NULL, ascii = NA, version = 2))")[0]


@pytest.mark.parametrize(
    "code",
    [
        'list(NULL, NA, 1:3, pi, 1i, as.raw(1), c(a = "", b = NA, c = "a \\\\ \\u00e4\\n7"))',
        "Sys.time()",
        'GenomicRanges::GRanges("chr1:1-5")',
        "SummarizedExperiment::SummarizedExperiment(list(x = diag(2)))",
        "list2env(list(x = 1), parent = emptyenv())",
    ],
)
def test_data_passes(r, code):
    text = packed(r, code)
    assert checked(text, "it") == text


@pytest.mark.parametrize("code", ["sum", "identity", "list(a = y ~ x)", PROMISE, ACTIVE])
def test_code_from_a_file_never_reaches_r(r, code):
    adata = AnnData(np.eye(2), uns={"extra": {"r_object": packed(r, f"list(code = {code})")}})
    with pytest.raises(ValueError, match="which R might run"):
        em.r.to_r(adata)


@pytest.mark.parametrize(
    "damage", [("3\nabc", "2\nabc"), ("abc", "a c"), ("abc\n", ""), ("abc", "abc\n254")]
)
def test_text_that_r_would_read_otherwise_is_refused(r, damage):
    with pytest.raises(ValueError, match="which R might run"):
        checked(packed(r, '"abc"').replace(*damage), "it")
