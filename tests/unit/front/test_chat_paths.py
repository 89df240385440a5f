"""The sidecar of a model that has no chat template."""

import asyncio

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from cpuinfer.front import relay, sidecar
from cpuinfer.front.connections import listen
from testbed.process import free_ports

# The routes whose handlers in llama-server call oaicompat_chat_params_parse.
TEMPLATED = {"/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1/messages/count_tokens"}


async def answers(switches):
    async def engine(_):
        return web.Response(text="from the engine")

    app, (port,), found = web.Application(), free_ports(1), {}
    app.router.add_post("/{path:.*}", engine)
    async with TestServer(app) as server, relay.open_session() as session:
        flags = f"--port={port} --engine-port={server.port} --name=m --context=8 --admitted=2"
        flags += " --largest-body=100 --progress-metric=steps --running-metric=running"
        guarding = sidecar.Sidecar(session, sidecar.parser().parse_args([*flags.split(), *switches]))
        async with listen(guarding.application(), "127.0.0.1", port, 0.1), aiohttp.ClientSession() as http:
            for path in sidecar.INFERENCE_PATHS:
                async with http.post(f"http://127.0.0.1:{port}{path}", json={}) as answer:
                    found[path] = answer.status, await answer.text()
    return found


@pytest.mark.parametrize(("switches", "refused"), [(["--no-chat-template"], TEMPLATED), ([], set())])
def test_only_the_paths_that_need_the_missing_template_are_refused(monkeypatch, switches, refused):
    for name, value in {"MODEL": "m", "TASK": "generate", "STEP_SECONDS": "60"}.items():
        monkeypatch.setenv(f"CPUINFER_{name}", value)
    found = asyncio.run(answers(switches))
    for path in refused:
        status, text = found.pop(path)
        assert (status, "model.chatTemplate" in text) == (400, True)
    assert set(found.values()) == {(200, "from the engine")}
