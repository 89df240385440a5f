"""The connection Secret, and the copy of the administrator's token."""

import base64
from secrets import token_hex

from cpuinfer.api import kinds
from cpuinfer.api.base import Json
from cpuinfer.api.gateway import Owner
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.objects.meta import child
from cpuinfer.core.objects.workload import internal_url
from cpuinfer.core.pod_contract import KEYS, KEYS_FILE

API_KEY = "OPENAI_API_KEY"
MODEL = "MODEL"
SHARED_TOKEN_KEY = "HF_TOKEN"
KEYS_MOUNT = {"name": "api-keys", "mountPath": KEYS, "readOnly": True}


def connection_name(owner: Owner) -> str:
    return f"{owner.name}-connection"


def token_copy_name(service: InferenceService) -> str:
    return f"{service.name}-hf-token"


def keys_reference(service: InferenceService) -> tuple[str, str]:
    """The Secret and the key from which the pod reads the API keys."""
    reference = service.spec.auth.api_key_secret_ref
    return (reference.name, reference.key) if reference else (connection_name(service), API_KEY)


def keys_volume(service: InferenceService) -> Json:
    name, key = keys_reference(service)
    return {"name": "api-keys", "secret": {"secretName": name, "items": [{"key": key, "path": KEYS_FILE}]}}


def connection(service: InferenceService, model: str, key: str) -> Json:
    """Returns the Secret that gives a client the URL, the API key and the model's name."""
    return secret(service, connection_name(service), client_variables(service, key) | {MODEL: model})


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
