"""Makes the children match the accepted spec."""

from contextlib import suppress

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.reasons import Problem
from cpuinfer.api.spec import AuthSpec
from cpuinfer.controller.common.live_children import identity
from cpuinfer.controller.service import scaling
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.children.wanted import Credentials, children
from cpuinfer.core.edits import api_keys, publishing
from cpuinfer.core.edits.records import Record
from cpuinfer.core.engines.registry import ENGINES
from cpuinfer.core.objects import cache, monitoring, secrets
from cpuinfer.core.scaling.traffic import Traffic
from cpuinfer.injected import guard


async def apply_children(scope: Scope, accepted: Record) -> Traffic:
    """Applies every child but the outside address and the monitors. One that fails holds up no other."""
    service, live = scope.service, scope.live
    traffic = scaling.steer(scope, accepted)
    serving = scope.serving(accepted)
    auth = publishing.published_auth(service, serving)
    credentials = claim = None
    with scope.attempt("read the Secrets"):
        credentials = await _credentials(scope, accepted, serving, auth)
    with scope.attempt("read the claim"):
        claim = live.get(kinds.CLAIM, cache.own_claim_name(service))

    for manifest in children(service, accepted, credentials or Credentials(api_key=""), claim, traffic):
        kind, name = identity(manifest)
        scope.wanted.add((kind, name))
        with scope.attempt(f"apply the {kind} {name}"):
            if kind == kinds.CLAIM.name and claim:
                await _update_claim(scope, manifest, claim)
            elif kind == kinds.DEPLOYMENT.name:
                await scope.apply(_kept_awake(scope, manifest, traffic))
            elif kind != kinds.SECRET.name or credentials:
                await scope.apply(manifest)
    if credentials and not (accepted.shared_token and credentials.shared_token):
        with scope.attempt("delete the copy of the shared token"):
            await delete_token_copy(scope)
    if accepted.spec is not None:
        with scope.attempt("apply the waker or the router"):
            await scaling.apply_fronts(scope, traffic, auth, serving)
    return traffic


def _kept_awake(scope: Scope, deployment: Json, traffic: Traffic) -> Json:
    """Returns the Deployment with one replica until the Service points at the waker, or nothing could wake it."""
    if traffic.entrance != "waker" or traffic.replicas or scaling.entrance(scope) == "waker":
        return deployment
    return deployment | {"spec": deployment["spec"] | {"replicas": 1}}


async def _credentials(scope: Scope, accepted: Record, serving: Record, auth: AuthSpec) -> Credentials:
    service = scope.service
    connection = scope.live.get(kinds.SECRET, secrets.connection_name(service))
    # Also with auth off: OpenAI's clients insist on some key.
    content = secrets.read(connection, secrets.API_KEY) or secrets.new_key().encode()
    key = content.decode(errors="replace")
    # The commit that names a new Secret may delete the old one, which only the outgoing pods still use.
    attempt = scope.attempt if serving.has_pod_of(accepted) else scope.attempt_optional
    # While the keys are missing or unusable, the last one stays published.
    with attempt("read the API keys"):
        if own := await scope.references.of(service.with_spec(auth=auth)).api_keys():
            content, key = own, guard.split_keys(own)[0]
        elif auth.enabled:
            api_keys.check(service.with_spec(auth=auth), secrets.connection_name(service), secrets.API_KEY, content)
    if auth.enabled and (note := api_keys.comment_note(serving, content)):
        scope.notes.append(note)

    published = secrets.read(connection, secrets.MODEL).decode(errors="replace")
    name = publishing.published_name(service, serving, scope.in_use(accepted), published)
    return Credentials(key, await scope.references.shared_token(), name)


async def _update_claim(scope: Scope, manifest: Json, live: Json) -> None:
    bound = live["status"].get("phase") == "Bound"
    if not bound and cache.immutable_difference(scope.service, live):
        # It holds nothing yet, and this is how a wrong class is corrected.
        await scope.live.delete(live)
        return
    size, wanted = (claim["spec"]["resources"]["requests"]["storage"] for claim in (live, manifest))
    if size != wanted:
        with suppress(Problem):
            if bound:
                await scope.apply(manifest)
                return
        cause = "its class or the quota does not allow that" if bound else "it is not bound yet"
        scope.notes.append(f"The claim should grow from {size} to {wanted}, but {cause}.")
    await scope.apply(cache.resized(manifest, size))


async def delete_token_copy(scope: Scope) -> None:
    if copy := scope.live.get(kinds.SECRET, secrets.token_copy_name(scope.service)):
        await scope.live.delete(copy)


async def monitor(scope: Scope, accepted: Record, traffic: Traffic) -> None:
    """Applies the ServiceMonitor and the alert rules. A failure is only a note, and the service stays Ready."""
    metrics = ENGINES[accepted.engine].metrics
    await scope.keep_monitors(
        monitoring.objects(scope.service, metrics, traffic, scope.cluster, scope.context.settings)
    )
