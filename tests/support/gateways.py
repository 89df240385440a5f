"""A gateway as its consumers and its administrator see it: one named ai on an API server alone, or with real pods."""

import json

from cpuinfer.api import kinds
from cpuinfer.api.gateway_config import GatewayConfig, key_hash
from support.api import CIG, eventually
from support.operator import finish_rollout
from support.serving import START_SECONDS, Reachable

TEAMS = [{"name": "support", "models": ["chat"], "limits": {"concurrentRequests": 4}}, {"name": "search"}]


def serve(space, **spec):
    space.create(CIG, "ai", spec=spec)
    eventually(lambda: space.get(kinds.DEPLOYMENT, "ai"))
    finish_rollout(space, "ai")
    reason(space, "Serving")


def reason(space, expected, type="Ready"):
    return space.reason("ai", expected, type, kind=CIG)


def edit(space, **spec):
    space.edit("ai", spec, CIG)
    return eventually(lambda: space.status("ai", CIG))


def config(space):
    return GatewayConfig.model_validate_json(space.secret("ai-gateway-config")["config.json"])


def key_of(space, consumer):
    return space.secret(f"ai-{consumer}-connection").get("OPENAI_API_KEY")


def admitted(space):
    return {name: caller.key_hashes for name, caller in config(space).consumers.items()}


def hashes(*keys):
    return [key_hash(key.encode()) for key in keys]


def alias(**weights):
    return [{"name": "chat", "services": [{"name": name, "weight": weight} for name, weight in weights.items()]}]


class ServedGateway(Reachable):
    """It can stand in for a `Served`, as the consumer and with the model that it was given."""

    kind = CIG

    def __init__(self, cluster, space, name, consumer=None, model=None):
        self.cluster, self.space, self.name, self.consumer, self.model = cluster, space, name, consumer, model

    def create(self, **spec):
        self.space.create(CIG, self.name, spec=spec)
        return self

    def edit(self, **spec):
        self.space.edit(self.name, spec, CIG)

    def wait(self):
        self.space.reason(self.name, "Serving", timeout=START_SECONDS, kind=CIG)
        return self

    def used_by(self, consumer, model=None):
        return ServedGateway(self.cluster, self.space, self.name, consumer, model)

    def pods(self):
        return self.space.list(kinds.POD, labelSelector=f"{kinds.GATEWAY_LABEL}={self.name}")

    def log(self):
        return "".join(self.space.log(pod["metadata"]["name"], "gateway") for pod in self.pods())

    def audit(self):
        return [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]

    @property
    def connection(self):
        return self.space.secret("-".join(filter(None, (self.name, self.consumer, "connection"))))
