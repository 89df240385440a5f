"""Sizes the KV cache, the context and the memory around whichever of them the user has fixed."""

import math
from dataclasses import dataclass, replace

from cpuinfer.api import quantity
from cpuinfer.api.quantity import GIB, MIB, gib
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Dtype, Spec
from cpuinfer.core.compute import Compute
from cpuinfer.core.gates import Gate
from cpuinfer.core.runtime import Runtime
from cpuinfer.core.shape import Shape

BLOCK = 128
USUAL_CONTEXT = 8192
USUAL_USERS = 4
USUAL_BATCH_TOKENS = 2048
USUAL_BATCH_REQUESTS = 64

_PROCESSES = 1750 * MIB
_WORKER_PROCESS = 400 * MIB
_COMPILER = 200 * MIB
_LEAST_HEADROOM = 512 * MIB


@dataclass(frozen=True)
class Budget:
    weights: int
    runtime: int
    page_cache: int
    """The weight files, where vLLM's check at start-up counts them as used."""
    kv_cache: int = 0

    @property
    def working_set(self) -> int:
        return self.weights + self.kv_cache + self.runtime

    @property
    def needed(self) -> int:
        return self.working_set + self.page_cache

    def parts(self) -> dict[str, int]:
        named = {"weights": self.weights, "KV cache": self.kv_cache, "runtime": self.runtime}
        return named | ({"file cache at start-up": self.page_cache} if self.page_cache else {})

    def __str__(self) -> str:
        return f"{gib(self.needed)}Gi ({', '.join(f'{gib(size)} {name}' for name, size in self.parts().items())})"


@dataclass(frozen=True)
class Memory:
    context: int
    batch_requests: int
    kv_gib: int
    kv_tokens: int
    budget: Budget
    request: int
    limit: int
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _KvCache:
    """Converts between one worker's gibibytes and tokens."""

    token_bytes: int
    state_bytes: int

    def tokens(self, size_gib: int) -> int:
        return max(0, size_gib * GIB - self.state_bytes) // self.token_bytes // BLOCK * BLOCK

    def size_gib(self, tokens: int) -> int:
        return math.ceil((math.ceil(tokens / BLOCK) * BLOCK * self.token_bytes + self.state_bytes) / GIB)


def size_memory(
    spec: Spec, shape: Shape, dtype: Dtype, runtime: Runtime, compute: Compute, adapter_bytes: int
) -> Memory:
    engine = spec.engine
    if engine.max_model_len and shape.context and engine.max_model_len > shape.context:
        raise Problem(
            Reason.ContextTooLong,
            f"engine.maxModelLen is {engine.max_model_len} and the model was made for {shape.context} tokens. "
            "Lower it, or remove it to have it sized.",
        )
    width = 4 if dtype == "float32" else 2
    batch_tokens = engine.max_num_batched_tokens or USUAL_BATCH_TOKENS
    batch_requests = engine.max_num_seqs or min(USUAL_BATCH_REQUESTS, batch_tokens)
    loaded = shape.checkpoint_bytes if shape.quantization else shape.checkpoint_bytes * width // shape.stored_width
    budget = Budget(
        weights=loaded + 2 * adapter_bytes,
        runtime=_runtime_bytes(shape, width, batch_tokens, batch_requests, compute, bool(engine.compile)),
        page_cache=shape.checkpoint_bytes if runtime.has(Gate.COUNTS_PAGE_CACHE) else 0,
    )
    given_limit = _given(spec.resources.limits)

    if shape.attention_layers:
        cache = _kv_cache(shape, width, compute.workers)
        room_gib = None if given_limit is None else (given_limit - budget.needed) // GIB // compute.workers
        kv_gib, context = _fit(spec, shape, cache, room_gib, users=min(USUAL_USERS, batch_requests))
        kv_tokens = cache.tokens(kv_gib)
        budget = replace(budget, kv_cache=kv_gib * GIB * compute.workers)
        kv_note = f"{kv_gib}Gi of KV cache holds {kv_tokens} tokens, or {kv_tokens // context} of the longest requests."
    else:
        kv_gib, kv_tokens = engine.kv_cache_gib or int(not runtime.has(Gate.EMPTY_KV_CACHE)), 0
        context = engine.max_model_len or shape.context or 512
        kv_note = "An encoder keeps no KV cache."

    request, limit = _request_and_limit(spec, budget, shape.checkpoint_bytes, compute.owns_cores)
    notes = [_context_note(spec, shape, context), kv_note, f"Memory: {budget}."]
    if request < budget.working_set:
        notes.append(f"The memory request is below the {gib(budget.working_set)}Gi in use, so the pod may be evicted.")
    return Memory(context, batch_requests, kv_gib, kv_tokens, budget, request, limit, tuple(notes))


