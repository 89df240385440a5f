"""An event loop whose clock jumps to the next timer, so that a test of minutes takes none."""

import asyncio
import selectors


class _Clock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task waits, and no timer is left to wake one."
        self.now += timeout
        return super().select(0)


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Clock()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


def run(coroutine):
    """Like `asyncio.run`, from the time 0. The clock waits for no socket and no thread, so use neither."""
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()


async def until(moment):
    await asyncio.sleep(moment - now())
