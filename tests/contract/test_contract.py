"""Holds every tool to the behaviour that they all share. A tool joins through a `cases_*.py`."""

import inspect
import random
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import exprmap as em
from exprmap._provenance import why_stale
from tests.contract.case import cohort

CASES = [
    case
    for path in sorted(Path(__file__).parent.glob("cases_*.py"))
    for case in import_module(f"tests.contract.{path.stem}").CASES
]
# These exist to change the matrix, and have tests of their own.
TRANSFORMS = {"log2", "center", "collapse_probes", "combine", "normalize", "remove_batch"}
# These read no values, so those never make them stale. They have tests of their own too.
READ_NAMES_ONLY = {"annotate_genes", "design"}
# What these record is tested by its effects.
BOOKKEEPING = {"provenance", "exprmap_id", "maps", "leaf"}


def takes(case, name):
    return name in inspect.signature(case.tool).parameters


def for_each(condition=lambda case: True):
    return pytest.mark.parametrize(
        ("case", "axis"),
        [
            pytest.param(case, axis, id=f"{case.tool.__name__}-{axis}")
            for case in CASES
            if condition(case)
            for axis in case.axes
        ],
    )


def taking(name):
    return for_each(lambda case: takes(case, name))


def prepared(case, axis, adata=None, **options):
    adata = cohort() if adata is None else adata
    if case.before:
        case.before(adata, axis, **options)
    return adata


def call(case, axis, adata, /, **options):
    if takes(case, "axis"):
        options = {"axis": axis, **options}
    return case.tool(adata, **{**case.arguments(axis), **options})


def run(case, axis, adata=None, **options):
    """Run a tool and those before it, all with the same layer and masks."""
    shared = {name: options[name] for name in ("layer", "mask_obs", "mask_var") if name in options}
    adata = prepared(case, axis, adata, **shared)
    call(case, axis, adata, **options)
    return adata


def contents(adata):
    """Flatten everything but the expression values into {path: value}."""
    found = {}

    def walk(path, value):
        if isinstance(value, Mapping | pd.DataFrame):
            for name in (name for name in value if name not in BOOKKEEPING):
                walk((*path, name), value[name])
        else:
            found[path] = value.toarray() if sparse.issparse(value) else value

    for slot in ("obs", "var", "obsm", "varm", "obsp", "varp", "uns"):
        walk((slot,), getattr(adata, slot))
    return found


def assert_same(first, second, *, rtol=0.0):
    assert first.keys() == second.keys()
    for path, value in first.items():
        a, b = (
            pd.Series(np.asarray(v, dtype=object).ravel()).infer_objects()
            for v in (value, second[path])
        )
        assert a.isna().tolist() == b.isna().tolist(), path
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, b.astype(float), rtol=rtol, atol=rtol, err_msg=str(path))
        else:
            assert a.dropna().tolist() == b.dropna().tolist(), path


def without(found, *names):
    return {path: value for path, value in found.items() if not str(path[-1]).endswith(names)}


def test_every_tool_has_joined():
    public = set(em.tl.__all__) | set(em.pp.__all__)
    assert public - TRANSFORMS - READ_NAMES_ONLY == {case.tool.__name__ for case in CASES}


@for_each()
def test_documents_its_arguments_and_makes_options_keyword_only(case, axis):
    lines = inspect.getdoc(case.tool).splitlines()
    for name, parameter in inspect.signature(case.tool).parameters.items():
        assert name in lines
        if name in ("axis", "layer", "use_rep", "mask_obs", "mask_var", "key_added", "rng", "copy"):
            assert parameter.kind is parameter.KEYWORD_ONLY
    assert "Returns" in lines


@for_each()
def test_stores_params_and_leaves_the_values_alone(case, axis):
    adata = cohort()
    adata.layers["counts"], adata.raw = adata.X * 2, adata.copy()
    prepared(case, axis, adata)
    numpy_state, python_state = np.random.get_state()[1].copy(), random.getstate()  # noqa: NPY002
    assert call(case, axis, adata) is None
    params = adata.uns[case.key_on(axis)]["params"]
    assert (params["tool"], params["axis"]) == (case.tool.__name__, axis)
    if takes(case, "rng"):
        assert params["seed"] == 0
    for values in (adata.X, adata.raw.X, adata.layers["counts"] / 2):
        np.testing.assert_array_equal(values, cohort().X)
    assert [name for name in adata.layers if name] == ["counts"]
    np.testing.assert_array_equal(np.random.get_state()[1], numpy_state)  # noqa: NPY002
    assert random.getstate() == python_state


@for_each()
def test_copy_leaves_the_original(case, axis):
    adata = prepared(case, axis)
    untouched = contents(adata.copy())
    copied = call(case, axis, adata, copy=True)
    assert_same(contents(adata), untouched)
    assert_same(contents(copied), contents(run(case, axis)))


@for_each()
def test_results_survive_h5ad_and_a_second_run(case, axis, tmp_path):
    adata = run(case, axis)
    expected = contents(adata.copy())
    adata.write_h5ad(tmp_path / "saved.h5ad")
    reloaded = anndata.read_h5ad(tmp_path / "saved.h5ad")
    assert_same(contents(reloaded), expected)
    call(case, axis, reloaded)
    assert_same(contents(reloaded), expected)


