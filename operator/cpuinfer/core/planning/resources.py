"""A container's requests and limits, fitted around those that the user has set."""

import math
from dataclasses import dataclass
from decimal import Decimal

from cpuinfer.api import quantity
from cpuinfer.api.quantity import GIB, MIB
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Spec

# Each token reads all the weights, so a larger checkpoint keeps more cores busy.
_CPUS_BY_CHECKPOINT = ((1 * GIB, 2), (3 * GIB, 4), (10 * GIB, 8))
_MOST_CPUS = 16
_FEWEST_GIVEN_CPUS, _MOST_GIVEN_CPUS = Decimal("0.001"), 4096
_LEAST_HEADROOM = 512 * MIB


@dataclass(frozen=True)
class Ceiling:
    """The memory that the user allows, and the field that says so."""

    field: str
    written: str

    @property
    def size(self) -> int:
        return int(quantity.parse(self.written))


def given_cpus(resources: dict[str, str], section: str) -> Decimal | None:
    """Returns the CPUs in the user's `requests` or `limits`, if they set any."""
    if "cpu" not in resources:
        return None
    cpus = quantity.parse(resources["cpu"])
    if cpus < _FEWEST_GIVEN_CPUS or cpus > _MOST_GIVEN_CPUS:
        raise Problem(
            Reason.InvalidSpec,
            f"resources.{section}.cpu is {resources['cpu']}. Give a number of cores from 1m to {_MOST_GIVEN_CPUS}.",
        )
    return cpus


def default_cpu_request(checkpoint_bytes: int, workers: int, largest_node: Decimal | None) -> tuple[Decimal, str]:
    """Returns the CPUs to request for a model of that size, and the reason for the plan's note."""
    wanted = workers * next((cpus for size, cpus in _CPUS_BY_CHECKPOINT if checkpoint_bytes < size), _MOST_CPUS)
    if not largest_node or wanted <= largest_node / 2:
        return Decimal(wanted), f"for {quantity.gib(checkpoint_bytes)}Gi of weights"
    return Decimal(int(largest_node / 2)) or largest_node / 2, "at most half of the largest eligible node"


def memory_ceiling(spec: Spec, guaranteed: bool) -> Ceiling | None:
    """Returns the user's memory limit. In a Guaranteed pod the request is the limit too."""
    if limit := spec.resources.limits.get("memory"):
        return Ceiling("resources.limits.memory", limit)
    request = spec.resources.requests.get("memory")
    return Ceiling("resources.requests.memory", request) if request and guaranteed else None


def memory_request_and_limit(spec: Spec, working_set: int, headroom: int, guaranteed: bool) -> tuple[int, int]:
    """Returns both in bytes. Unless the user says otherwise, the limit leaves `headroom` above the working set."""
    given, ceiling = spec.resources.requests.get("memory"), memory_ceiling(spec, guaranteed)
    if given and ceiling:
        excess = quantity.parse(given) - quantity.parse(ceiling.written)
        if excess > 0 or (guaranteed and excess):
            wanted = "equal, for threads to be pinned," if guaranteed else "not exceed"
            raise Problem(Reason.InvalidSpec, f"resources.requests.memory must {wanted} resources.limits.memory.")
    request = math.ceil(quantity.parse(given)) if given else working_set
    limit = ceiling.size if ceiling else max(request, working_set + max(headroom, _LEAST_HEADROOM))
    return (limit, limit) if guaranteed else (min(request, limit), limit)


def container_resources(
    spec: Spec, cpus: tuple[Decimal, Decimal], memory: tuple[int, int], guaranteed: bool
) -> dict[str, dict[str, str]]:
    """Builds a container's `resources` from two pairs of request and limit. The user's own spelling is kept."""
    given = spec.resources
    requests = {"cpu": quantity.cores(cpus[0]), "memory": quantity.memory(memory[0])}
    limits = {"cpu": quantity.cores(cpus[1]), "memory": quantity.memory(memory[1])}
    if guaranteed:
        limits |= {name: given.requests[name] for name in limits if name in given.requests}
    limits |= given.limits
    # Rounding up must not carry a request past its limit.
    requests = {name: min(limits[name], value, key=quantity.parse) for name, value in requests.items()}
    return {"requests": requests | given.requests, "limits": limits}
