"""A gateway with real pods, as its consumers and its administrator see it."""

import json

from cpuinfer.api import kinds
from support.api import CIG
from support.serving import START_SECONDS, Reachable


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
