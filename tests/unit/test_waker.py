"""The waker on loopback, in front of a stand-in server. tests/e2e has it in front of vLLM."""

import asyncio
import gzip
import io

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from cpuinfer.front import waker
from testbed.process import free_ports

KEY = {"Authorization": "Bearer secret"}


class Scene:
    def __init__(self, http, port):
        self.http, self.may_finish = http, asyncio.Event()
        app = web.Application()
        app.add_routes([web.get("/v1/stream", self.stream), web.route("*", "/{path:.*}", self.echo)])
        self.server = TestServer(app, port=port)

    async def echo(self, request):
        seen = {"path": request.raw_path, "key": request.headers["Authorization"], "body": await request.text()}
        return web.json_response(seen, status=201)

    async def stream(self, request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"first\n")
        await self.may_finish.wait()
        await response.write(b"second\n")
        return response

    def ask(self, path="/v1/completions", **options):
        return asyncio.ensure_future(self.http.post(path, **{"headers": KEY} | options))

    async def report(self, query=""):
        return await (await self.http.get(f"/health/held{query}")).json()

    async def until_held(self, count):
        while (await self.report())["held"] != count:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def staged(hold_seconds=20):
    async def run(test, keys):
        keys.write_text("secret\n")
        (port,) = free_ports(1)
        server = TestServer(waker.Waker(f"http://127.0.0.1:{port}", str(keys), hold_seconds).application())
        await server.start_server(auto_decompress=False)
        async with TestClient(server) as http, asyncio.timeout(20):
            scene = Scene(http, port)
            await test(scene)
            await scene.server.close()

    return lambda test: lambda tmp_path: asyncio.run(run(test, tmp_path / "keys"))


@staged()
async def test_a_request_is_held_and_arrives_unchanged(scene):
    listening = asyncio.ensure_future(scene.report("?wait=60"))
    headers = KEY | {"Content-Encoding": "gzip"}
    answer = scene.ask("/v1/a%2Fb?c=d%20e", data=gzip.compress("héllo".encode()), headers=headers)
    assert (await listening)["held"] == 1
    await scene.server.start_server()

    response = await answer
    assert (response.status, response.headers["Connection"]) == (201, "close")
    assert await response.json() == {"path": "/v1/a%2Fb?c=d%20e", "key": "Bearer secret", "body": "héllo"}
    await scene.until_held(0)


@staged()
async def test_a_stream_is_passed_on_as_it_comes(scene):
    await scene.server.start_server()
    response = await scene.http.get("/v1/stream", headers=KEY)
    assert await response.content.readline() == b"first\n"
    scene.may_finish.set()
    assert await response.read() == b"second\n"


@staged()
async def test_nothing_without_the_key_wakes_it(scene):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert (await scene.ask(headers=headers)).status == 401
    assert (await scene.http.options("/v1/models", headers={"Access-Control-Request-Method": "GET"})).status == 200
    for path in ("/health", "/metrics"):
        assert (await scene.http.get(path)).status == 200
    assert await scene.report() == {"held": 0, "idleSeconds": None}


@staged()
async def test_the_number_is_bounded_and_a_client_that_leaves_frees_its_place(scene):
    held = [scene.ask() for _ in range(waker.MOST_REQUESTS)]
    await scene.until_held(waker.MOST_REQUESTS)
    refused = await scene.ask()
    assert (refused.status, refused.headers["Retry-After"]) == (503, "30")

    held.pop().cancel()
    await scene.until_held(waker.MOST_REQUESTS - 1)
    await scene.server.start_server()
    assert {response.status for response in await asyncio.gather(*held)} == {201}


@staged()
async def test_the_size_is_bounded_and_the_refusal_still_wakes_it(scene):
    refused = await scene.ask(data=io.BytesIO(bytes(waker.LARGEST_BODY + 1)))
    assert refused.status == 413
    assert (await scene.report())["idleSeconds"] == pytest.approx(0, abs=20)


@staged(hold_seconds=0.3)
async def test_the_time_is_bounded(scene):
    refused = await scene.ask()
    assert refused.status == 503
    assert "did not start" in (await refused.json())["error"]["message"]
