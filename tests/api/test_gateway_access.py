"""Taking access away from a gateway's consumer works whatever else is wrong, and deletes nothing that is needed."""

import pytest

from cpuinfer.api import kinds
from support.admission import deny, webhook
from support.api import CIS, eventually
from support.gateways import TEAMS, admitted, alias, config, edit, hashes, key_of, reason, serve
from support.operator import settle

REFUSED = {"volumes": [{"name": "tmp"}]}
QUOTA = kinds.Kind("", "v1", "resourcequotas", "ResourceQuota")


def reading(name, secret, **fields):
    return {"name": name, "apiKeySecretRef": {"name": secret}, **fields}


def lose_record(space):
    space.send("DELETE", space.path(kinds.REVISION), params={"labelSelector": kinds.GATEWAY_LABEL})


@pytest.mark.parametrize(("first", "secret"), [([], "ai-connection"), ([{"name": "hr"}], "ai-hr-connection")])
def test_a_key_that_has_passed_to_another_consumer_ends_with_that_one(space, first, secret):
    serve(space, consumers=first)
    key = space.secret(secret)["OPENAI_API_KEY"]
    edit(space, consumers=[reading("legacy", secret, models=["chat"])])
    assert admitted(space) == {"legacy": hashes(key)}
    edit(space, consumers=first)
    assert space.secret(secret)["OPENAI_API_KEY"] != key
    assert list(admitted(space).values()) == [hashes(space.secret(secret)["OPENAI_API_KEY"])]


@pytest.mark.parametrize("has_record", [True, False])
def test_a_refused_edit_grants_only_what_both_specs_grant(space, has_record):
    for name in ("blue", "green"):
        settle(space, name)
    space.patch(CIS, "blue", {"metadata": {"labels": {"public": "yes"}}})
    space.put_secret("leaked", {"OPENAI_API_KEY": "sk-leaked"})
    space.put_secret("fresh", {"OPENAI_API_KEY": "sk-fresh"})
    aliases = [*alias(blue=1, green=1), {"name": "old", "services": [{"name": "blue"}]}]
    serve(space, consumers=[*TEAMS, reading("web", "leaked")], aliases=aliases, expose={"type": "Ingress"})
    if not has_record:
        edit(space, pod=REFUSED)
        lose_record(space)

    wider = {"name": "support", "limits": {"concurrentRequests": 8, "tokensPerMinute": 100}}
    consumers = [wider, {"name": "search", "models": ["blue"]}, reading("web", "fresh"), reading("new", "absent")]
    selector = {"matchLabels": {"public": "yes"}}
    status = edit(space, consumers=consumers, aliases=aliases[:1], selector=selector, expose={"type": "None"})
    reason(space, "SecretNotFound")
    assert admitted(space) == {name: hashes(key_of(space, name)) for name in ("support", "search")}
    support, search = config(space).consumers.values()
    assert (support.models, support.concurrent_requests, support.tokens_per_minute) == (["chat"], 4, 100)
    assert (search.models, list(config(space).backends)) == (["blue"], ["blue"])
    served = {model["name"]: model["services"] for model in status["models"]}
    assert served == {name: ["blue"] for name in config(space).routes}
    assert served.keys() & {"chat", "old", "green"} == {"chat"}
    assert (status["consumers"], space.get(kinds.INGRESS, "ai")) == (["support", "search"], None)


def test_a_refused_edit_that_adds_the_first_consumer_suspends_the_single_key(space):
    serve(space)
    before = admitted(space)
    edit(space, consumers=TEAMS, pod=REFUSED)
    assert admitted(space) == {}
    edit(space, consumers=[])
    assert admitted(space) == before


@pytest.mark.parametrize("counts", [(16_000, 1), (9000, 8000)])
def test_too_many_keys_lock_out_only_the_consumer_with_the_most(space, counts):
    names = ("most", "fewer")
    for name in names:
        space.put_secret(name, {"OPENAI_API_KEY": name})
    consumers = [*TEAMS, *(reading(name, name) for name in names)]
    serve(space, consumers=consumers)
    for name, count in zip(names, counts, strict=True):
        space.put_secret(name, {"OPENAI_API_KEY": "\n".join(f"{name}-{index}" for index in range(count))})
    assert edit(space, consumers=consumers[1:])["consumers"] == list(admitted(space)) == ["search", "fewer"]
    assert "consumer most" in reason(space, "GatewayTooLarge")


