"""The connection Secret, the API keys that the pods mount, and the copy of the administrator's token."""

import base64
from secrets import token_hex

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Owner
from cpuinfer.api.resource import InferenceService
from cpuinfer.api.spec import ApiKeyReference, AuthSpec
from cpuinfer.core.objects.meta import child
from cpuinfer.core.objects.workload import internal_url
from cpuinfer.core.pod_contract import KEYS, KEYS_FILE, checks_keys

API_KEY = "OPENAI_API_KEY"
MODEL = "MODEL"
SHARED_TOKEN_KEY = "HF_TOKEN"
KEYS_VOLUME = "api-keys"
KEYS_MOUNT = {"name": KEYS_VOLUME, "mountPath": KEYS, "readOnly": True}


def connection_name(owner: Owner) -> str:
    return f"{owner.name}-connection"


def token_copy_name(service: InferenceService) -> str:
    return f"{service.name}-hf-token"


def generated_keys(service: InferenceService) -> ApiKeyReference:
    return ApiKeyReference(name=connection_name(service), key=API_KEY)


def source_of_keys(service: InferenceService, auth: AuthSpec) -> ApiKeyReference:
    return auth.api_key_secret_ref or generated_keys(service)


def admitted_keys(service: InferenceService) -> ApiKeyReference:
    """Where pods read the keys. It is a copy, since the kubelet keeps the files of a Secret that has been deleted."""
    return ApiKeyReference(name=f"{service.name}-admitted-keys", key=KEYS_FILE)


def keys_volume(service: InferenceService) -> Json:
    keys = admitted_keys(service)
    return {"name": KEYS_VOLUME, "secret": {"secretName": keys.name, "items": [{"key": keys.key, "path": KEYS_FILE}]}}


def mounted_keys(template: Json) -> ApiKeyReference | None:
    """Returns where the pods of a template read their keys, or None if they check none."""
    if not checks_keys(template):
        return None
    mounted = next(volume["secret"] for volume in template["spec"]["volumes"] if volume["name"] == KEYS_VOLUME)
    return ApiKeyReference(name=mounted["secretName"], key=mounted["items"][0]["key"])


def admitted(service: InferenceService, keys: list[str]) -> Json:
    reference = admitted_keys(service)
    return secret(service, reference.name, {reference.key: "\n".join(keys)})


def connection(service: InferenceService, model: str, key: str, source: str = "") -> Json:
    """Returns the Secret that gives a client the URL, the API key and the model's name.

    `source` names the user's Secret that the key is from.
    """
    manifest = secret(service, connection_name(service), client_variables(service, key) | {MODEL: model})
    manifest["metadata"]["annotations"] = {kinds.KEY_SOURCE_ANNOTATION: source}
    return manifest


def client_variables(owner: Owner, key: str) -> dict[str, str]:
    return {"OPENAI_BASE_URL": f"{internal_url(owner)}/v1", API_KEY: key}


def new_key() -> str:
    return f"sk-{token_hex(24)}"


def token_copy(service: InferenceService, token: str) -> Json:
    """Returns the Secret that brings the administrator's Hub token into the service's namespace."""
    return secret(service, token_copy_name(service), {SHARED_TOKEN_KEY: token})


def read(secret: Json | None, key: str) -> bytes:
    """Returns the decoded value of a key, which is empty if the Secret or the key is missing."""
    return base64.b64decode((secret or {}).get("data", {}).get(key, ""))


def secret(owner: Owner, name: str, values: dict[str, str]) -> Json:
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return child(owner, kinds.SECRET, name, data=data)
