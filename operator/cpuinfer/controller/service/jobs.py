"""Runs a Job to its end, over as many passes as that takes."""

from dataclasses import replace

from cpuinfer.api.base import Json
from cpuinfer.controller.common.live_children import identity
from cpuinfer.controller.service import proxy
from cpuinfer.controller.service.scope import Scope
from cpuinfer.core.objects import server
from cpuinfer.core.status import diagnosis


async def finished_pod(scope: Scope, manifest: Json) -> Json | None:
    """The Job's pod once it has succeeded. Raises what is wrong with it, if anything is."""
    await scope.apply(server.files_config_map(scope.service, server.mounted_files(scope.context.settings)))
    await proxy.provide(scope, [manifest["spec"]["template"]])
    scope.wanted.add(identity(manifest))
    job = await scope.live.create(manifest)
    pods = [
        pod
        for pod in scope.live.pods("inspect")
        if any(owner["uid"] == job["metadata"]["uid"] for owner in pod["metadata"].get("ownerReferences", []))
    ]
    if succeeded := [pod for pod in pods if pod["status"].get("phase") == "Succeeded"]:
        return succeeded[0]
    if any(condition["type"] in ("Complete", "Failed") for condition in job.get("status", {}).get("conditions", [])):
        # It has given up, or its pod was collected before we read it. The next pass starts another.
        await scope.live.delete(job)
        return None

    pod_logs = scope.context.shared.pod_logs
    refusals = [] if pods else [event for event in await pod_logs.events(job) if event.get("reason") == "FailedCreate"]
    seen = await pod_logs.gather(scope.service.namespace, pods)
    if finding := diagnosis.fault(replace(seen, creation_failure=refusals[0]["message"] if refusals else None)):
        raise finding.to_problem()
    return None
