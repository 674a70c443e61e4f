import threading
import time
from itertools import count

import pytest

from levelshift.overlap import MOST_THREADS, for_each, this_thread

SLOW_CALL = 0.02


def threads_of(action, items):
    done = []
    for_each(lambda item: (action(item), done.append((item, threading.get_ident()))), items)
    assert sorted(item for item, _ in done) == list(items)
    return {thread for _, thread in done}


def test_calls_that_wait_are_in_flight_together():
    four_at_once = threading.Barrier(4, timeout=60)
    assert len(threads_of(lambda item: four_at_once.wait() if item else time.sleep(0.2), range(5))) == 4


def test_work_that_never_waits_stays_on_one_thread():
    assert threads_of(lambda _: sum(range(2000)), range(5000)) == {threading.get_ident()}


def test_nested_calls_start_no_more_threads():
    before, counts = threading.active_count(), []

    def wait(_):
        time.sleep(SLOW_CALL)
        counts.append(threading.active_count())

    for_each(lambda _: for_each(wait, range(3)), range(30))
    assert MOST_THREADS // 2 < max(counts) - before < MOST_THREADS
    assert (len(counts), threading.active_count(), this_thread.is_one_of_several) == (90, before, False)


def test_an_error_is_raised_only_once_nothing_is_running_and_nothing_begins_after_it():
    begun, ended = [], []

    def action(item):
        begun.append(item)
        if item == 5:
            raise KeyError(item)
        time.sleep(SLOW_CALL)
        ended.append(item)

    with pytest.raises(KeyError):
        for_each(action, range(1000))
    assert set(begun) - set(ended) == {5} and len(begun) < 100


def test_a_limit_on_tasks_only_means_fewer_threads(monkeypatch):
    start, started = threading.Thread.start, count()

    def start_two(thread):
        if next(started) >= 2:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_two)
    assert len(threads_of(lambda _: time.sleep(SLOW_CALL), range(30))) == 3