def _given(resources: dict[str, str]) -> int | None:
    return int(quantity.parse(resources["memory"])) if "memory" in resources else None


def _runtime_bytes(shape: Shape, width: int, tokens: int, requests: int, compute: Compute, compiled: bool) -> int:
    # One layer's activations at a time, and a few float32 copies of each request's logits while sampling.
    activations = tokens * (4 * shape.intermediate + 8 * shape.hidden) * width
    logits = requests * shape.vocabulary * 4 * 4 if shape.task == "generate" else 0
    worker_processes = 0 if compute.single_process else compute.workers
    return _PROCESSES + activations + logits + worker_processes * _WORKER_PROCESS + compiled * _COMPILER


def _kv_cache(shape: Shape, width: int, workers: int) -> _KvCache:
    per_layer = shape.latent_size or 2 * math.ceil(shape.kv_heads / workers) * shape.head_size
    # Recurrent state is kept in float32, in pages of the same cache.
    return _KvCache(shape.attention_layers * per_layer * width, USUAL_USERS * shape.state_size * 4)


def _fit(spec: Spec, shape: Shape, cache: _KvCache, room_gib: int | None, users: int) -> tuple[int, int]:
    """The KV cache and the context. The cache is never too small for the context, even if that overruns the room."""
    engine = spec.engine
    longest = engine.max_model_len or shape.context or USUAL_CONTEXT
    usual = min(longest, USUAL_CONTEXT)
    # vLLM sets one block aside.
    least_gib = cache.size_gib((engine.max_model_len or min(longest, BLOCK)) + BLOCK)

    if engine.kv_cache_gib:
        kv_gib = engine.kv_cache_gib
    elif room_gib is None:
        kv_gib = max(least_gib, cache.size_gib(users * usual))
    else:
        kv_gib = max(least_gib, min(room_gib, cache.size_gib(users * longest)))
    tokens = cache.tokens(kv_gib)

    if kv_gib < least_gib:
        asked = f"engine.maxModelLen is {engine.max_model_len}" if engine.max_model_len else "no request fits in that"
        raise Problem(
            Reason.ContextTooLong,
            f"engine.kvCacheGiB is {kv_gib}, which serves {max(0, tokens - BLOCK)} tokens, and {asked}. "
            f"Raise engine.kvCacheGiB to {least_gib}, or remove it to have it sized.",
        )
    shared_evenly = tokens // users // BLOCK * BLOCK
    return kv_gib, engine.max_model_len or min(longest, max(usual, shared_evenly), tokens - BLOCK)


def _request_and_limit(spec: Spec, budget: Budget, checkpoint_bytes: int, equal: bool) -> tuple[int, int]:
    request, limit = _given(spec.resources.requests), _given(spec.resources.limits)
    if limit is not None and limit < budget.needed:
        fixed = {"engine.kvCacheGiB": spec.engine.kv_cache_gib, "engine.maxModelLen": spec.engine.max_model_len}
        raise Problem(
            Reason.InsufficientMemory,
            f"This model needs {budget} and resources.limits.memory is {spec.resources.limits['memory']}. "
            f"Raise the limit, {''.join(f'lower {name}, ' for name, value in fixed.items() if value)}"
            "or remove the limit to have it sized.",
        )
    if limit is None:
        limit = max(request or 0, budget.working_set + max(checkpoint_bytes, _LEAST_HEADROOM))
        request = limit if equal else request
    request = request or (limit if equal else budget.working_set)
    if request > limit or (equal and request != limit):
        wanted = "equal, for threads to be pinned," if equal else "not exceed"
        raise Problem(Reason.InvalidSpec, f"resources.requests.memory must {wanted} resources.limits.memory.")
    return request, limit


def _context_note(spec: Spec, shape: Shape, context: int) -> str:
    note = f"Context of {context} tokens"
    if spec.engine.max_model_len:
        return f"{note}, as engine.maxModelLen says."
    if shape.context is None:
        return f"{note}: config.json states none. Set engine.maxModelLen for another."
    if context == shape.context:
        return f"{note}, the model's own."
    if spec.engine.kv_cache_gib:
        return f"{note}, shortened from {shape.context} to suit engine.kvCacheGiB."
    if "memory" in spec.resources.limits:
        return f"{note}, shortened from {shape.context} to fit resources.limits.memory."
    return f"{note}, shortened from {shape.context} to leave room for several users. Set engine.maxModelLen for more."
