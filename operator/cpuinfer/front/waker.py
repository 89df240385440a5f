"""Holds the requests to a sleeping service, tells the operator of them, and passes them on once a server answers."""

import argparse
import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from http import HTTPStatus

import aiohttp
from aiohttp import hdrs, web
from yarl import URL

from cpuinfer import guard

MOST_REQUESTS = 64
LARGEST_BODY = 4 * 2**20

_RETRY_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 60
_HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "te", "trailer", "upgrade", "expect", "host"}


class Waker:
    def __init__(self, backend: str, keys_file: str | None, hold_seconds: float) -> None:
        self._backend, self._keys_file, self._hold_seconds = backend, keys_file, hold_seconds
        self._held = 0
        self._request_at: float | None = None
        self._arrival = asyncio.Event()

    def application(self) -> web.Application:
        app = web.Application(client_max_size=LARGEST_BODY)
        app.cleanup_ctx.append(self._connect)
        app.on_response_prepare.append(_close_after)
        app.add_routes(
            [
                web.get("/health", _healthy),
                web.get("/metrics", _healthy),
                web.get("/health/held", self._report),
                web.route("*", "/{path:.*}", self._serve),
            ]
        )
        return app

    async def _connect(self, _: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(force_close=True),
            timeout=aiohttp.ClientTimeout(sock_connect=2),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=[hdrs.ACCEPT_ENCODING, hdrs.CONTENT_TYPE],
        ) as self._http:
            yield

    async def _report(self, request: web.Request) -> web.Response:
        """With `wait`, it answers when a request comes, so that waking loses no time to polling."""
        wait = request.query.get("wait", "")
        if wait.isdecimal() and not self._held:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._arrival.wait(), min(float(wait), _LONGEST_POLL_SECONDS))
        idle = None if self._request_at is None else time.monotonic() - self._request_at
        return web.json_response({"held": self._held, "idleSeconds": idle})

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        if request.method == hdrs.METH_OPTIONS and hdrs.ACCESS_CONTROL_REQUEST_METHOD in request.headers:
            return _allow_origin(request)
        authorization = request.headers.get(hdrs.AUTHORIZATION, "").encode(errors="replace")
        if not guard.admits(self._keys_file, authorization):
            return _error(HTTPStatus.UNAUTHORIZED, guard.KEY_NEEDED, {hdrs.WWW_AUTHENTICATE: "Bearer"})

        # A request that is refused below still wakes the service, so that trying again can succeed.
        self._request_at = time.monotonic()
        self._arrival.set()
        self._arrival.clear()
        if self._held >= MOST_REQUESTS:
            return _come_back(f"The model is starting, and {MOST_REQUESTS} requests are waiting already.")
        self._held += 1
        try:
            return await self._hold(request)
        finally:
            self._held -= 1

    async def _hold(self, request: web.Request) -> web.StreamResponse:
        deadline = time.monotonic() + self._hold_seconds
        try:
            body = await asyncio.wait_for(request.read(), self._hold_seconds)
        except web.HTTPRequestEntityTooLarge:
            message = f"The model is starting, and holds no request above {LARGEST_BODY // 2**20} MiB. Try again soon."
            return _error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        except TimeoutError:
            return _error(HTTPStatus.REQUEST_TIMEOUT, "The request's body did not arrive.")

        url, headers = URL(self._backend + request.raw_path, encoded=True), _end_to_end(request.headers)
        while time.monotonic() < deadline:
            try:
                answer = await self._http.request(
                    request.method, url, headers=headers, data=body, allow_redirects=False
                )
            except aiohttp.ClientConnectionError:
                pass
            else:
                async with answer:
                    # A service mesh answers 503 for a Service with no endpoints.
                    if answer.status != HTTPStatus.SERVICE_UNAVAILABLE:
                        return await _relay(request, answer)
            await asyncio.sleep(_RETRY_SECONDS)
        return _come_back(f"The model did not start within {self._hold_seconds:.0f} s. Its status names the cause.")


async def _relay(request: web.Request, answer: aiohttp.ClientResponse) -> web.StreamResponse:
    response = web.StreamResponse(status=answer.status, headers=_end_to_end(answer.headers))
    await response.prepare(request)
    async for chunk in answer.content.iter_any():
        await response.write(chunk)
    return response


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]


async def _close_after(_: web.Request, response: web.StreamResponse) -> None:
    """A client that kept its connection would go on talking to the waker of a service that is awake."""
    response.force_close()
    response.headers[hdrs.CONNECTION] = "close"


async def _healthy(_: web.Request) -> web.Response:
    return web.Response(content_type="text/plain")


def _allow_origin(request: web.Request) -> web.Response:
    """A browser asks this without the key. Whether it may read the answer that follows is still vLLM's decision."""
    headers = {
        "Access-Control-Allow-Origin": "*",
        "Access-Control-Allow-Methods": "*",
        "Access-Control-Allow-Headers": request.headers.get(hdrs.ACCESS_CONTROL_REQUEST_HEADERS, "*"),
    }
    return web.Response(headers=headers)


def _come_back(message: str) -> web.Response:
    return _error(HTTPStatus.SERVICE_UNAVAILABLE, message, {hdrs.RETRY_AFTER: "30"})


def _error(status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.json_response({"error": {"message": message, "code": status}}, status=status, headers=headers)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cpuinfer.front.waker", description=__doc__)
    parser.add_argument("--host", help="Default: every address.")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--backend", required=True, help="The URL of the servers.")
    parser.add_argument("--hold-seconds", type=float, required=True)
    parser.add_argument("--keys", help="A file of API keys. Without it, every request is admitted.")
    options = parser.parse_args()
    web.run_app(
        Waker(options.backend, options.keys, options.hold_seconds).application(),
        host=options.host,
        port=options.port,
        access_log=None,
        auto_decompress=False,
        # A client that has hung up gives up its place.
        handler_cancellation=True,
        shutdown_timeout=options.hold_seconds,
    )


if __name__ == "__main__":
    main()
