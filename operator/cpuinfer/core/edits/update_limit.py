"""Lets automatic updates through a few at a time, and none after one has failed."""

from dataclasses import dataclass, field

from cpuinfer.api.resource import ServiceKey
from cpuinfer.api.status import Status

UPDATING = "Updating"
UPDATE_FAILED = "UpdateFailed"
KNOWN_FAULT = "KnownFault"


@dataclass
class UpdateLimit:
    """The automatic updates that run or wait. A new operator fills it again from the services' statuses."""

    width: int
    under_way: dict[ServiceKey, str] = field(default_factory=dict)
    waiting: set[ServiceKey] = field(default_factory=set)

    def admit(self, key: ServiceKey) -> bool:
        """True if the service may be updated now. Otherwise it waits for its turn."""
        # A service that is already updating may take a newer update: that is how a bad default is taken back.
        if key in self.under_way or (len(self.under_way) < self.width and not self.halted):
            self.under_way.setdefault(key, UPDATING)
            self.waiting.discard(key)
            return True
        self.waiting.add(key)
        return False

    @property
    def halted(self) -> bool:
        return UPDATE_FAILED in self.under_way.values()

    def note(self, key: ServiceKey, status: Status | None) -> list[ServiceKey]:
        """Takes a service's latest status, or None once it is gone, and returns the services whose turn it is."""
        was_halted = self.halted
        condition = status and status.condition("UpToDate")
        if condition and condition.reason in (UPDATING, UPDATE_FAILED):
            self.under_way[key] = condition.reason
        else:
            self.under_way.pop(key, None)
        room = 0 if self.halted else max(0, self.width - len(self.under_way))
        # When updates stop or resume, all who wait have a new reason to show.
        due = sorted(self.waiting)[: room if self.halted == was_halted else None]
        self.waiting.difference_update(due)
        return due
