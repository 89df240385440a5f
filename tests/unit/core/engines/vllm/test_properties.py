"""What holds for every model and every spec."""

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from cpuinfer.api import quantity
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.core.engines.vllm.memory import BLOCK
from cpuinfer.core.planning.placement import PREFERRED, REQUIRED
from support.shapes import TINY, decoder, node, rendered, vllm

seeded = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def one_of(*values):
    return st.sampled_from(values)


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


@st.composite
def shapes(draw):
    layers, kv_heads, hidden = draw(st.integers(1, 80)), draw(one_of(2, 4, 8)), draw(one_of(512, 2048, 4096))
    config = decoder(layers, hidden, 16, kv_heads, 4 * hidden, 32000, draw(st.integers(64, 200_000)))
    unusual = some(head_dim=one_of(96, 256), kv_lora_rank=st.just(512), layer_types=st.just(["mamba", "attention"]))
    return config | draw(unusual), 32 * layers * hidden**2


runtimes = some(version=one_of("0.8.5", "0.9.1", "0.18.0", "0.32.0"))
engines = some(
    dtype=one_of("bfloat16", "float32"),
    maxModelLen=st.integers(1, 20_000),
    kvCacheGiB=st.integers(1, 16),
    maxNumSeqs=st.integers(1, 256),
    tensorParallelSize=one_of(1, 2),
    compile=st.just(False),
)
mebibytes = st.integers(2_000, 300_000)


def attempt(shape, **spec):
    try:
        return rendered(shape, **spec)
    except Problem as problem:
        return problem


@seeded
@given(shapes(), runtimes, engines, mebibytes, one_of("Mi", "M"), one_of("250m", "1.0005", "2", "16"))
def test_a_plan_never_exceeds_the_users_limits(shape, runtime, engine, size, unit, cpu):
    limits = {"memory": f"{size}{unit}", "cpu": cpu}
    if not isinstance(outcome := attempt(shape, runtime=runtime, engine=engine, resources={"limits": limits}), Problem):
        resources = vllm(outcome.template)["resources"]
        assert resources["limits"] == limits
        assert all(quantity.parse(resources["requests"][name]) <= quantity.parse(limits[name]) for name in limits)
        assert outcome.plan.threads <= max(1, quantity.parse(cpu))
        assert shape[1] + outcome.plan.kv_cache_gib * quantity.GIB < quantity.parse(resources["requests"]["memory"])


@seeded
@given(shapes(), runtimes, engines, some(memory=mebibytes.map("{}Mi".format)))
def test_the_context_fits_the_cache_and_the_model(shape, runtime, engine, limits):
    if not isinstance(outcome := attempt(shape, runtime=runtime, engine=engine, resources={"limits": limits}), Problem):
        plan = outcome.plan
        assert 0 < plan.max_model_len <= min(plan.kv_cache_tokens - BLOCK, shape[0]["max_position_embeddings"])
        assert plan.max_model_len == engine.get("maxModelLen", plan.max_model_len)
        assert plan.kv_cache_gib == engine.get("kvCacheGiB", plan.kv_cache_gib)


@seeded
@given(shapes(), runtimes, engines, mebibytes, st.integers(1, 20_000))
def test_more_memory_never_makes_a_plan_worse(shape, runtime, engine, size, extra):
    less, more = (
        attempt(shape, runtime=runtime, engine=engine, resources={"limits": {"memory": f"{limit}Mi"}})
        for limit in (size, size + extra)
    )
    if isinstance(less, Problem):
        assert less.reason is Reason.InsufficientMemory or more.reason is less.reason
    else:
        assert more.plan.max_model_len >= less.plan.max_model_len
        assert more.plan.kv_cache_tokens >= less.plan.kv_cache_tokens


