"""What the operator makes of a file of API keys."""

from cpuinfer.api import kinds
from cpuinfer.api.reasons import Problem, Reason
from cpuinfer.api.resource import InferenceService
from cpuinfer.core.edits.rendering import RenderedPod
from cpuinfer.core.objects import secrets
from cpuinfer.injected import guard


def usable(secret: str, key: str, content: bytes, is_generated: bool) -> list[str]:
    """Returns the keys in the file. Raises a Problem if it has none."""
    if found := guard.split_keys(content):
        return found
    is_text = bool(guard.split_keys(content + b"\nkey"))
    cause = "has only comments" if is_text else "is not UTF-8 text. It may have been saved as UTF-16"
    way_out = "Delete the Secret to get a new key" if is_generated else "Save the keys as UTF-8, one a line"
    raise Problem(Reason.InvalidApiKeys, f"The key {key} of the Secret {secret} {cause}. {way_out}.")


def check(service: InferenceService, secret: str, key: str, content: bytes) -> None:
    """Raises a Problem for a file that admits nobody, or that the operator would overwrite."""
    is_connection = secret == secrets.connection_name(service)
    found = usable(secret, key, content, is_connection)
    if is_connection and key == secrets.API_KEY and len(found) > 1 and service.spec.auth.api_key_secret_ref:
        raise Problem(
            Reason.InvalidSpec,
            f"auth.apiKeySecretRef names {secret}, whose {key} is given to clients and so cannot hold several keys. "
            "Put the keys in a Secret of your own.",
        )


def comment_note(rendered: RenderedPod, content: bytes) -> str | None:
    """Returns a warning if the keys have a comment and the pod has an early guard, which takes it for a key."""
    lines = content.decode("utf-8-sig", "replace").splitlines()
    if rendered.served_names or not any(line.lstrip().startswith("#") for line in lines):
        return None
    return (
        "These pods take a line that starts with # for an API key. "
        f"Remove such lines from the Secret, or give the annotation {kinds.REPLAN_ANNOTATION} a new value."
    )
