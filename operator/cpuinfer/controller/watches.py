"""Turns changes in the cluster into keys on the work queue. Nothing here decides anything."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import kopf

from cpuinfer.adapters.kubernetes import TRANSIENT_ERRORS, Kube
from cpuinfer.api import kinds
from cpuinfer.controller.context import Context

log = logging.getLogger(__name__)

_CHILDREN = (kinds.DEPLOYMENT, kinds.SERVICE, kinds.CLAIM, kinds.POD, kinds.JOB, kinds.REVISION, kinds.BUDGET)
_RECONNECT_SECONDS = 1


def _selector(kind: kinds.Kind) -> tuple[str, str, str]:
    return kind.group, kind.version, kind.plural


async def watch_objects(context: Context, namespaces: Sequence[str], stop: asyncio.Event) -> None:
    """Services, their children and nodes. Returns on SIGTERM or SIGINT too, which kopf takes over."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.watching.server_timeout, settings.watching.client_timeout = 600, 630
    settings.watching.chunk_size = 250
    settings.networking.connect_timeout = 10
    settings.networking.trust_env = context.kube.configuration.client_session_kwargs is None

    # Only event handlers that return nothing: any other kind would write annotations or finalizers.
    @kopf.on.event(*_selector(kinds.INFERENCE_SERVICE), registry=registry)
    async def service_changed(body: kopf.Body, **_: Any) -> None:
        context.wake((body["metadata"]["namespace"], body["metadata"]["name"]))

    async def child_changed(body: kopf.Body, **_: Any) -> None:
        context.wake((body["metadata"]["namespace"], body["metadata"]["labels"][kinds.SERVICE_LABEL]))

    for kind in (*_CHILDREN, *kinds.EXPOSURES):
        settings.watching.label_selectors[_selector(kind)] = kinds.SERVICE_LABEL
        kopf.on.event(*_selector(kind), registry=registry, id=kind.plural)(child_changed)

    @kopf.on.event(*_selector(kinds.NODE), registry=registry)
    async def node_changed(event: kopf.RawEvent, **_: Any) -> None:
        context.survey.note_node(dict(event["object"]), deleted=event["type"] == "DELETED")

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        return await _connection(context.kube, settings.networking.trust_env)

    await kopf.operator(
        registry=registry,
        settings=settings,
        standalone=True,
        clusterwide=not namespaces,
        namespaces=namespaces,
        stop_flag=stop,
    )


async def _connection(kube: Kube, trust_env: bool) -> kopf.ConnectionInfo:
    """The credentials of our own client, so that both always talk to one cluster."""
    configuration: Any = kube.configuration
    header = await configuration.get_api_key_with_prefix("BearerToken")
    return kopf.ConnectionInfo(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        token=header and header.rpartition(" ")[2],
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        trust_env=trust_env,
    )


async def watch_metadata(
    context: Context, kind: kinds.Kind, namespace: str | None, resync: Callable[[], Awaitable[None]]
) -> None:
    """Secrets or ConfigMaps. Users' own carry no label to filter by, and kopf would receive all their values."""
    while True:
        try:
            version = await context.kube.latest_version(kind, namespace)
            # Anything may have changed while nobody was watching.
            await resync()
            async for metadata in context.kube.watch_metadata(kind, namespace, version):
                for key in context.referrers.of((kind, metadata["namespace"], metadata["name"])):
                    context.wake(key)
                if owner := metadata.get("labels", {}).get(kinds.SERVICE_LABEL):
                    context.wake((metadata["namespace"], owner))
        except TRANSIENT_ERRORS as error:
            log.info("Watching %s again after: %r", kind.plural, error)
            await asyncio.sleep(_RECONNECT_SECONDS)