def junk(keys, words):
    """Any JSON, mostly under keys and with words that the planner looks for."""
    numbers = one_of(0, 1, -1, 3, 4096, 2**31 - 1, 2**64, 0.5, 1e-9, float("inf"), float("nan"))
    return st.recursive(
        numbers | one_of(None, True, "", *words),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(one_of(*keys), inner, max_size=3),
        max_leaves=6,
    )


CONFIG_KEYS = (
    *TINY[0],
    *("text_config", "head_dim", "kv_lora_rank", "layer_types", "sliding_window", "dtype", "num_experts"),
    *("rope_scaling", "rope_type", "factor", "original_max_position_embeddings", "model_max_length", "model_type"),
    *("quantization_config", "quant_method", "config_groups", "weights", "num_bits"),
)
config_values = junk(CONFIG_KEYS, ("yarn", "linear", "mamba", "float32", "compressed-tensors", "fp8", "AModel"))


def is_a_plan_or_a_refusal(outcome):
    return outcome.message.endswith(".") if isinstance(outcome, Problem) else outcome.plan.max_model_len > 0


@seeded
@given(one_of({}, TINY[0]), st.dictionaries(one_of(*CONFIG_KEYS), config_values, max_size=3), st.integers(0, 2**50))
@example(TINY[0], {"rope_scaling": {"rope_type": "yarn", "factor": 1e-9}}, 1)
@example({}, dict.fromkeys(("num_hidden_layers", "num_key_value_heads", "head_dim"), 2**31 - 1), 1)
def test_any_config_gives_a_plan_or_a_refusal(base, changes, size):
    assert is_a_plan_or_a_refusal(attempt((base | changes, size)))


anything = junk(("key", "operator", "values", "value", "effect"), ("In", "Exists", "pool"))
objects = st.dictionaries(one_of("key", "operator", "values", "value", "effect"), anything, max_size=3)


def listed(item):
    return st.lists(item | anything, max_size=2) | anything


terms = some(nodeSelectorTerms=listed(some(matchExpressions=listed(objects)))) | anything
affinities = some(
    nodeAffinity=some(**{REQUIRED: terms, PREFERRED: listed(objects)}) | anything,
    podAffinity=some(**{REQUIRED: listed(objects)}) | anything,
)
NODES = [node(1, labels={"pool": "a"}), node(8, "arm64", taints=[{"key": "pool", "effect": "NoSchedule"}])]


@seeded
@given(
    some(
        affinity=affinities,
        tolerations=st.lists(objects, max_size=2),
        volumes=st.lists(some(name=anything), max_size=1),
        securityContext=objects,
    )
)
def test_any_pod_section_gives_a_plan_or_a_refusal(pod):
    assert is_a_plan_or_a_refusal(attempt(TINY, nodes=NODES, pod=pod))


counts = one_of(1, 2, 3, 127, 8192, 2**31 - 1)
quantities = one_of("1m", "0.0000001m", "0.5", "3", "8G", "1Ei", "9" * 29 + "e99")
amounts = some(cpu=quantities, memory=quantities)
COUNTED = ("maxModelLen", "maxNumSeqs", "maxNumBatchedTokens", "kvCacheGiB", "threads", "tensorParallelSize")


@seeded
@given(
    some(
        engine=some(
            **dict.fromkeys(COUNTED, counts),
            threadBinding=one_of("auto", "nobind", "0-3|9"),
            extraArgs=st.lists(st.text("-=_ nop", max_size=6), max_size=1),
        ),
        runtime=some(
            image=one_of("a", "a:", "a@", "[::1]:5000/a:0.99.1"),
            profile=one_of("redhat", "community", "custom"),
            version=one_of("0.0", "v1.2.3.4", "0.18.post1", "0.9-rc1", "9" * 30 + ".0"),
        ),
        resources=some(requests=amounts, limits=amounts),
        model=some(task=one_of("generate", "embed", "rerank", "classify", "transcribe")),
    )
)
def test_any_numbers_give_a_plan_or_a_refusal(spec):
    assert is_a_plan_or_a_refusal(attempt(TINY, nodes=NODES, **spec))
