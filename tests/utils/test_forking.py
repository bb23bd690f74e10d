import multiprocessing
import os
import signal
import time

import pytest

from exprmap._utils.forking import forked, process_count

pytestmark = pytest.mark.skipif(not process_count(2), reason="Only Linux forks.")


@pytest.mark.parametrize("n_processes", [0, 2, 9])
def test_results_come_in_order(n_processes):
    with forked(lambda k: (k, os.getpid()), range(5), n_processes) as results:
        numbers, processes = zip(*results(), strict=True)
    assert numbers == (0, 1, 2, 3, 4)
    assert len({*processes} - {os.getpid()}) == min(n_processes, 5)


def test_a_free_process_takes_the_next_task():
    done = multiprocessing.Event()
    tasks = [lambda: done.wait(60), int, int, int, done.set]
    with forked(lambda task: task(), tasks, 2) as results:
        assert results() == [True, 0, 0, 0, None]


def test_an_error_reaches_the_parent():
    with forked(int, ["1", "one"], 2) as results, pytest.raises(ValueError, match="'one'"):
        results()


def test_a_killed_process_is_an_error_and_no_hang():
    with forked(signal.raise_signal, [signal.SIGKILL], 1) as results, pytest.raises(MemoryError):
        results()


def test_a_process_killed_while_its_answer_waits_is_the_same_error():
    def answer(size):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        return bytes(size)

    others = set(multiprocessing.active_children())
    with forked(answer, [2**21], 1) as results:
        for child in set(multiprocessing.active_children()) - others:
            child.join()
        with pytest.raises(MemoryError):
            results()


def test_ctrl_c_is_left_to_the_parent_which_ends_the_others():
    with forked(signal.raise_signal, [signal.SIGINT], 1) as results:
        assert results() == [None]
    with forked(time.sleep, [600, 600], 2):
        assert len(children := multiprocessing.active_children()) >= 2
    assert sum(not child.is_alive() for child in children) == 2
