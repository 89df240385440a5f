"""How a download learns its proxies and the Hub's mirror. A URL with credentials reaches it through a Secret."""

from cpuinfer.api.base import Json
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.objects.meta import literal
from cpuinfer.core.objects.secrets import secret
from cpuinfer.core.settings import Settings

_URL_VARIABLES = ("HF_ENDPOINT", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")


def secret_name(service: InferenceService) -> str:
    return f"{service.name}-proxy-urls"


def has_credentials(variable: str, value: str) -> bool:
    # The URL is not parsed: a proxy's may lack its scheme, and a password may hold a slash.
    return variable in _URL_VARIABLES and "@" in value


def download_variables(service: InferenceService, settings: Settings) -> list[Json]:
    """Returns the entries of the fetching container's `env` that come from the operator's own."""

    def entry(variable: str, value: str) -> Json:
        if not has_credentials(variable, value):
            return {"name": variable, "value": literal(value)}
        # Optional, because a warm start downloads nothing.
        reference = {"name": secret_name(service), "key": variable, "optional": True}
        return {"name": variable, "valueFrom": {"secretKeyRef": reference}}

    return [entry(variable, value) for variable, value in settings.download_env.items()]


def secrets_for(service: InferenceService, settings: Settings, templates: list[Json]) -> list[Json]:
    """Returns the Secret with today's URLs if one of these pods reads it, and else nothing."""
    if not any(secret_name(service) in _secrets_read(template["spec"]) for template in templates):
        return []
    # Every key is always written, so that a withdrawn URL is overwritten, and a recorded pod gets the current one.
    env = settings.download_env
    urls = {variable: env.get(variable) or env.get(variable.swapcase(), "") for variable in _URL_VARIABLES}
    return [secret(service, secret_name(service), urls)]


def _secrets_read(pod: Json) -> set[str | None]:
    # Only the first container fetches.
    container = (pod.get("initContainers") or pod["containers"])[0]
    return {entry.get("valueFrom", {}).get("secretKeyRef", {}).get("name") for entry in container["env"]}
