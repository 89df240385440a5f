"""Converts the services of a compose file."""

import re
from decimal import Decimal
from typing import Any

from pydantic import ConfigDict

from cpuinfer.api import quantity
from cpuinfer.api.base import Json
from cpuinfer.cli.importing import command_line, engines
from cpuinfer.cli.importing.conversion import CannotImport, Conversion, Part
from cpuinfer.cli.importing.interpolation import Variables, expand
from cpuinfer.cli.importing.server import FOR_GPUS, Server, Variable

_UNPRIVILEGED = "the pod runs restricted, and unpinned threads need no privileges"
_GPU_KEYS = {"gpus", "devices"}
_REPLACED = {
    **dict.fromkeys(("cap_add", "security_opt", "privileged"), _UNPRIVILEGED),
    **dict.fromkeys(("ports", "expose"), "the Service listens on port 80. Set expose for an outside address"),
    **dict.fromkeys(_GPU_KEYS, FOR_GPUS),
    "volumes": "the operator keeps the model on a claim of its own. Mount other files with pod.volumes",
    "healthcheck": "the operator sets probes to suit the model",
    "restart": "Kubernetes restarts the pod",
    "container_name": "pods are named after the service",
    "ipc": "the operator sizes /dev/shm",
    "env_file": "its variables are not read. Move those that matter to environment",
    "extends": "it is not followed. Import the output of `docker compose config`",
}


class _ComposePart(Part):
    model_config = ConfigDict(alias_generator=None)


class _Amounts(_ComposePart):
    cpus: str | None = None
    memory: str | None = None


class _Resources(_ComposePart):
    limits: _Amounts = _Amounts()
    reservations: _Amounts = _Amounts()


class _Deploy(_ComposePart):
    replicas: int | None = None
    resources: _Resources = _Resources()


class _Service(_ComposePart):
    image: str = ""
    build: Any = None
    entrypoint: list[str] | str | None = None
    command: list[str] | str | None = None
    environment: dict[str, str | bool | None] | list[str] | None = None
    deploy: _Deploy = _Deploy()
    cpus: str | None = None
    mem_limit: str | None = None
    mem_reservation: str | None = None
    shm_size: str | None = None

    @property
    def extras(self) -> Json:
        """The keys that are not converted."""
        resources = self.deploy.resources
        return self.others | self.deploy.others | resources.limits.others | resources.reservations.others

    def server(self, variables: Variables) -> Server:
        parts = (self.entrypoint or [], self.command or [])
        words = [word for part in parts for word in (command_line.split(part) if isinstance(part, str) else part)]
        environment = {name: variables.get(name) if value is None else value for name, value in self._values().items()}
        return Server(
            self.image,
            expand(words, environment),
            [Variable(name=name, value=value) for name, value in environment.items()],
            has_gpu=bool(self.extras.keys() & _GPU_KEYS) or self.extras.get("runtime") == "nvidia",
        )

    def _values(self) -> dict[str, str | None]:
        """None stands for a variable that is passed through from the shell."""
        if isinstance(self.environment, list):
            entries = (entry.partition("=") for entry in self.environment)
            return {name: value if equals else None for name, equals, value in entries}
        values = self.environment or {}
        return {name: str(value).lower() if isinstance(value, bool) else value for name, value in values.items()}


def convert(document: Json, variables: Variables, model: str | None) -> tuple[list[Conversion], list[str]]:
    """Returns a conversion for each service that runs an engine, and remarks on the rest."""
    if not isinstance(document["services"], dict):
        raise CannotImport("services must map names to services.")
    services, unset = {}, {}
    for name, fields in document["services"].items():
        variables.unset.clear()
        services[name] = _Service.read(variables.interpolate(fields), f"The service {name}")
        unset[name] = [f"The variable {each} is not set, so it was taken as empty." for each in sorted(variables.unset)]
    servers = {name: service.server(variables) for name, service in services.items()}
    if not (readers := engines.recognise(servers)):
        raise CannotImport("No service in the compose file runs vLLM or llama-server.")

    conversions, scripts = [], [server.line for name, server in servers.items() if name not in readers]
    for name, reader in readers.items():
        servers[name].scripts = scripts
        try:
            conversions.append(_convert(name, services[name], servers[name], reader, model))
        except CannotImport as error:
            raise CannotImport(" ".join([*unset[name], str(error)])) from None
    return conversions, [
        *(f"Left out the service {name}, which runs no engine." for name in services if name not in readers),
        *dict.fromkeys(remark for name in readers for remark in unset[name]),
    ]


def _convert(name: str, service: _Service, server: Server, reader: engines.Reader, model: str | None) -> Conversion:
    conversion = Conversion(name=Conversion.name_from(name))
    if service.build and "/" not in service.image:
        server.image = ""
        conversion.drop(
            f"the image {service.image}".strip(),
            "it is built locally, so the operator's default is used. To keep it, push it and set runtime.image",
        )
    engines.read(reader, conversion, server, model)

    limits, reservations = service.deploy.resources.limits, service.deploy.resources.reservations
    for path, text in {
        "resources.requests.cpu": reservations.cpus,
        "resources.requests.memory": reservations.memory or service.mem_reservation,
        "resources.limits.cpu": limits.cpus or service.cpus,
        "resources.limits.memory": limits.memory or service.mem_limit,
        "sharedMemory": service.shm_size,
    }.items():
        if text and conversion.accepts(path, text):
            conversion.set(path, _cpus(text) if path.endswith("cpu") else _bytes(text))
    conversion.set("replicas", None if service.deploy.replicas == 1 else service.deploy.replicas)
    for key in service.extras:
        conversion.drop(key, _REPLACED.get(key, "the resource has no such field"))
    return conversion


def _cpus(text: str) -> str | None:
    if not re.fullmatch(r"\d*\.?\d+", text.strip()):
        raise CannotImport(f"cpus is {text}. Write a number such as 2 or 0.5.")
    return quantity.cores(Decimal(text)) if Decimal(text) else None


def _bytes(text: str) -> str | None:
    """Docker's units are powers of 1024, however they are spelt."""
    if not (size := re.fullmatch(r"(\d*\.?\d+) ?([kmgt]?)i?b?", text.strip().lower())):
        raise CannotImport(f"{text} is not a size. Write one such as 512m or 5g.")
    amount = int(Decimal(size[1]) * 1024 ** ("_kmgt".index(size[2]) if size[2] else 0))
    return quantity.memory(amount) if amount else None