@pytest.mark.parametrize("storage", ["csr", "csc_array", "view", "backed", "backed_sparse"])
@for_each()
def test_storage_makes_no_difference(case, axis, storage, tmp_path):
    adata = prepared(case, axis)
    if storage == "view":
        adata = adata[np.ones(adata.n_obs, bool)]
    elif storage != "backed":
        adata.X = (sparse.csc_array if storage == "csc_array" else sparse.csr_matrix)(adata.X)
    if storage.startswith("backed"):
        adata.write_h5ad(tmp_path / "backed.h5ad")
        adata = anndata.read_h5ad(tmp_path / "backed.h5ad", backed="r")
    call(case, axis, adata)
    assert_same(contents(adata), contents(run(case, axis)), rtol=1e-9)
    adata.file.close()


@taking("n_jobs")
def test_one_result_at_any_n_jobs(case, axis):
    assert_same(contents(run(case, axis, n_jobs=1)), contents(run(case, axis, n_jobs=3)))


@taking("rng")
def test_the_stored_seed_repeats_the_result(case, axis):
    first = run(case, axis, rng=np.random.default_rng(5))
    seed = first.uns[case.key_on(axis)]["params"]["seed"]
    assert_same(contents(first), contents(run(case, axis, rng=seed)))


@taking("layer")
def test_a_layer_stands_in_for_x(case, axis):
    adata = cohort()
    adata.layers["real"] = adata.X
    adata.X = np.random.default_rng(1).uniform(1, 9, adata.shape)
    found = contents(run(case, axis, adata, layer="real"))
    assert_same(without(found, "layer"), without(contents(run(case, axis)), "layer"))


@for_each(lambda case: takes(case, "mask_obs") and takes(case, "mask_var"))
def test_masks_act_as_a_subset_and_leave_missing_results(case, axis):
    masks = {"mask_obs": np.arange(36) != 4, "mask_var": np.arange(42) != 4}
    masked = run(case, axis, **masks)
    subset = run(case, axis, cohort()[masks["mask_obs"], masks["mask_var"]].copy())
    record = ("mask_obs", "mask_var")
    assert_same(
        without(contents(masked[masks["mask_obs"], masks["mask_var"]]), *record),
        without(contents(subset), *record),
    )
    for path, values in without(contents(masked), *record, "kind").items():
        if path[0] in ("obs", "var", "obsm", "varm") and values.dtype != bool:
            assert np.all(pd.isna(np.asarray(values, dtype=object)[4])), path


@for_each(lambda case: case.before and case.inherits)
def test_inherits_axis_layer_and_masks_after_saving(case, axis, tmp_path):
    adata = cohort()
    adata.layers["real"] = adata.X
    adata.X = np.random.default_rng(1).uniform(1, 9, adata.shape)
    adata.var["wanted"] = np.arange(42) != 4
    prepared(case, axis, adata, layer="real", mask_obs=np.arange(36) != 4, mask_var="wanted")
    adata.var["wanted"] = True
    adata.write_h5ad(tmp_path / "saved.h5ad")
    adata = anndata.read_h5ad(tmp_path / "saved.h5ad")
    call(case, axis, adata)
    kept = np.arange(36) != 4, np.arange(42) != 4
    record = ("mask_obs", "mask_var", "layer", "wanted")
    assert_same(
        without(contents(adata[kept]), *record),
        without(contents(run(case, axis, cohort()[kept].copy())), *record),
    )


@for_each()
def test_a_result_goes_stale_when_its_data_changes_and_only_then(case, axis, tmp_path):
    adata, key = run(case, axis), case.key_on(axis)
    same = adata[::-1, ::-1].copy()
    same.obs_names, same.var_names = "new" + same.obs_names, "new" + same.var_names
    same.X = sparse.csc_matrix(same.X, dtype=np.float32)
    same.write_h5ad(tmp_path / "saved.h5ad")
    assert why_stale(anndata.read_h5ad(tmp_path / "saved.h5ad"), key) is None
    subset = adata[1:, 1:]
    assert why_stale(subset, key)
    assert why_stale(subset, key, allow_subset=True) is None
    adata.X = adata.X[::-1]
    for frame in (adata.obs, adata.var):
        frame["kind"] = frame["kind"].array[::-1]
    assert why_stale(adata, key)


@taking("key_added")
def test_key_added_names_every_result(case, axis):
    adata = prepared(case, axis)
    earlier = contents(adata.copy())
    call(case, axis, adata, key_added="mine")
    added = contents(adata).keys() - earlier.keys()
    assert added
    # Edge support is stored beside the edges that it is about.
    assert all("mine" in path[1] or path[0] in ("obsp", "varp") for path in added)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("layer", "cuonts", "Did you mean 'counts'"),
        ("mask_obs", "knid", "Did you mean 'kind'"),
        ("mask_obs", "kind", "True or False"),
        ("mask_var", [True], "one value for each"),
        ("mask_var", np.zeros(42, bool), "selects no genes"),
        ("key_added", "a/b", "key_added"),
        ("axis", "genes", "axis"),
        ("rng", -1, "rng"),
        ("n_jobs", 0, "n_jobs"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(name, value, message):
    for case in (case for case in CASES if takes(case, name)):
        axis = case.axes[0]
        adata = prepared(case, axis)
        adata.layers["counts"] = adata.X
        untouched = contents(adata.copy())
        with pytest.raises(ValueError, match=message):
            call(case, axis, adata, **{name: value})
        assert_same(contents(adata), untouched)


@for_each()
def test_groups_are_numbered_text(case, axis):
    adata = run(case, axis)
    groups = getattr(adata, axis).get(case.key_on(axis))
    assert case.key_on(axis) in adata.uns
    if groups is not None and isinstance(groups.dtype, pd.CategoricalDtype):
        names = groups.cat.categories.tolist()
        assert names == [str(k + 1) for k in range(len(names))]
        if not case.tool.__name__.startswith("som"):
            assert groups.value_counts(sort=False).is_monotonic_decreasing
