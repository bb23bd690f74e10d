"""Runs the searches on a real Dask cluster of two processes, on loopback."""

import operator
import os
import signal
import threading
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import exprmap as em
from exprmap._utils.messages import logger, progress_to
from exprmap._utils.parallel import run_tasks
from tests.cli.test_run import exprmap
from tests.contract.case import cohort
from tests.contract.test_contract import assert_same, contents
from tests.quality.tables import annotated, counts

distributed = pytest.importorskip("distributed")
# Dask leaves the sockets of a killed worker to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def searches():
    adata = cohort()
    em.tl.kmeans(adata, 3)
    em.tl.tsne(adata, n_restarts=40)
    em.tl.ssp(adata, "kmeans")
    em.tl.dbscan(adata)
    em.pp.select_differential(adata, "kind", n_top=9)
    em.tl.minigroups(adata, mask_var="differential")
    em.tl.purity(adata, "minigroup", "kind")
    em.tl.stability(adata, "minigroup")
    return contents(adata)


class Counted:
    """Counts how often it has been unpickled in this process."""

    arrivals = 0

    def __reduce__(self):
        return arrive, ()


def arrive():
    Counted.arrivals += 1
    return Counted()


def process_and_arrivals(shared, task):
    np.linalg.svd(np.random.default_rng(task).normal(size=(200, 200)))
    return os.getpid(), Counted.arrivals


def test_the_data_reaches_each_worker_once(client):
    # Dask's memory manager drops a worker's copy whenever that worker has no task for a moment.
    client.amm.stop()
    with joblib.parallel_config(backend="dask"):
        seen = set(run_tasks(process_and_arrivals, Counted(), range(60), distribute=True))
    assert {process for process, _ in seen} <= set(client.run(os.getpid).values())
    assert {arrivals for _, arrivals in seen} == {1}


def test_a_cluster_gives_the_local_result(client):
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        remote = searches()
    assert len(stream.data) > 20
    assert_same(remote, searches())


@pytest.mark.parametrize(
    "tool",
    [
        em.tl.consensus,
        partial(em.tl.variance_explained, columns=["kind"]),
        partial(em.tl.associations, groupby="half", columns=["kind"]),
        partial(em.tl.enrichment, groupby="half", label="kind", block="half"),
    ],
)
def test_each_resampling_tool_runs_there(client, tool):
    adata = cohort()
    adata.obs["half"] = np.repeat(["first", "second"], 18)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        remote = tool(adata, copy=True)
    assert stream.data
    assert_same(contents(remote), contents(tool(adata, copy=True)))


def test_the_analysis_finds_the_same_on_the_workers(client, tmp_path, monkeypatch):
    data = annotated(counts(30, 300))
    data.obs["plate"] = np.arange(30) % 3
    data.write_h5ad(tmp_path / "counts.h5ad")
    options = {"batch": "plate", "n_genes": 100, "n_restarts": 1}
    local = em.report.analyze(data, "group", **options)
    monkeypatch.setattr("exprmap._utils.matrices.LARGE", 1000)
    monkeypatch.setattr("exprmap._utils.matrices.VALUES_PER_BLOCK", 3000)
    lazy = em.read(tmp_path / "counts.h5ad", lazy=True)
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream() as stream:
        remote = em.report.analyze(lazy, "group", **options)
    assert stream.data
    assert list(remote.obs["consensus"]) == list(local.obs["consensus"])
    assert em.report.findings(remote).to_dict() == em.report.findings(local).to_dict()


def test_killing_the_worker_that_holds_the_data_changes_nothing(client):
    killed = []

    def kill_once(description, done, total):
        holders = [at for key, at in client.who_has().items() if key.startswith("exprmap-data")]
        if description == "t-SNE maps" and done < total and not killed:
            killed.append(client.run(os.getpid)[holders[0][0]])
            os.kill(killed[0], signal.SIGKILL)

    with joblib.parallel_config(backend="dask"), progress_to(kill_once):
        remote = em.tl.tsne(cohort(), n_restarts=600, copy=True)
    assert killed
    assert_same(contents(remote), contents(em.tl.tsne(cohort(), n_restarts=600, copy=True)))


def test_passes_run_on_the_workers_and_survive_the_loss_of_one(client, tmp_path, monkeypatch):
    monkeypatch.setattr("exprmap._utils.matrices.LARGE", 1000)
    monkeypatch.setattr("exprmap._utils.matrices.VALUES_PER_BLOCK", 600)
    data = annotated(counts(30, 300))
    data.write_h5ad(tmp_path / "counts.h5ad")
    lazy, killed = em.read(tmp_path / "counts.h5ad", lazy=True), []
    client.wait_for_workers(2)

    def kill_once(description, done, total):
        if description == "Finding size factors" and not killed:
            killed.append(next(iter(client.run(os.getpid).values())))
            os.kill(killed[0], signal.SIGKILL)

    with monkeypatch.context() as patch, progress_to(kill_once):
        # Only this process is kept from reading the file.
        patch.setattr("exprmap._utils.matrices.Hdf5Array.__getitem__", None)
        em.pp.normalize(lazy)
        em.pp.select_variable(lazy, n_top=100)
        em.tl.consensus(lazy, mask_var="variable")
    assert killed
    em.pp.normalize(data)
    em.pp.select_variable(data, n_top=100)
    em.tl.consensus(data, mask_var="variable")
    # The workers cut their chunks into blocks of the usual size, and so round sums differently.
    pd.testing.assert_frame_equal(lazy.obs, data.obs, rtol=1e-12)
    pd.testing.assert_frame_equal(lazy.var, data.var, rtol=1e-12)


def test_a_cluster_of_one_thread(client, monkeypatch):
    monkeypatch.setattr(client, "ncores", lambda: {"the last worker": 1})
    with joblib.parallel_config(backend="dask"):
        assert list(run_tasks(operator.add, 10, range(3), distribute=True)) == [10, 11, 12]


SAID = threading.Event()


def once_said(shared, task):
    return task if task == 0 or SAID.wait(60) else None


def test_a_run_says_when_its_last_worker_is_gone_and_goes_on_with_a_new_one(monkeypatch):
    monkeypatch.setattr("exprmap._utils.parallel._SECONDS_BETWEEN_CHECKS", 0.05)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    said = []
    with (
        # A thread for each task, as Dask may start those that wait before the first.
        distributed.LocalCluster(1, threads_per_worker=4, processes=False, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        monkeypatch.setattr(
            logger, "warning", lambda text: (said.append(text), SAID.set(), cluster.scale(1))
        )
        # Without the message, nothing else would end the wait.
        (rescue := threading.Timer(60, cluster.scale, [1])).start()
        results = run_tasks(once_said, None, range(4), distribute=True)
        first = next(results)
        cluster.scale(0)
        assert [first, *results] == [0, 1, 2, 3]
        rescue.cancel()
    assert "no workers left" in said[0]


def test_the_command_line_takes_a_scheduler(client, tmp_path):
    client.wait_for_workers(2)
    em.write(cohort()[:12], tmp_path / "data.h5ad")
    arguments = ["run", tmp_path / "data.h5ad", "--scheduler", client.scheduler.address]
    with distributed.get_task_stream(client) as stream:
        assert exprmap(*arguments, "-o", tmp_path / "out") == 0
    assert stream.data
    remote, local = em.read(tmp_path / "out" / "result.h5ad"), em.report.analyze(cohort()[:12])
    np.testing.assert_array_equal(remote.obsm["X_tsne"], local.obsm["X_tsne"])
