"""Every engine, by its name. No other module of the operator imports an engine's package."""

from collections.abc import Mapping

from cpuinfer.api.base import Json
from cpuinfer.api.listing import Listing
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.spec import Spec
from cpuinfer.core.engines.llamacpp.engine import LlamaCpp
from cpuinfer.core.engines.protocol import Engine
from cpuinfer.core.engines.vllm.engine import Vllm

DEFAULT_ENGINE: Engine = Vllm()
"""The engine of every model but a GGUF, and of every pod that was recorded without the name of its engine."""
_GGUF_ENGINE: Engine = LlamaCpp()

ENGINES: Mapping[str, Engine] = {engine.name: engine for engine in (DEFAULT_ENGINE, _GGUF_ENGINE)}


def engine_for(listing: Listing) -> Engine:
    """Returns the engine that loads the listed files."""
    return _GGUF_ENGINE if listing.gguf else DEFAULT_ENGINE


def choose_engine(spec: Spec, listing: Listing) -> Engine:
    """Returns the engine for a service. Raises a Problem if `engine.type` names one that cannot load its model."""
    engine = engine_for(listing)
    if spec.engine.type not in (None, engine.name):
        raise Problem(
            Reason.UnsupportedModel,
            f"engine.type is {spec.engine.type}, and only {engine.title} loads these weights on a CPU. "
            "Remove engine.type, or set model.uri to the model in that engine's format.",
        )
    return engine


def check_balancing(spec: Spec, engine: Engine) -> None:
    """Raises a Problem for a router that the engine cannot have. It is no part of the pod, so no plan refuses it."""
    if spec.balancing == "PrefixAware" and not engine.takes_prefix_router:
        raise Problem(
            Reason.InvalidSpec, f"balancing: PrefixAware needs vLLM, and {engine.title} serves this model. Remove it."
        )


def engine_of(pod: Json) -> Engine:
    """Returns the engine that a model pod runs, which is the one that a container is named for."""
    names = (container["name"] for container in pod["spec"]["containers"])
    return next((ENGINES[name] for name in names if name in ENGINES), DEFAULT_ENGINE)
