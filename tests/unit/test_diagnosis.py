"""Pod states that the test cluster cannot be brought to on demand."""

from cpuinfer.core.diagnosis import Observed, diagnose
from support.shapes import rendered

RUNNING = {"state": {"running": {}}}
DONE = {"state": {"terminated": {"exitCode": 0}}}
WAITING = {"state": {"waiting": {"reason": "PodInitializing"}}}
EXITED = {"lastState": {"terminated": {"exitCode": 1}}}
FETCH, VLLM = ("pod", "fetch"), ("pod", "vllm")
PROGRESS = '{"done": 1, "total": 2}\n{"done": 524288000, "total": 2147483648}\n'


def pod(fetch=DONE, vllm=WAITING, conditions=()):
    status = {
        "initContainerStatuses": [{"name": "fetch", **fetch}],
        "containerStatuses": [{"name": "vllm", **vllm}],
        "conditions": conditions,
    }
    return {"metadata": {"name": "pod"}, "spec": rendered().template["spec"], "status": status}


def reason(*pods, **seen):
    return diagnose(Observed(pods, **seen)).reason.name


def test_a_download_shows_its_progress():
    problem = diagnose(Observed([pod(fetch=RUNNING)], running_logs={FETCH: PROGRESS}))
    assert (problem.reason.name, problem.message) == ("Downloading", "Fetching the model: 500Mi of 2.0Gi.")


def test_a_full_claim_stays_the_reason_while_the_download_tries_again():
    logs = {FETCH: PROGRESS + '{"reason": "ClaimFull", "message": "No room."}\n'}
    assert reason(pod(fetch=RUNNING | EXITED), exit_logs=logs, running_logs={FETCH: PROGRESS}) == "ClaimFull"


def test_a_download_that_has_resumed_is_not_called_failed():
    begun = '{"done": 1, "total": 2}\n'
    logs = {FETCH: begun + '{"reason": "SourceUnreachable", "message": "Timed out."}\n'}
    assert reason(pod(fetch=RUNNING | EXITED), exit_logs=logs, running_logs={FETCH: begun}) == "SourceUnreachable"
    assert reason(pod(fetch=RUNNING | EXITED), exit_logs=logs, running_logs={FETCH: PROGRESS}) == "Downloading"
    assert reason(pod(fetch=DONE | EXITED), exit_logs=logs) == "Loading"


def test_a_killed_download_says_so():
    killed = {"state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}
    assert "code 137: OOMKilled" in diagnose(Observed([pod(fetch=killed)])).message


def test_an_old_crash_is_forgotten_once_vllm_has_started_again():
    assert reason(pod(vllm=RUNNING | EXITED | {"started": False})) == "Crashed"
    assert reason(pod(vllm=RUNNING | EXITED | {"started": True})) == "Loading"


def test_a_crash_on_an_assumed_version_names_the_field():
    for assumed in (True, False):
        seen = Observed([pod(vllm=WAITING | EXITED)], exit_logs={VLLM: "TypeError: x"}, version_assumed=assumed)
        assert ("runtime.version" in diagnose(seen).message) == assumed


def test_the_helper_image_is_the_administrators_to_mend():
    problem = diagnose(Observed([pod(fetch={"state": {"waiting": {"reason": "ErrImagePull", "message": "denied"}}})]))
    assert (problem.reason.name, "helperImage" in problem.message) == ("ImagePullFailed", True)


def test_a_claim_that_waits_for_its_first_consumer_is_not_blamed_for_a_full_cluster():
    claim = {"metadata": {"name": "cache"}, "spec": {}, "status": {"phase": "Pending"}}
    full = {"type": "PodScheduled", "reason": "Unschedulable", "message": "0/3 nodes: 3 Insufficient memory."}
    waiting = pod(fetch=WAITING, conditions=[full])
    assert reason(waiting, claims=[claim]) == "Unschedulable"
    assert reason(waiting, claims=[claim], surging=True) == "RolloutBlocked"
    assert reason(pod(fetch=WAITING), claims=[claim]) == "Scheduling"
