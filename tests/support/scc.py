"""OpenShift's default security context constraint."""

from support.templates import containers

VOLUME_TYPES = {
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "persistentVolumeClaim",
    "projected",
    "secret",
}


def refusals(spec):
    """What restricted-v2 would object to. Users, groups and SELinux levels must be left for it to assign."""
    pod = spec.get("securityContext", {})
    found = {field for field in ("hostNetwork", "hostPID", "hostIPC") if spec.get(field)}
    found |= pod.keys() & {"fsGroup", "sysctls"}
    found |= {field for volume in spec["volumes"] for field in volume} - {"name", *VOLUME_TYPES}
    for container in containers(spec):
        security = pod | container.get("securityContext", {})
        found |= security.keys() & {"runAsUser", "seLinuxOptions"}
        found |= {field for field in ("privileged", "allowPrivilegeEscalation") if security.get(field)}
        found |= set(security.get("capabilities", {}).get("add", [])) - {"NET_BIND_SERVICE"}
        found |= {security.get("seccompProfile", {}).get("type")} - {None, "RuntimeDefault"}
        found |= {"hostPort" for port in container.get("ports", []) if "hostPort" in port}
    return found