def test_a_key_admits_only_once_it_is_stored(space):
    serve(space, consumers=TEAMS)
    hard = {"hard": {"secrets": "5"}}
    space.create(QUOTA, "few", spec=hard)
    space.patch(QUOTA, "few", {"status": hard | {"used": {"secrets": "3"}}}, "status")
    eventually(lambda: is_counted(space))
    status = edit(space, consumers=[TEAMS[0], *({"name": name} for name in "abcd")])
    reason(space, "QuotaExceeded")
    stored = [name for name in ("support", *"abcd") if key_of(space, name)]
    assert status["consumers"] == list(admitted(space)) == stored
    assert len(stored) < 5
    before = space.get(kinds.SECRET, "ai-gateway-config")
    edit(space, replicas=2)
    assert space.get(kinds.SECRET, "ai-gateway-config") == before


def is_counted(space):
    """The API server's admission learns of a quota a moment after it is written."""
    probe = space.http.post(space.path(kinds.SECRET), json={"metadata": {"generateName": "probe-"}})
    return probe.is_success and space.get(QUOTA, "few")["status"]["used"]["secrets"] != "3"


def test_a_secret_that_cannot_be_written_holds_up_no_revocation_and_its_key_never_returns(plain, space):
    serve(space, consumers=TEAMS)
    revoked = key_of(space, "search")

    def only_the_configuration(request):
        return {"allowed": True} if request["name"] == "ai-gateway-config" else deny(request)

    with webhook(plain, space, kinds.SECRET, only_the_configuration, ("CREATE", "UPDATE", "DELETE")):
        edit(space, consumers=TEAMS[:1])
        assert (list(admitted(space)), key_of(space, "search")) == (["support"], revoked)
        edit(space, consumers=TEAMS)
        assert list(admitted(space)) == ["support"]
    edit(space, replicas=2)
    assert admitted(space)["search"] == hashes(key_of(space, "search")) != hashes(revoked)


def test_a_removed_consumers_secret_stays_until_an_edit_is_accepted_and_while_a_spec_names_it(space):
    serve(space, consumers=[*TEAMS, {"name": "hr"}])
    keys = {name: key_of(space, name) for name in ("support", "search", "hr")}
    settle(space, "tiny", auth={"apiKeySecretRef": {"name": "ai-search-connection"}})
    edit(space, consumers=[reading("people", "ai-hr-connection")], pod=REFUSED)
    assert {name: key_of(space, name) for name in keys} == keys
    assert admitted(space) == {"hr": hashes(keys["hr"])}
    edit(space, pod=None)
    assert {name: key_of(space, name) for name in keys} == keys | {"support": None}
    assert admitted(space) == {"people": hashes(keys["hr"])}

    edit(space, consumers=[reading("people", "ai-hr-connection"), {"name": "hr"}])
    assert "the Secret of the consumer hr" in reason(space, "InvalidApiKeys")
    assert key_of(space, "hr") == keys["hr"]


def test_nothing_that_the_user_made_is_deleted(space):
    serve(space, consumers=TEAMS)
    labelled = {"labels": {kinds.GATEWAY_LABEL: "ai"}}
    original = space.get(kinds.SECRET, "ai-search-connection")
    copied = {field: original["metadata"][field] for field in ("labels", "annotations", "ownerReferences")}
    backend = {"defaultBackend": {"service": {"name": "ai", "port": {"number": 80}}}}
    theirs = [
        (kinds.SECRET, "mine", labelled, {}),
        (kinds.SECRET, "ai-mine-connection", labelled, {}),
        (kinds.SECRET, "copy", copied, {"data": original["data"]}),
        (kinds.SECRET, "ai-copy-connection", copied, {"data": original["data"]}),
        (kinds.INGRESS, "ai", labelled, {"spec": backend}),
        (kinds.BUDGET, "ai", labelled, {"spec": {"maxUnavailable": 1}}),
        (kinds.REVISION, "mine", labelled, {"revision": 9, "data": {}}),
    ]
    for kind, name, metadata, body in theirs:
        space.create(kind, name, metadata, **body)
    for consumers in (TEAMS[:1], []):
        edit(space, consumers=consumers)
    assert key_of(space, "search") is None
    assert [name for kind, name, _, _ in theirs if not space.get(kind, name)] == []


def test_an_alias_of_two_embedders_is_never_routed(space):
    settle(space, "blue", model={"uri": "acme/tiny", "task": "embed"})
    settle(space, "twin", model={"uri": "acme/tiny", "task": "embed"})
    settle(space, "green", model={"uri": "acme/large", "task": "embed"})
    serve(space, aliases=alias(blue=1, twin=1))
    edit(space, aliases=alias(blue=1, green=1))
    assert "run different models" in reason(space, "AliasUnavailable")
    assert "green" not in [target.backend for target in config(space).routes["chat"].targets]

    edit(space, aliases=alias(blue=1, twin=1))
    settle(space, "twin", model={"uri": "acme/large", "task": "embed"})
    reason(space, "MixedModels", "Resolved")
    assert "chat" not in config(space).routes
