"""Running programs and waiting for them."""

import fcntl
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike

from testbed import CACHE

Argument = str | PathLike[str]


class Failure(Exception):
    """A failure whose message says all that a person needs."""


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(*command: Argument, input: str | None = None, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Run a program quietly. A failure carries its output."""
    result = subprocess.run(command, input=input or "", capture_output=True, text=True)
    if check and result.returncode:
        raise Failure(f"{shlex.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result


def wait_until(done: Callable[[], object], what: str, timeout: float = 60) -> None:
    deadline = time.monotonic() + timeout
    while not done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {timeout:.0f}s for {what}")
        time.sleep(0.2)


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Take turns with other checkouts and test runs, which share the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
