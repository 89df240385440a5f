"""Model shapes of the project's own. Each has the dimensions of a well-known model, and no weights."""

import json

from cpuinfer.api import kinds
from cpuinfer.api.listing import Listing, ModelFile
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.cluster import Cluster, Node
from cpuinfer.core.edits.rendering import render
from cpuinfer.core.engines.registry import DEFAULT_ENGINE
from cpuinfer.core.objects import monitoring
from cpuinfer.core.scaling.traffic import Traffic
from cpuinfer.core.settings import Settings
from cpuinfer.core.weights import Inputs, Weights, sources

COMMIT = "0123456789abcdef0123456789abcdef01234567"
FEATURE = "feature.node.kubernetes.io/cpu-cpuid."


def decoder(layers, hidden, heads, kv_heads, intermediate, vocabulary, context):
    return {
        "architectures": ["ExampleForCausalLM"],
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": intermediate,
        "vocab_size": vocabulary,
        "max_position_embeddings": context,
        "torch_dtype": "bfloat16",
    }


# A config and the bytes of its weights.
TINY = decoder(30, 576, 9, 3, 1536, 49152, 8192), 269_060_552
ONE_B = decoder(22, 2048, 32, 4, 5632, 32000, 2048), 2_200_119_864
EIGHT_B = decoder(32, 4096, 32, 8, 14336, 128256, 131072), 16_060_556_376
ENCODER = (
    {
        "architectures": ["ExampleModel"],
        "num_hidden_layers": 6,
        "hidden_size": 384,
        "num_attention_heads": 12,
        "intermediate_size": 1536,
        "vocab_size": 30522,
        "max_position_embeddings": 512,
    },
    90_868_376,
)
ADAPTER_FILES = {"adapter_config.json": b'{"peft_type": "LORA", "r": 12}', "adapter_model.safetensors": 1 << 20}


def altered(shape, **changes):
    config, size = shape
    return {key: value for key, value in (config | changes).items() if value is not None}, size


def hub_files(shape):
    config, size = shape
    return {"config.json": json.dumps(config).encode(), "model.safetensors": size, "tokenizer.json": b"{}"}


def listing(shape, extra_files=(), **fields):
    config, size = shape
    files = [ModelFile(path="model.safetensors", size=size), *(ModelFile(path=path, size=1) for path in extra_files)]
    return Listing(revision=COMMIT, files=files, weight_bytes=size, config=config, **fields)


def service(name="model", metadata=None, **spec):
    spec["model"] = {"uri": "acme/model"} | spec.get("model", {})
    return InferenceService.parse({"metadata": {"name": name, **(metadata or {})}, "spec": spec})


def node(cpus=64, arch="amd64", features=(), labels=None, taints=(), address="10.0.0.1"):
    labels = {"kubernetes.io/arch": arch, **{FEATURE + name: "true" for name in features}, **(labels or {})}
    status = {"allocatable": {"cpu": str(cpus)}, "addresses": [{"type": "InternalIP", "address": address}]}
    return Node.of({"metadata": {"labels": labels}, "spec": {"taints": list(taints)}, "status": status})


def inputs_for(resource, shape=TINY, **fields):
    model = shape if isinstance(shape, Listing) else listing(shape)
    adapter = listing(({"r": 12}, 1 << 20))
    weights = [Weights.of(source, adapter if index else model) for index, source in enumerate(sources(resource.spec))]
    return Inputs(weights, **fields)


def rendered(shape=TINY, nodes=(), cluster=None, settings=None, **spec):
    resource = service(**spec)
    return render(resource, inputs_for(resource, shape), cluster or Cluster(tuple(nodes)), settings or Settings())


def vllm(template):
    return template["spec"]["containers"][0]


def variables(container):
    return {variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in container["env"]}


def alerts():
    """The alert rules of a service, by their names."""
    cluster = Cluster(served=frozenset({kinds.ALERT_RULES}))
    (rules,) = monitoring.objects(service(), DEFAULT_ENGINE.metrics, Traffic(1), cluster, Settings())
    return {rule["alert"]: rule for rule in rules["spec"]["groups"][0]["rules"]}
