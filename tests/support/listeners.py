"""Gateway API's Gateways, and what their controller writes."""

SINCE = {"lastTransitionTime": "2026-01-01T00:00:00Z", "message": ""}


def listener(name, protocol="HTTPS", **fields):
    return {"name": name, "protocol": protocol, "port": 443 if protocol == "HTTPS" else 80} | fields


def accepting(route):
    """The status of an HTTPRoute that all of its parents have accepted."""
    accepted = {"type": "Accepted", "status": "True", "reason": "Accepted"} | SINCE
    answer = {"controllerName": "example.com/gateway", "conditions": [accepted]}
    return {"parents": [answer | {"parentRef": reference} for reference in route["spec"]["parentRefs"]]}
