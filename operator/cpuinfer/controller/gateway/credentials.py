"""Gives each consumer its key, and brings the keys and the routes to the pods."""

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Consumer
from cpuinfer.api.reasons import Problem
from cpuinfer.controller.gateway.scope import Scope
from cpuinfer.core import rollout
from cpuinfer.core.edits import api_keys
from cpuinfer.core.gateway import keys, objects
from cpuinfer.core.gateway.keys import Keys
from cpuinfer.core.gateway.names import Names
from cpuinfer.core.objects import secrets


async def keys_of(scope: Scope, consumer: Consumer) -> list[str]:
    """Returns the keys in the consumer's own Secret, or else its generated one, which may be new."""
    if reference := consumer.api_key_secret_ref:
        field = f"apiKeySecretRef of the consumer {consumer.name}"
        content = await scope.references.value(field, reference.name, reference.key)
        return api_keys.usable(reference.name, reference.key, content, is_generated=False)
    name = keys.connection_name(scope.gateway, consumer.name)
    connection = scope.live.get(kinds.SECRET, name)
    # The copy of a user's key ends with the reference to it.
    if connection and connection["metadata"].get("annotations", {}).get(kinds.KEY_SOURCE_ANNOTATION):
        connection = None
    content = secrets.read(connection, secrets.API_KEY) or secrets.new_key().encode()
    return api_keys.usable(name, secrets.API_KEY, content, is_generated=True)[:1]


async def configure(scope: Scope, names: Names, removed: set[str]) -> Keys:
    """Writes the connection Secrets and the configuration, and returns the keys that admit.

    A consumer whose Secret is missing or unusable is locked out, and holds up no other. If the API server fails
    instead, this raises, so that the last configuration stays.
    """
    gateway, held = scope.gateway, {}
    consumers = {consumer.name: consumer for consumer in keys.consumers(gateway) if consumer.name not in removed}
    for name, consumer in consumers.items():
        scope.wanted.add((kinds.SECRET.name, keys.connection_name(gateway, name)))
        # It may be the Secret of an earlier consumer, whose clients are to keep their key.
        if consumer.api_key_secret_ref:
            scope.wanted.add((kinds.SECRET.name, consumer.api_key_secret_ref.name))
        try:
            held[name] = await keys_of(scope, consumer)
        except Problem as problem:
            scope.problems.append(problem)
    admitting, shared = keys.without_shared(held)
    scope.problems += filter(None, [shared])

    for name, own in held.items():
        with scope.attempt(f"apply the Secret {keys.connection_name(gateway, name)}"):
            await scope.apply(objects.connection(gateway, consumers[name], own[0]))
    config = await scope.apply(objects.configuration(gateway, names, admitting))
    with scope.attempt_optional("tell the pods of the new configuration, which then takes a minute or two"):
        await _hasten(scope, config)
    with scope.attempt("delete the Secret of an earlier consumer"):
        await scope.remove_unwanted(kinds.SECRET)
    return admitting


async def _hasten(scope: Scope, config: Json) -> None:
    """Annotates the pods. The kubelet refreshes a mounted Secret once a minute, and at once when its pod changes."""
    version = config["metadata"].get("resourceVersion", "")
    for pod in scope.live.pods(scope.gateway.COMPONENT):
        if (
            not rollout.has_ended(pod)
            and pod["metadata"].get("annotations", {}).get(kinds.CONFIG_ANNOTATION) != version
        ):
            await scope.live.annotate(pod, kinds.CONFIG_ANNOTATION, version)
