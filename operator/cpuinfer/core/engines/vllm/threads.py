"""Sizes the CPUs and the threads that run on them."""

from dataclasses import dataclass
from decimal import Decimal

from cpuinfer.api import quantity
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Spec
from cpuinfer.core.engines.vllm.images import Runtime
from cpuinfer.core.engines.vllm.model_config import Shape
from cpuinfer.core.engines.vllm.versions import Gate
from cpuinfer.core.planning.resources import default_cpu_request, given_cpus


@dataclass(frozen=True)
class Compute:
    """The planned CPUs, worker processes and threads."""

    request: Decimal
    limit: Decimal
    workers: int
    threads: int
    binding: str
    single_process: bool
    forks: bool
    """True if the image is expected to meet the conditions under which `sitecustomize.py` forks the engine."""
    notes: tuple[str, ...]

    @property
    def owns_cores(self) -> bool:
        """True if the pod needs cores of its own. The kubelet gives those only where requests equal limits."""
        return self.binding == "auto"


def size_compute(spec: Spec, shape: Shape, runtime: Runtime, arch: str, largest_node: Decimal | None) -> Compute:
    """Plans the CPUs and the threads. `largest_node` is the CPUs of the largest eligible node, if known."""
    engine = spec.engine
    workers = _workers(engine.tensor_parallel_size or 1, shape)
    binding = engine.thread_binding or ("auto" if workers > 1 and runtime.has(Gate.AUTO_BINDING) else "nobind")
    if binding == "auto" and not runtime.has(Gate.AUTO_BINDING):
        raise Problem(Reason.InvalidSpec, f"engine.threadBinding: {Gate.AUTO_BINDING.explain(runtime.version)}.")
    # In a single process vLLM's pinning code never runs.
    single_process = runtime.has(Gate.SINGLE_PROCESS) and workers == 1 and binding == "nobind"
    spinning = 1 if runtime.has(Gate.WORKER_PROCESS) and not single_process else 0
    pinned = binding == "auto"
    forks = single_process and arch == "amd64" and not runtime.profile.built_locally and spec.runtime.preload is None

    given_request = given_cpus(spec.resources.requests, "requests")
    given_limit = given_cpus(spec.resources.limits, "limits")
    if given := given_request or given_limit:
        request, why = given, "as resources says"
    elif engine.threads:
        request, why = Decimal(engine.threads * workers + spinning), "for engine.threads"
    else:
        request, why = default_cpu_request(shape.checkpoint_bytes, workers, largest_node)
        if pinned and request < workers + spinning:
            request, why = Decimal(workers + spinning), "the fewest that pinned threads can run on"
    threads = engine.threads or max(1, (int(request) - spinning) // workers)
    # A quota may insist on a limit, and a LimitRange would otherwise put in one below the request.
    limit = given_limit or (request if pinned else max(request, Decimal(threads * workers + spinning)))

    if limit < request:
        raise Problem(Reason.InvalidSpec, "resources.requests.cpu is above resources.limits.cpu. Lower the request.")
    if pinned and (request != limit or request % 1 or request < workers):
        raise Problem(
            Reason.InvalidSpec,
            "Pinned threads need cores of their own, so the CPU request and limit must be one whole number, "
            f"at least {workers}. Change resources, or set engine.threadBinding to nobind.",
        )
    notes = (f"CPU request {quantity.cores(request)}, {why}.", _threads_note(threads, binding, request, spinning))
    return Compute(request, limit, workers, threads, binding, single_process, forks, notes)


def _workers(count: int, shape: Shape) -> int:
    if shape.heads % count or (shape.kv_heads % count and count % shape.kv_heads):
        raise Problem(
            Reason.InvalidSpec,
            f"engine.tensorParallelSize is {count}, which does not divide the model's {shape.heads} attention heads "
            f"and {shape.kv_heads} KV heads. Choose a divisor, or remove it.",
        )
    return count


def _threads_note(threads: int, binding: str, request: Decimal, spinning: int) -> str:
    note = f"{threads} threads" if threads > 1 else f"{threads} thread"
    if threads > max(1, int(request)):
        return f"{note}, more than the CPU request, which is very slow on a busy node."
    if binding == "auto":
        return f"{note}, pinned. The node needs the static CPU manager policy; else set engine.threadBinding to nobind."
    if binding != "nobind":
        return f"{note}, unless the list of cores in engine.threadBinding has another length."
    if spinning and request >= 2:
        return f"{note}, unpinned, following the request less a core on which the engine spins."
    return f"{note}, unpinned, following the request."
