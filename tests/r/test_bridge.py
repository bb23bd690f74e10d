import threading

import numpy as np
import pytest

import exprmap as em
from exprmap._utils.messages import logger
from exprmap.r._bridge import MAIN_ASSAY, Job, Snapshot
from exprmap.r._wire import decode, encode
from exprmap.r.convert import take_apart
from tests.contract.case import cohort


def start(name, adata, /, **arguments):
    nodes = {key: encode(value) for key, value in arguments.items()}
    return Job(
        name, {"x": {"parts": encode(take_apart(adata)), "dates": encode({})}, **nodes}, update=True
    )


def events_of(job):
    events = [job.news()]
    while events[-1]["kind"] not in ("done", "error"):
        events.append(job.news())
    return events


def test_only_what_changed_comes_back():
    adata = cohort()
    em.tl.minigroups(adata)
    reply = events_of(start("tl.kmeans", adata, n_clusters=3, name="k", seed=5))[-1]
    changes = decode(reply["changes"])
    em.tl.kmeans(adata, 3, rng=5)
    assert reply["key"] == "k"
    assert {slot: list(new) for slot, new in changes.items() if new} == {"obs": ["k"], "uns": ["k"]}
    assert list(changes["obs"]["k"]) == list(adata.obs["kmeans"])


def test_changes_in_a_copy_include_removals_and_new_values():
    adata = cohort()
    em.tl.minigroups(adata)
    before = Snapshot(adata)
    after = em.pp.center(em.tl.kmeans(adata, 2, key_added="minigroup", copy=True), copy=True)
    changes = before.changes(after)
    assert changes["obs"]["minigroup_distance"] is None
    assert "kind" not in changes["obs"]
    np.testing.assert_array_equal(changes["assays"][MAIN_ASSAY], after.X.T)


def test_warnings_and_errors_are_events_in_r_terms():
    adata, handlers = cohort(), list(logger.handlers)
    adata.X[4] = 1
    warned = [e["text"] for e in events_of(start("tl.minigroups", adata)) if e["kind"] == "warning"]
    assert len(warned) == 1
    assert "'s4'" in warned[0]
    error = events_of(start("tl.minigroups", adata, **{"num.threads": 0}))[-1]
    assert error == {"kind": "error", "text": error["text"]}
    assert error["text"].startswith("`num.threads` must be")
    assert logger.handlers == handlers


def test_an_unexpected_error_has_its_traceback():
    error = events_of(start("tl.minigroups", cohort(), colour=1))[-1]
    assert "colour" in error["text"]
    assert error["trace"].startswith("Traceback")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_cancel_ends_long_work(n_jobs):
    job = start("tl.tsne", cohort(), n_restarts=10**5, n_iter=5000, **{"num.threads": n_jobs})
    while (kind := job.news()["kind"]) != "progress":
        assert kind not in ("done", "error")
    job.cancel()
    assert "exprmap" not in [thread.name for thread in threading.enumerate()]
    assert events_of(job)[-1]["text"].startswith("KeyboardInterrupt")
