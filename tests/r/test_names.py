import runpy
from pathlib import Path

import pytest

from exprmap.r._names import functions, in_r_terms, python_arguments


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("Pass `mask_var` or `key_added`.", "Pass `subset_row` or `name`."),
        ("Run tl.tsne first, then pp.log2.", "Run runTsneMap() first, then runLog2()."),
        ("Read it with `read_gmt`.", "Read it with `readGMT()`."),
        (
            "The sample's 'tl.tsne `layer` obs' is None",
            "The sample's 'tl.tsne `layer` obs' is NULL",
        ),
        ("There is no 'a' in obsm.", "There is no 'a' in reducedDims."),
        ('``obsm["X_tsne"]``', '`reducedDim(x, "tsne")`'),
        ('``varm["X_sgi"]``', "`rowData(x)$X_sgi`"),
        ('``uns["ssp"]["sweep"]``', "`metadata(x)$ssp$sweep`"),
        ('``axis="var"`` and ``n_pcs=None``', '`axis="genes"` and `n_pcs=NULL`'),
    ],
)
def test_text_is_put_in_r_terms(python, r):
    assert in_r_terms(python) == r


def test_no_two_functions_share_an_r_name():
    assert len(set(functions().values())) == len(functions())


def test_an_r_name_means_what_the_function_has():
    assert python_arguments("tl.kmeans", {"name": "k"}) == {"key_added": "k"}
    assert python_arguments("io.write_selection", {"name": "k"}) == {"name": "k"}
    assert python_arguments("tl.project", {"x": 1}) == {"new": 1}


@pytest.mark.parametrize("name", ["public_names.py", "generate.py"])
def test_the_generated_code_is_current(name):
    script = Path(__file__).parents[2] / "r-wrapper/tools" / name
    generated = runpy.run_path(str(script))["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert not stale, "Run r-wrapper/tools/sync."
