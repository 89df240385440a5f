"""What all passes share. None of it would be missed after a restart."""

from collections.abc import Callable

from cpuinfer.adapters.kubernetes import Kube
from cpuinfer.controller.evidence import Evidence
from cpuinfer.controller.listings import HubListings
from cpuinfer.controller.references import Referrers
from cpuinfer.controller.survey import Survey
from cpuinfer.core.settings import Settings
from cpuinfer.core.updates import Key, UpdateGate


class Context:
    def __init__(self, kube: Kube, settings: Settings, wake: Callable[[Key], None]) -> None:
        self.kube = kube
        self.settings = settings
        self.wake = wake
        self.survey = Survey(kube)
        self.hub = HubListings(wake)
        self.evidence = Evidence(kube)
        self.referrers = Referrers()
        self.updates = UpdateGate(settings.concurrent_updates)
