"""Samples the memory of an engine's container from inside it, as often as the kubelet does not."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# Prints the container's usage and its inactive file cache, on either version of cgroups, until told to stop.
SAMPLE = r"""
cd /sys/fs/cgroup/memory 2>/dev/null && usage=memory.usage_in_bytes || { cd /sys/fs/cgroup; usage=memory.current; }
until [ -e /tmp/sampled ]; do echo $(cat $usage) $(sed -n 's/^inactive_file //p' memory.stat); sleep 0.5; done
"""


@contextmanager
def sampled_memory(served):
    """After the block, the list holds pairs of the usage and the inactive file cache."""
    samples = []
    with ThreadPoolExecutor() as pool:
        output = pool.submit(served.run, "sh", "-c", SAMPLE)
        try:
            yield samples
        finally:
            served.run("touch", "/tmp/sampled")
    samples += [tuple(map(int, line.split())) for line in output.result().splitlines()]
