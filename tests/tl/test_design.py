import formulaic
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, strategies as st

import exprmap as em
from exprmap._axis import select
from exprmap._design import Sheet, StudyDesign
from exprmap._design.plan import model_matrix, stated_plan
from exprmap.core.stats.crosstab import is_nested

K = np.arange(24)
ARM = np.where(K < 12, "drug", "placebo")


def noise(seed=0, **columns):
    obs = pd.DataFrame(columns).rename(index=str)
    return AnnData(np.random.default_rng(seed).normal(size=(len(obs), 40)), obs=obs)


def roles(adata, label="arm", **options):
    em.tl.design(adata, label, **options)
    return em.get.design(adata).set_index("column")["role"]


def named(prefix, codes):
    return np.char.add(prefix, np.asarray(codes).astype(str))


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("patient", K // 3, "unit"),
        ("zz", named("q", K // 3), "unit"),
        ("patient", K % 12, "block"),
        ("zz", named("q", K % 12), "block"),
        ("zz", np.r_[named("q", K[:23] % 12), ["lost"]], "block"),
        ("plate", (K + 2) % 24 // 12, "block"),
        ("zz", (K + 2) % 24 // 12, "block"),
        ("time", np.array([6, 9])[K % 2], "factor"),
        ("time", np.where(K % 12 < 2, 0, 6 * (K % 2 + 1)) * (K < 22), "factor"),
        ("sex", np.where((K + 2) % 24 < 12, "F", "M"), "block"),
        ("sex", np.where(K < 12, "F", "M"), "unused"),
        ("channel", named("tmt", K // 12 * 4 + K % 4), "unused"),
        ("Experiment", named("SRX", K // 2), "unit"),
        ("Day", K // 12 * 7, "alias"),
        ("zz", np.where(K < 12, "A", "B"), "alias"),
        ("arm_run", np.char.add(ARM, named("_", K % 12 // 8)), "alias"),
        ("library_type", np.where(K < 12, "polyA", "RiboZero"), "unused"),
        ("sample_type", np.where(K < 12, "FFPE", "frozen"), "unused"),
        ("subtype", named("t", K // 6), "unused"),
        ("number of lanes", np.array([2, 2, 5, 6, 2])[K % 5], "unused"),
        ("overall survival", K % 2, "outcome"),
        ("tube", named("t", K), "unused"),
    ],
)
def test_each_column_gets_its_role(name, values, role):
    adata = noise(arm=ARM, **{name: values})
    assert roles(adata)[name] == role
    assert (name in adata.uns["design"]["formula"]) == (role in ("block", "factor"))
    assert adata.uns["design"]["unit"] == (name if role == "unit" else "")


@pytest.mark.parametrize("n", [6, 8, 12])
def test_chance_makes_no_blocks(n):
    rng = np.random.default_rng(n)
    columns = {f"RIN{k}": rng.choice(np.arange(7, 10.1, 1 / (1 + k % 2)), n) for k in range(50)}
    found = [roles(noise(arm=K[:n] % 2, RIN=values))["RIN"] for values in columns.values()]
    assert np.isin(found, ["block", "factor", "unit"]).sum() <= 1


@pytest.mark.parametrize(("n", "formula"), [(8, "~ a + b + a:b"), (4, "~ a + b")])
def test_two_labels_interact_where_there_is_room(n, formula):
    adata = noise(a=K[:n] % 2, b=K[:n] // 2 % 2, both=named("g", K[:n] % 4))
    assert roles(adata, ["a", "b"])["both"] == ("alias" if n == 8 else "unused")
    assert adata.uns["design"]["formula"] == formula


def test_a_formula_ends_all_guessing():
    adata = noise(arm=ARM, sex=K // 3 % 2, patient=K // 3, age=K**2 / 7, **{"a b": K % 3})
    with pytest.warns(em.ExprmapWarning, match="'patient' count as replicates"):
        found = roles(adata, None, formula="~ `a b` + age + sex * arm")
    expected = {"sex": "label", "arm": "label", "a b": "factor", "age": "covariate"}
    assert found.to_dict() == expected | {"patient": "unused"}
    em.tl.variance_explained(adata, n_permutations=9)
    table = em.get.variance_explained(adata).set_index("annotation")
    assert table.loc[["arm", "sex:arm"], "n_units"].tolist() == [24, 24]
    assert roles(adata, formula="~ sex + arm", unit="patient")["patient"] == "unit"
    em.tl.markers(adata, "arm")
    assert adata.uns["markers"]["params"]["unit"] == "patient"
    em.tl.markers(adata, "arm", block="none")
    assert adata.uns["markers"]["params"]["unit"] == ""


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ sex + plate + arm", "'plate', 'arm' cannot be told apart"),
        ("~ patient + arm", "pass it as `unit`"),
        ("~ site + arm", "'site' does not vary"),
        ("~ factor(age) * arm", "'age', 'arm' cannot be told apart"),
        ("~ sex", "lacks 'arm'"),
        ("~ sx + arm", "Did you mean 'sex'"),
        ("y ~ arm", "right side only"),
        ("~ arm + (1|patient)", "cannot be read"),
        ("~ arm + print(sex)", "computes nothing"),
    ],
)
def test_a_formula_that_cannot_be_fitted_names_its_fault(formula, message):
    adata = noise(arm=ARM, sex=K % 2, plate=K // 12, patient=K // 3, site="x", age=K**2 / 7)
    with pytest.raises(ValueError, match=message):
        em.tl.design(adata, "arm", formula=formula)


def test_names_are_never_evaluated(capsys):
    adata = noise(arm=ARM, **{"print('run')": K % 2, "plate`": K % 3})
    em.tl.design(adata, "arm")
    em.tl.markers(adata, "arm")
    assert set(adata.uns["markers"]["params"]["blocks"]) == {"print('run')", "plate`"}
    assert capsys.readouterr().out == ""


def test_lanes_of_one_library_count_once():
    rng = np.random.default_rng(0)
    libraries = rng.gamma(10, rng.lognormal(5, 1, 1500) / 10, (6, 1500))
    adata = AnnData(rng.poisson(libraries.repeat(2, axis=0)), obs={"arm": K[:12] // 6})
    em.pp.normalize(adata)
    em.tl.variance_explained(adata, n_permutations=99)
    em.tl.markers(adata, "arm")
    row = em.get.variance_explained(adata).iloc[0]
    assert row["n_units"] == 6
    assert row["p_value"] > 0.05
    assert adata.uns["markers"]["n_differential"] == 0


@given(st.integers(0, 10_000), st.booleans())
def test_any_sheet_gives_shuffles_that_keep_units_whole_and_in_their_strata(seed, named):
    rng = np.random.default_rng(seed)
    n = rng.integers(4, 30)
    subject = rng.integers(rng.integers(2, 12), size=n)
    label = np.where(rng.random(n) < 0.1, rng.integers(-1, 3, n), subject % 3)
    names = rng.permutation(["patient", "batch", "stage", "zz", "replicate"]).tolist()
    columns = [subject, *(rng.integers(-1, rng.integers(1, 6), n) for _ in range(4))]
    sheet = dict(zip(["arm", *names], [label, *columns], strict=True))
    adata = noise(**{name: np.where(codes < 0, np.nan, codes) for name, codes in sheet.items()})
    study = StudyDesign(select(adata), names[:2] if named else None)
    design = study.comparison("arm", label).replicates
    study.confounders("arm", design)
    shuffled = label[design.shuffled(rng)]
    np.testing.assert_array_equal(design.units < 0, label < 0)
    np.testing.assert_array_equal(shuffled < 0, label < 0)
    assert all(is_nested(design.units, codes) for codes in (label, shuffled, design.strata))
    strata, before, after = (codes[design.first_rows] for codes in (design.strata, label, shuffled))
    assert sorted(zip(strata, before, strict=True)) == sorted(zip(strata, after, strict=True))


@pytest.mark.parametrize("name", ["replicate", "clone", "litter"])
def test_replicates_that_are_numbered_anew_in_each_arm_count_once(name):
    adata = noise(arm=ARM, lane=K % 4 + 1, **{name: K % 12 // 4 + 1})
    em.tl.variance_explained(adata, "arm", n_permutations=9)
    assert em.get.variance_explained(adata).loc[0, "n_units"] == 6


@pytest.mark.parametrize(("formula", "patient"), [("~ arm", K // 3), ("~ patient + arm", K % 4)])
def test_a_formula_without_a_unit_names_the_patients_that_repeat(formula, patient):
    adata = noise(arm=ARM, patient=patient)
    with pytest.warns(em.ExprmapWarning, match="one 'patient' count as replicates"):
        em.tl.design(adata, formula=formula)
    em.tl.design(adata, formula=formula, unit="auto")
    em.tl.variance_explained(adata, "arm", n_permutations=9)
    assert em.get.variance_explained(adata).loc[0, "n_units"] == 8


def test_a_design_is_read_again_for_samples_that_it_did_not_see():
    adata = noise(arm=ARM, patient=K // 2)
    em.tl.design(adata, "arm", mask_obs=K % 2 == 0)
    with pytest.warns(em.ExprmapWarning, match="read again"):
        em.tl.variance_explained(adata, "arm", n_permutations=9)
    assert em.get.variance_explained(adata).loc[0, "n_units"] == 12


@pytest.mark.parametrize("formula", ["a * b", "a + a:b", "a * x", "a:x + b", "x * y", "a * b * x"])
def test_the_model_spans_what_formulaic_builds(formula):
    x, y = np.random.default_rng(0).normal(size=(2, 24))
    adata = noise(a=ARM, b=np.resize(list("uvw"), 24), x=x - x.mean(), y=y - y.mean())
    sheet = Sheet(select(adata))
    ours = np.c_[np.ones(24), model_matrix(stated_plan(f"~ {formula}", sheet, []).terms, sheet)]
    theirs = formulaic.model_matrix(formula, adata.obs).to_numpy(float)
    assert len({np.linalg.matrix_rank(m) for m in (ours, theirs, np.c_[ours, theirs])}) == 1
