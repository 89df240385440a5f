"""The order of passes, and which events need none."""

import asyncio
from itertools import pairwise

from cpuinfer.controller.queue import Lane, WorkQueue, version
from support import virtual_time

A, B, C = (("space", name) for name in "abc")
WRITTEN = {"uid": "child", "resourceVersion": "7"}


def passes(fill, during_first=lambda queue: None):
    async def run():
        queue, handled = WorkQueue(), []

        async def handle(key):
            handled.append(key)
            if len(handled) == 1:
                during_first(queue)

        fill(queue)
        worker = asyncio.create_task(queue.work(handle))
        await asyncio.sleep(0)
        worker.cancel()
        return handled

    return asyncio.run(run())


def test_an_edit_overtakes_a_resync_and_each_key_waits_once():
    def fill(queue):
        for key in (A, B, C, A):
            queue.add(key, Lane.ROUTINE)
        queue.add(B, Lane.CHANGED)
        queue.add(C, Lane.URGENT)
        queue.add(C, Lane.ROUTINE)

    assert passes(fill) == [C, B, A]


def moments(answers, prepare=lambda queue: None):
    """When the passes of one key begin within ten minutes, if they return or raise those answers."""

    async def run():
        queue, began, left = WorkQueue(), [], iter(answers)

        async def handle(_):
            began.append(virtual_time.now())
            if isinstance(answer := next(left, None), Exception):
                raise answer
            return answer

        queue.add(A)
        prepare(queue)
        await asyncio.wait([asyncio.create_task(queue.work(handle))], timeout=600)
        return began

    return virtual_time.run(run())


def test_a_hold_keeps_back_the_next_pass_until_it_ends():
    assert moments([], lambda queue: queue.hold(30)) == [30]


def test_a_pass_comes_again_when_it_asked_to_unless_another_came_first():
    assert moments([30, 100]) == [0, 30, 130]
    assert moments([30], lambda queue: asyncio.get_running_loop().call_at(10, queue.add, A)) == [0, 10]


def test_the_wait_after_a_failure_doubles_up_to_a_minute_and_a_success_resets_it():
    began = moments([*[TimeoutError()] * 10, 5, TimeoutError()])
    assert [later - earlier for earlier, later in pairwise(began)] == [0.25, 0.5, 1, 2, 4, 8, 16, 32, 60, 60, 5, 0.25]


def after_a_write(*causes):
    def write(queue):
        for cause in causes:
            queue.add(A, cause=cause)
        queue.saw(A, [{"metadata": WRITTEN}])

    return passes(lambda queue: queue.add(A), write)


def test_the_echo_of_a_write_needs_no_pass():
    assert after_a_write(version(WRITTEN)) == [A]


def test_an_echo_hides_no_other_cause():
    assert after_a_write(version(WRITTEN), version(WRITTEN | {"resourceVersion": "8"})) == [A, A]
    assert after_a_write(None, version(WRITTEN)) == [A, A]
