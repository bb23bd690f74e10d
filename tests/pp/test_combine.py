import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import exprmap as em
from exprmap._lookup.gene_tables import gene_column
from exprmap.cli import app

KINDS = np.arange(24) % 2


@pytest.fixture(scope="module")
def studies():
    """Counts by Ensembl id, and logs of a far wider spread by symbol, with 70 genes shared."""
    rng = np.random.default_rng(0)
    genes = pd.DataFrame({field: gene_column("human", field) for field in ("ensembl", "symbol")})
    genes = genes[genes["symbol"].str.fullmatch(r"SLC\d+A\d+") & (genes["ensembl"].str.len() == 15)]
    genes = genes.drop_duplicates("symbol")[:90]
    effect = np.outer(KINDS, rng.normal(0, 0.6, 90))
    logs = rng.normal(0, 0.3, (2, 24, 90)) + np.stack([effect, 2 * effect])
    counts = rng.poisson(2 ** (logs[0] + rng.normal(10, 1.5, 90))).astype(float)
    obs = pd.DataFrame({"kind": np.array(["a", "b"])[KINDS]}, [f"s{k}" for k in range(24)])
    seq = AnnData(
        counts, obs.assign(grade=np.arange(24) % 3), pd.DataFrame(index=genes["ensembl"].tolist())
    )
    array = AnnData(
        4 * logs[1] + 8,
        obs.assign(grade=list("012012012012012012012x12")),
        pd.DataFrame(index=genes["symbol"].tolist()),
    )
    return {"seq": seq[:, :80].copy(), "array": array[:, 10:].copy()}


def test_tables_are_normalised_each_by_itself_and_joined_across_kinds_of_id(studies, tmp_path):
    both = em.pp.combine(studies)
    assert both.var_names.tolist() == studies["array"].var_names[:70].tolist()
    assert both.obs_names[[0, 24]].tolist() == ["seq_s0", "array_s0"]
    assert both.obs["study"].tolist() == ["seq"] * 24 + ["array"] * 24
    np.testing.assert_allclose(both.X[:24], em.pp.normalize(studies["seq"], copy=True).X[:, 10:])
    np.testing.assert_allclose(both.X[24:], studies["array"].X[:, :70])
    assert not studies["seq"].uns
    em.write(both, tmp_path / "both.h5ad")


def test_the_most_variable_row_stands_for_a_gene(studies):
    probes = studies["array"][:, [0, 1, 2, 3]].copy()
    probes.var_names, probes.var["symbol"] = list("wxyz"), studies["array"].var_names[[0, 0, 1, 2]]
    probes.X[:, 0] = 8 + 0.1 * KINDS
    np.testing.assert_allclose(em.pp.combine([studies["array"], probes]).X[24:], probes.X[:, 1:])


def test_what_cannot_be_joined_is_refused(studies):
    with pytest.raises(ValueError, match="two or more"):
        em.pp.combine(studies["seq"])
    with pytest.raises(ValueError, match="another `key`"):
        em.pp.combine(studies, key="kind")
    with pytest.raises(ValueError, match="share 0 genes"):
        em.pp.combine([studies["seq"][:, :10], studies["array"]])


def test_combat_is_chosen_only_where_the_spreads_differ(studies):
    both = em.pp.combine(studies)
    both.obs["half"] = np.arange(48) % 4 < 2
    for batch, method in [("study", "combat"), ("half", "linear")]:
        corrected = em.pp.remove_batch(both, batch, method="auto", copy=True)
        assert corrected.uns["remove_batch"]["params"]["method"] == method
    # A gene that one study never saw is beyond ComBat, and is shifted.
    both.X[:24, 0] = 0
    em.pp.remove_batch(both, "study", method="auto")
    assert both.X[:24, 0].mean() == pytest.approx(both.X[24:, 0].mean())


def test_the_report_tells_of_a_study_that_equal_means_do_not_remove(studies):
    analysed = em.report.analyze(
        em.pp.combine(studies), "kind", batch_method="linear", n_restarts=1
    )
    found = em.report.findings(analysed).set_index("id")
    assert found.loc["batch", "headline"] == "The effect of 'study' was only partly removed."
    assert "of the variance within 'study'" in found.loc["label:kind", "detail"]


def test_the_command_joins_tables_and_checks_each_by_itself(studies, tmp_path):
    arguments = ["run", "-o", str(tmp_path / "out"), "--label", "kind", "--restarts", "1"]
    for name, adata in studies.items():
        table = adata.to_df().T
        if name == "seq":
            table["s3"] //= 2000
        table.to_csv(tmp_path / f"{name}.csv")
        adata.obs[["kind"]].to_csv(tmp_path / f"{name}_sheet.csv")
        arguments += [f"{tmp_path / name}.csv", "--samples", f"{tmp_path / name}_sheet.csv"]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    result = em.read(tmp_path / "out" / "result.h5ad")
    assert (
        "'seq_s3' failed" in em.report.findings(result).set_index("id").loc["quality", "headline"]
    )
    used = result.obs.dropna(subset="consensus")
    assert len(used) == 47
    assert adjusted_rand_score(used["kind"], used["consensus"]) == 1
