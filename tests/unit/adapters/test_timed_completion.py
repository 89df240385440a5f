"""A timed completion, against stand-ins that refuse what llama.cpp's builds refuse. Real pods run only one in CI."""

import asyncio
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from cpuinfer.adapters.openai import Refused, open_client

ANSWER = {"choices": [{"text": "a"}], "usage": {"completion_tokens": 4}}


def timed(refusal):
    """The timing and the requests. `refusal` returns the error for a request, or None."""
    requests = []

    async def answer(request):
        requests.append(await request.json())
        if message := refusal(requests[-1]):
            return web.json_response({"error": {"message": message}}, status=400)
        return web.Response(text=f"data: {json.dumps(ANSWER)}\n\ndata: [DONE]\n\n")

    async def ask():
        served = web.Application()
        served.router.add_post("/v1/completions", answer)
        async with TestServer(served) as server, open_client(str(server.make_url("")), "served") as client:
            return await client.time_completion([1, 2], 4)

    return asyncio.run(ask()), requests


def test_a_build_that_refuses_a_grammar_beside_ignore_eos_gets_one_request():
    timing, requests = timed(lambda body: "grammar" in body and "EOG tokens cannot be banned when a grammar is set")
    assert timing.tokens == 4
    assert [request["ignore_eos"] for request in requests] == [True]


def test_an_answer_that_is_not_text_is_asked_for_again_without_the_cached_prompt():
    timing, requests = timed(lambda body: "grammar" not in body and "Failed to parse input at pos 0")
    assert timing.tokens == 4
    assert [request.get("cache_prompt") for request in requests] == [None, False]


def test_another_refusal_is_not_hidden_by_a_second_request():
    with pytest.raises(Refused, match="The prompt is too long"):
        timed(lambda body: "grammar" not in body and "The prompt is too long")
