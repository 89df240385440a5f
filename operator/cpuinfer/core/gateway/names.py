"""Decides which services answer to which name.

An alias comes first, then a service's own name, and then the names of models and adapters, the oldest service's first.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

from cpuinfer.api.gateway import GatewayModel, GatewaySpec
from cpuinfer.api.gateway_config import Route, Target
from cpuinfer.core.gateway.members import Member
from cpuinfer.core.status.conditions import Verdict

_FAULTS_SHOWN = 5


@dataclass
class Names:
    """The routes of one spec over one set of services, and the names in it that do not work as written."""

    members: dict[str, Member]
    """The services that the spec selects, oldest first."""
    routes: dict[str, Route] = field(default_factory=dict)
    faults: list[tuple[str, str]] = field(default_factory=list)
    """Each is a reason and a sentence."""

    @classmethod
    def resolve(cls, spec: GatewaySpec, members: Iterable[Member]) -> Self:
        selected = (member for member in members if spec.selector.matches(member.labels))
        names = cls({member.name: member for member in sorted(selected, key=lambda one: (one.created, one.name))})
        aliases = {alias.name: {service.name for service in alias.services} for alias in spec.aliases}
        for alias in spec.aliases:
            names._add_alias(alias.name, {service.name: service.weight for service in alias.services})

        holders: dict[str, str] = {}
        own = [(member, member.name, member.sent_name) for member in names.members.values()]
        others = [(member, *claim) for member in names.members.values() for claim in member.claims().items()]
        for member, name, sent in (*own, *others):
            if name in aliases:
                if member.name not in aliases[name]:
                    names._clash(name, "the alias", member)
            elif holders.setdefault(name, member.name) == member.name:
                names._add(name, [Target(backend=member.name, model=sent)])
            else:
                names._clash(name, f"the service {holders[name]}", member)

        for consumer in spec.consumers:
            for name in consumer.models or ():
                if name not in names.routes and name not in aliases:
                    fault = f"The consumer {consumer.name} lists the model {name}, which no service answers to."
                    names.faults.append(("ModelNotServed", fault))
        return names

    def is_available(self, name: str) -> bool:
        targets = self.routes[name].targets if name in self.routes else ()
        return any(self.members[target.backend].is_available for target in targets)

    @property
    def models(self) -> list[GatewayModel]:
        return [
            GatewayModel(
                name=name,
                services=[target.backend for target in route.targets],
                task=route.task,
                max_model_len=route.max_model_len,
            )
            for name, route in self.routes.items()
        ]

    @property
    def verdict(self) -> Verdict:
        """The Resolved condition."""
        if not self.faults:
            return Verdict(True, "Resolved", "Every name leads to its services.")
        sentences = list(dict.fromkeys(sentence for _, sentence in self.faults))
        more = [f"There are {len(sentences) - _FAULTS_SHOWN} more."] if len(sentences) > _FAULTS_SHOWN else []
        return Verdict(False, self.faults[0][0], " ".join([*sentences[:_FAULTS_SHOWN], *more]))

    def _add_alias(self, name: str, weights: dict[str, int]) -> None:
        for service in weights:
            if service not in self.members:
                fault = f"The alias {name} names {service}, which does not exist, is not selected or has no plan yet."
                self.faults.append(("ServiceNotFound", fault))
        present = [self.members[service] for service, weight in weights.items() if weight and service in self.members]
        tasks = sorted({member.offer.task for member in present})
        if len(tasks) > 1:
            self.faults.append(("MixedTasks", f"The services of the alias {name} differ in task: {', '.join(tasks)}."))
        if present:
            self._add(
                name, [Target(backend=one.name, model=one.sent_name, weight=weights[one.name]) for one in present]
            )

    def _add(self, name: str, targets: Sequence[Target]) -> None:
        offers = [self.members[target.backend].offer for target in targets]
        context = min(offer.max_model_len for offer in offers)
        self.routes[name] = Route(targets=list(targets), task=offers[0].task, max_model_len=context)

    def _clash(self, name: str, holder: str, loser: Member) -> None:
        way_out = "Rename the alias." if name == loser.name else f"That one answers to {loser.name}."
        self.faults.append(
            ("NameClash", f"The name {name} goes to {holder}, not to the service {loser.name}. {way_out}")
        )
