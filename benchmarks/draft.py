"""What a draft model or four bits gain for one client. The prompts are real, since random tokens cannot be guessed."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import httpx2

from benchmarks.contenders import Contender, arena, planned, planned_gguf
from benchmarks.figures import Spread, Table
from benchmarks.models import MODEL
from benchmarks.rounds import turns, warm_up
from support.api import Space
from testbed import ggufs
from testbed.process import say
from testbed.stack import DEMO_GGUF, DEMO_MODEL

TOKENS = 96
PROMPTS = {
    "Prose": "Explain to a new colleague why a web service needs health checks.",
    "Code": "Write a Python function that merges two sorted lists, with a docstring.",
    "An edit": "Correct the spelling, and change nothing else: The trane leaves the stashun at nine, and it reeches "
    "the coast befor noon. Passengers shoud keep there tickets until they have left the platfrom.",
}
VLLM, PLAIN, DRAFTED, FOUR_BITS = "vLLM in bfloat16", "Q8_0", "Q8_0 with the draft", "Q4_K_M"


class Answer(NamedTuple):
    text: str
    tokens: int
    seconds: float
    right_guesses: float


Answers = dict[tuple[str, str], list[Answer]]


def run() -> Iterator[Table]:
    answers: Answers = defaultdict(list)

    def seconds_spent(name: str, kind: str) -> float:
        return sum(earlier.seconds for earlier in answers[name, kind])

    with arena() as space:
        servers = _start(space)
        for server in servers.values():
            warm_up(server.wait())
        for name, kind in turns(servers, PROMPTS, seconds_spent):
            answers[name, kind].append(_ask(servers[name], PROMPTS[kind]))
            say(f"{kind}, {name}: {answers[name, kind][-1]}")
        memory = Table("Their memory afterwards", ["Pod", "The engine's request", "The pod's working set, MiB"])
        for name, server in servers.items():
            memory.add(name, space.status(server.name)["plan"]["memory"], server.mebibytes)
    yield from (_speeds(answers), memory)


def _start(space: Space) -> dict[str, Contender]:
    """With small caches, so that all fit in memory at once."""
    repository, engine = ggufs.repository(MODEL), {"maxModelLen": 1024}
    eight_bits, draft = {"uri": f"{repository}:Q8_0"}, {"uri": f"{DEMO_GGUF}:Q8_0"}
    return {
        VLLM: planned(space, "vllm", model={"uri": MODEL}, engine={"kvCacheGiB": 1}),
        PLAIN: planned_gguf(space, "plain", model=eight_bits, engine=engine),
        DRAFTED: planned_gguf(space, "drafted", model=eight_bits | {"draft": draft}, engine=engine),
        FOUR_BITS: planned_gguf(space, "four-bits", model={"uri": f"{repository}:Q4_K_M"}, engine=engine),
    }


def _ask(server: Contender, prompt: str) -> Answer:
    url, headers = f"{server.url}/v1/chat/completions", {"Authorization": f"Bearer {server.key}"}
    request = {"model": DEMO_MODEL, "messages": [{"role": "user", "content": prompt}], "max_tokens": TOKENS}
    began = time.perf_counter()
    response = httpx2.post(url, json=request | {"temperature": 0, "cache_prompt": False}, headers=headers, timeout=600)
    seconds, body = time.perf_counter() - began, response.raise_for_status().json()
    timings = body.get("timings", {})
    right = timings.get("draft_n_accepted", 0) / timings.get("draft_n", 1)
    return Answer(body["choices"][0]["message"]["content"], body["usage"]["completion_tokens"], seconds, right)


def _speeds(answers: Answers) -> Table:
    speeds = {key: [answer.tokens / answer.seconds for answer in rounds] for key, rounds in answers.items()}
    table = Table("SmolLM2-1.7B on 1 CPU, with the 135M model in Q8_0 as the draft", ["Measure", *PROMPTS])
    for name in (VLLM, PLAIN):
        table.add(f"{name}, tokens a second", *(Spread.of(speeds[name, kind]) for kind in PROMPTS))
    for name, other in ((DRAFTED, PLAIN), (DRAFTED, VLLM), (FOUR_BITS, VLLM)):
        ratios = (Spread.ratio(speeds[name, kind], speeds[other, kind]) for kind in PROMPTS)
        table.add(f"{name}, as a ratio to {other}", *ratios)
    table.add("Right guesses", *(Spread.of(each.right_guesses for each in answers[DRAFTED, kind]) for kind in PROMPTS))
    table.add("The answers agree", *(_agreement(answers[PLAIN, kind] + answers[DRAFTED, kind]) for kind in PROMPTS))
    return table


def _agreement(answers: list[Answer]) -> str:
    columns = enumerate(zip_longest(*(answer.text for answer in answers)))
    return next((f"for {place} characters" for place, column in columns if len(set(column)) > 1), "wholly")
