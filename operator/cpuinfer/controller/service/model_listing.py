"""Finds the pinned listing of each of a service's sources: in its records, on the Hub, or through a Job."""

from cpuinfer.api.listing import Listing
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.sources import FetchItem
from cpuinfer.controller.service.jobs import finished_pod
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.edits.listing_limits import check_together, read_inspection
from cpuinfer.core.objects import jobs, pod
from cpuinfer.core.objects.cache import is_single_node
from cpuinfer.core.weights import Weights, about_source, pins_in_status, sources


async def find_weights(scope: Scope, access_modes: dict[str, list[str]]) -> list[Weights]:
    """Returns the model, then its adapters or its draft model. Raises Inspecting until all of them are listed."""
    wanted = sources(scope.service.spec)
    listings = {
        weights.source: weights.listing for rendered in reversed(scope.records.all) for weights in rendered.weights
    }
    pins = pins_in_status(scope.service)
    missing = {
        index: FetchItem(
            uri=source.uri,
            revision=source.revision,
            gguf=source.gguf,
            pin=pins.get(source),
            adapter=index > 0 and not source.gguf,
        )
        for index, source in enumerate(wanted)
        if source not in listings
    }

    for index, item in missing.items():
        if item.source.scheme == "hf":
            token = await scope.references.token()
            try:
                listings[item.source] = await scope.context.hub.get(scope.key, item.source, item.pin, index > 0, token)
            except Problem as problem:
                raise about_source(problem, scope.service.spec, index) from None
    # The operator contacts no address that a user chose. A pod in the user's namespace does.
    if elsewhere := {index: item for index, item in missing.items() if item.source.scheme != "hf"}:
        try:
            inspected = await _inspect(scope, list(elsewhere.values()), access_modes)
        except Problem as problem:
            # A Job does not tell which of several sources failed.
            raise about_source(problem, scope.service.spec, min(elsewhere) if len(elsewhere) == 1 else 0) from None
        listings |= {item.source: listing for item, listing in zip(elsewhere.values(), inspected, strict=True)}
    weights = [Weights.of(source, listings[source]) for source in wanted]
    if missing:
        check_together(weights)
    return weights


async def _inspect(scope: Scope, items: list[FetchItem], access_modes: dict[str, list[str]]) -> list[Listing]:
    service = scope.service
    claims = [name for name in pod.source_claims(service) if is_single_node(access_modes[name])]
    credentials = await scope.references.credentials_version()
    job = jobs.inspection(service, items, credentials, claims, scope.cluster, scope.context.settings)
    finished = await finished_pod(scope, job)
    if finished is None:
        raise Problem(Reason.Inspecting, f"The Job {job['metadata']['name']} is listing {items[0].uri}.")
    log = await scope.context.kube.log(service.namespace, finished["metadata"]["name"], pod.FETCH_CONTAINER, lines=1000)
    if listings := read_inspection(log, items):
        return listings
    raise Problem(
        Reason.DownloadFailed, f"The Job {job['metadata']['name']} left no listing in its log. Delete it to try again."
    )
