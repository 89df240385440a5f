"""The objects that every service has."""

from cpuinfer.api.base import Json
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.edits.publishing import published_name
from cpuinfer.core.edits.rendering import RenderedPod
from cpuinfer.core.objects import cache, secrets, server, workload
from cpuinfer.core.scaling.traffic import Traffic, first_replicas


def key_secrets(service: InferenceService, rendered: RenderedPod) -> list[Json]:
    """The Secrets of a new service, with no key in them. Any placeholder would be a working key."""
    return [secrets.connection(service, published_name(service, rendered), ""), secrets.admitted(service, [])]


def children(
    service: InferenceService,
    rendered: RenderedPod,
    shared_token: str | None = None,
    live_claim: Json | None = None,
    traffic: Traffic | None = None,
) -> list[Json]:
    """What serving takes beside the keys, in the order of creation: what a pod needs comes before the Deployment."""
    traffic = traffic or first_traffic(service, rendered)
    manifests = [server.files_config_map(service, rendered.files)]
    if rendered.shared_token and shared_token:
        manifests.append(secrets.token_copy(service, shared_token))
    if owns_claim(service, rendered):
        manifests.append(cache.claim(service, rendered.claim_bytes, live_claim))
    manifests.append(workload.cluster_service(service, traffic.entrance))
    manifests.append(workload.deployment(service, rendered.template, traffic.replicas))
    # Replicas that are tied to one node cannot be moved one by one, so a budget would block its drain for good.
    if traffic.replicas > 1 and not rendered.single_node_claims:
        manifests.append(workload.disruption_budget(service))
    return manifests


def first_traffic(service: InferenceService, rendered: RenderedPod) -> Traffic:
    """Returns the traffic of a service that has no pod yet."""
    return Traffic.route(service.spec, rendered.task, first_replicas(service.spec))


def owns_claim(service: InferenceService, rendered: RenderedPod) -> bool:
    """True if the pod uses the claim that the operator makes, and the spec does not name it as the user's."""
    own = cache.own_claim_name(service)
    return rendered.shared_claim == own and own not in cache.users_claims(service)
