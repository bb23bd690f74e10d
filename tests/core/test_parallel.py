import gc
import io
import sys
import threading
import time
import warnings

import psutil
import pytest
from threadpoolctl import threadpool_info

from exprmap._utils.memory import require_memory
from exprmap._utils.messages import progress_to
from exprmap._utils.parallel import checkpoint, run_tasks, worker_count


def add(shared, task):
    return shared + task


def blas_threads(*_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("n_jobs", [1, 3, -1, None])
def test_results_come_in_order(n_jobs):
    assert list(run_tasks(add, 10, range(50), n_jobs=n_jobs)) == list(range(10, 60))


def test_nested_tasks_stay_on_their_thread():
    def outer(*_):
        inner = run_tasks(lambda *_: threading.get_ident(), None, range(4), n_jobs=4)
        return set(inner) == {threading.get_ident()}

    assert all(run_tasks(outer, None, range(4), n_jobs=2))


def test_blas_is_serial_inside_and_restored_after():
    before = blas_threads()
    assert all(found <= {1} for found in run_tasks(blas_threads, None, range(2), n_jobs=2))
    assert blas_threads() == before


def test_an_interrupt_ends_the_other_tasks_at_their_checkpoint():
    running, ended = threading.Event(), threading.Event()

    def work(_, task):
        if task == 0:
            running.wait(30)
            raise KeyboardInterrupt
        running.set()
        try:
            for _ in range(6000):
                checkpoint()
                time.sleep(0.01)
        except Exception:
            ended.set()
            raise

    with pytest.raises(KeyboardInterrupt):
        list(run_tasks(work, None, range(2), n_jobs=2))
    assert ended.wait(30)


@pytest.mark.parametrize("on_another_thread", [False, True])
def test_results_that_nobody_takes_cause_no_warning(on_another_thread):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = run_tasks(add, 0, range(10**4), n_jobs=2)
        next(results)
        if on_another_thread:
            (thread := threading.Thread(target=results.close)).start()
            thread.join()
        del results
        gc.collect()
    assert not caught


def test_tasks_do_not_run_far_ahead_of_a_caller_that_waits():
    started = []
    results = run_tasks(lambda _, task: started.append(task), None, range(1000), n_jobs=2)
    next(results)
    time.sleep(0.2)
    assert len(started) <= 20
    assert len(list(results)) == 999


@pytest.mark.parametrize("is_terminal", [False, True])
def test_only_a_terminal_gets_a_bar(is_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr("exprmap._utils.messages._SECONDS_BEFORE_BAR", 0)
    list(run_tasks(add, 0, range(2), description="Adding"))
    assert ("Adding" in stream.getvalue()) == is_terminal


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no limit on the address space")
def test_the_limit_on_the_address_space_counts(monkeypatch):
    limit = psutil.Process().memory_info().vms + 3 * 10**8
    monkeypatch.setattr(psutil.Process, "rlimit", lambda *_: (limit, limit))
    with pytest.raises(ValueError, match=r"0\.3 GB is free"):
        require_memory(5e8, "This job", "")


def test_progress_reaches_a_listener():
    seen = []
    with progress_to(lambda *step: seen.append(step)):
        list(run_tasks(add, 0, range(2), description="Adding"))
    assert seen == [("Adding", 1, 2), ("Adding", 2, 2)]


def test_a_job_beyond_memory_is_refused():
    with pytest.raises(ValueError, match=r"This job needs about 1,000,000\.0 GB.*Use less"):
        require_memory(1e15, "This job", "Use less.")


CGROUPS = {
    "v2": {
        "own": "0::/job/step",
        "job/step/memory.max": "max",
        "job/step/cpu.max": "max 100000",
        "job/memory.max": "500000000",
        "job/memory.stat": "anon 300000000\nfile 200000000",
        "job/cpu.max": "50000 100000",
    },
    "v1": {
        "own": "5:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job\n1:name=systemd:/a:b\n0::/",
        "memory/slurm/job/step/memory.limit_in_bytes": "9223372036854771712",
        "memory/slurm/job/memory.limit_in_bytes": "500000000",
        "memory/slurm/job/memory.stat": "rss 0\ntotal_cache 200000000\ntotal_rss 300000000",
        "cpu,cpuacct/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("version", CGROUPS)
def test_the_limits_of_an_enclosing_control_group_count(version, tmp_path, monkeypatch):
    for name, text in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr("exprmap._utils.cgroups._OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("exprmap._utils.cgroups._ROOT", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    require_memory(1.5e8, "This job", "")
    with pytest.raises(ValueError, match=r"0\.2 GB is free"):
        require_memory(2.5e8, "This job", "")
    assert worker_count(None) == 1
