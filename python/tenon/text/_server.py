"""The HTTP server. Requests are handled on one event loop, and another thread runs the model."""

import asyncio
import contextlib
import functools
import hmac
import json
import logging
import socket
import threading
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tenon.text._job import Update
from tenon.text._model import LanguageModel
from tenon.text._openai import Completion, Json, error_body
from tenon.text._scheduler import QueueFull, Scheduler

_BODY_SECONDS = 30
_MOST_CONNECTIONS = 1000
_log = logging.getLogger("tenon.serve")


@dataclass(frozen=True)
class ServerSettings:
    name: str
    api_key: str | None
    longest_queue: int
    longest_body: int


def _json_response(contents: Json, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(contents), status, headers, "application/json")


def _failure(update: Update) -> Json:
    _log.error("a request failed", exc_info=update.error)
    return error_body(500, f"the model failed: {update.error}")


class _Answer(Response):
    """Runs a completion's jobs for as long as its client stays, and sends what they write."""

    def __init__(self, completion: Completion, scheduler: Scheduler, longest_queue: int) -> None:
        super().__init__()
        self._completion = completion
        self._updates: asyncio.Queue[tuple[int, Update]] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        for index, job in enumerate(completion.jobs):
            job.deliver = functools.partial(self._deliver, loop, self._updates, index)
        scheduler.submit(completion.jobs, longest_queue)

    @staticmethod
    def _deliver(loop: asyncio.AbstractEventLoop, updates: Any, index: int, update: Update) -> None:
        loop.call_soon_threadsafe(updates.put_nowait, (index, update))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def wait_for_client_to_leave() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        sending = (
            self._stream(send)
            if self._completion.streams
            else self._send_whole(scope, receive, send)
        )
        tasks = [asyncio.create_task(sending), asyncio.create_task(wait_for_client_to_leave())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(OSError):  # The client has left.
                for task in done:
                    task.result()
        finally:
            for job in self._completion.jobs:
                job.cancel()
            for task in tasks:
                task.cancel()

    async def _all_updates(self) -> AsyncIterator[tuple[int, Update]]:
        unfinished = len(self._completion.jobs)
        while unfinished:
            index, update = await self._updates.get()
            unfinished -= update.finish_reason is not None
            yield index, update

    async def _send_whole(self, scope: Scope, receive: Receive, send: Send) -> None:
        whole = [Update() for _ in self._completion.jobs]
        async for index, update in self._all_updates():
            if update.error:
                return await _json_response(_failure(update), 500)(scope, receive, send)
            whole[index] = Update(whole[index].text + update.text, update.finish_reason)
        await _json_response(self._completion.whole(whole))(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        async def send_event(data: str, is_last: bool = False) -> None:
            body = f"data: {data}\n\n".encode()
            await send({"type": "http.response.body", "body": body, "more_body": not is_last})

        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        begun: set[int] = set()
        async for index, update in self._all_updates():
            if update.error:
                return await send_event(json.dumps(_failure(update)), is_last=True)
            await send_event(json.dumps(self._completion.chunk(index, update, index not in begun)))
            begun.add(index)
        for chunk in self._completion.closing_chunks():
            await send_event(json.dumps(chunk))
        await send_event("[DONE]", is_last=True)


class _Endpoints:
    def __init__(self, model: LanguageModel, settings: ServerSettings) -> None:
        self._model, self._settings = model, settings
        self._card = {
            "id": settings.name,
            "object": "model",
            "created": int(time.time()),
            "owned_by": "tenon",
        }

    def _authorise(self, request: Request) -> None:
        if self._settings.api_key is None:
            return
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(key.encode("latin-1"), self._settings.api_key.encode())
        if scheme.lower() != "bearer" or not is_right:
            raise HTTPException(
                401, "the API key is missing or wrong", {"www-authenticate": "Bearer"}
            )

    async def _read_body(self, request: Request) -> bytes:
        longest = self._settings.longest_body
        too_long = HTTPException(413, f"the body is longer than the limit of {longest} bytes")
        if int(request.headers.get("content-length", 0)) > longest:
            raise too_long
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for part in request.stream():
                    body += part
                    if len(body) > longest:
                        raise too_long
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(
                408, f"the body did not arrive in {_BODY_SECONDS} seconds"
            ) from None
        return bytes(body)

    def _parse(self, body: bytes, is_chat: bool) -> Completion:
        try:
            contents = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from None
        try:
            return Completion(self._model, self._settings.name, contents, is_chat)
        except ValueError as error:
            raise HTTPException(400, str(error)) from None

    async def _complete(self, request: Request, is_chat: bool) -> Response:
        self._authorise(request)
        body = await self._read_body(request)
        # Tokenising a long prompt would hold up the other clients' streams.
        completion = await asyncio.to_thread(self._parse, body, is_chat)
        try:
            return _Answer(completion, self._model._scheduler, self._settings.longest_queue)
        except QueueFull:
            raise HTTPException(429, "the queue is full; try again", {"retry-after": "1"}) from None

    async def completions(self, request: Request) -> Response:
        return await self._complete(request, is_chat=False)

    async def chat_completions(self, request: Request) -> Response:
        return await self._complete(request, is_chat=True)

    async def models(self, request: Request) -> Response:
        self._authorise(request)
        return _json_response({"object": "list", "data": [self._card]})

    async def one_model(self, request: Request) -> Response:
        self._authorise(request)
        if request.path_params["name"] != self._settings.name:
            raise HTTPException(404, f'the only model is "{self._settings.name}"')
        return _json_response(self._card)

    async def health(self, request: Request) -> Response:
        return _json_response({"status": "ok"})


async def _report(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _json_response(error_body(500, "the server failed"), 500)
    return _json_response(
        error_body(error.status_code, error.detail), error.status_code, error.headers
    )


def make_server(model: LanguageModel, settings: ServerSettings) -> uvicorn.Server:
    """It stops the model's scheduler for good when it ends."""

    @contextlib.asynccontextmanager
    async def running_the_model(application: Starlette) -> AsyncIterator[None]:
        thread = threading.Thread(target=model._scheduler.run_until_closed, daemon=True)
        thread.start()
        try:
            yield
        finally:
            model._scheduler.close()
            await asyncio.to_thread(thread.join)

    endpoints = _Endpoints(model, settings)
    application = Starlette(
        routes=[
            Route("/health", endpoints.health),
            Route("/v1/models", endpoints.models),
            Route("/v1/models/{name:path}", endpoints.one_model),
            Route("/v1/completions", endpoints.completions, methods=["POST"]),
            Route("/v1/chat/completions", endpoints.chat_completions, methods=["POST"]),
        ],
        exception_handlers={HTTPException: _report, Exception: _report},
        lifespan=running_the_model,
    )
    return uvicorn.Server(
        uvicorn.Config(
            application,
            log_level="warning",
            ws="none",
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=3,
        )
    )


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family, backlog=_MOST_CONNECTIONS)
    # Connections inherit it. Each token is a small write, which must not wait for the next.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
