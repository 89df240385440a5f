"""What the planner knows of the cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Self

from cpuinfer.api import kinds, quantity
from cpuinfer.api.base import Json

ARCH_LABEL = "kubernetes.io/arch"


@dataclass(frozen=True)
class Node:
    labels: Mapping[str, str]
    cpus: Decimal
    taints: list[Json] = field(default_factory=list)
    ipv6: bool = False

    @classmethod
    def of(cls, node: Json) -> Self:
        status = node.get("status", {})
        reported_arch = status.get("nodeInfo", {}).get("architecture") or "amd64"
        return cls(
            labels={ARCH_LABEL: reported_arch} | node["metadata"].get("labels", {}),
            cpus=quantity.parse(status.get("allocatable", {}).get("cpu", 0)),
            # Kubernetes' own taints come and go with a node's health, and must not decide a lasting plan.
            taints=[
                taint
                for taint in node.get("spec", {}).get("taints", [])
                if taint["effect"] != "PreferNoSchedule" and not taint["key"].startswith("node.kubernetes.io/")
            ],
            ipv6=any(each["type"] == "InternalIP" and ":" in each["address"] for each in status.get("addresses", [])),
        )

    @property
    def arch(self) -> str:
        return self.labels[ARCH_LABEL]


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...] = ()
    served: frozenset[kinds.Kind] = frozenset({kinds.INGRESS})
    """Those of the optional kinds that the API server has."""

    @property
    def openshift(self) -> bool:
        return kinds.SECURITY_CONSTRAINTS in self.served

    @property
    def ipv6(self) -> bool:
        return any(node.ipv6 for node in self.nodes)
