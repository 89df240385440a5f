"""What a draft model gains for one client. The prompts are real, since random tokens cannot be guessed."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import zip_longest

import httpx2

from benchmarks.contenders import Contender, arena, planned, planned_gguf
from benchmarks.figures import Spread, Table
from benchmarks.models import MODEL
from benchmarks.rounds import ROUNDS, warm_up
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


def answer(server: Contender, prompt: str) -> tuple[float, str, float]:
    """Returns the tokens a second with the prompt's time included, the text, and the share of right guesses."""
    url, headers = f"{server.url}/v1/chat/completions", {"Authorization": f"Bearer {server.key}"}
    request = {"model": DEMO_MODEL, "messages": [{"role": "user", "content": prompt}], "max_tokens": TOKENS}
    began = time.perf_counter()
    response = httpx2.post(url, json=request | {"temperature": 0, "cache_prompt": False}, headers=headers, timeout=600)
    seconds, body = time.perf_counter() - began, response.raise_for_status().json()
    timings = body.get("timings", {})
    right = timings.get("draft_n_accepted", 0) / timings.get("draft_n", 1)
    return body["usage"]["completion_tokens"] / seconds, body["choices"][0]["message"]["content"], right


def run() -> Iterator[Table]:
    model = {"uri": f"{ggufs.repository(MODEL)}:Q8_0"}
    answers = defaultdict(list)
    with arena() as space:
        plain = planned_gguf(space, "plain", model=model).wait()
        drafted = planned_gguf(space, "drafted", model=model | {"draft": {"uri": f"{DEMO_GGUF}:Q8_0"}}).wait()
        vllm = planned(space, "vllm", model={"uri": MODEL}).wait()
        for server in (plain, drafted, vllm):
            warm_up(server)
        for number in range(ROUNDS):
            for kind, prompt in PROMPTS.items():
                for server in (vllm, drafted, plain) if number % 2 else (plain, drafted, vllm):
                    answers[kind, server.name].append(answer(server, prompt))
                    say(f"{kind}, {server.name}: {answers[kind, server.name][-1]}")
        memory = [(space.status(server.name)["plan"]["memory"], server.mebibytes) for server in (plain, drafted)]

    header = ["Prompt", "Tokens a second with the draft", "To plain Q8_0", "To vLLM in bfloat16"]
    header += ["Right guesses", "The answers agree"]
    table = Table("SmolLM2-1.7B with the 135M model as its draft, both Q8_0, on 1 CPU", header)
    for kind in PROMPTS:
        (speeds, texts, _), (drafted_speeds, drafted_texts, right), (vllm_speeds, _, _) = (
            zip(*answers[kind, server.name], strict=True) for server in (plain, drafted, vllm)
        )
        columns = enumerate(zip_longest(*texts, *drafted_texts))
        agreement = next((f"for {place} characters" for place, column in columns if len(set(column)) > 1), "wholly")
        ratios = (Spread.ratio(drafted_speeds, other) for other in (speeds, vllm_speeds))
        table.add(kind, Spread.of(drafted_speeds), *ratios, Spread.of(right), agreement)
    yield table
    table = Table("Their memory afterwards", ["Pod", "The engine's request", "The pod's working set, MiB"])
    for server, figures in zip((plain, drafted), memory, strict=True):
        table.add(server.name, *figures)
    yield table
