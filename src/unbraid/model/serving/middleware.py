"""Middleware for vLLM's server, so that every request that the guide cannot serve gets a 400.

vLLM answers a streaming request with 200 before it checks the parameters, and then sends the error
as the first event. Its beam search drops `vllm_xargs`, and so would ignore a strategy in silence.
This module runs in vLLM's environment.
"""

import json
from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
NO_BEAMS = {"message": "A guide cannot search beams. Leave out use_beam_search.", "code": 400}


class Refusals:
    def __init__(self, app: Callable[[Message, Receive, Send], Awaitable[None]]) -> None:
        self._app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        received, held, is_refused = list[bytes](), list[Message](), False

        async def recording() -> Message:
            received.append((message := await receive()).get("body", b""))
            return message

        async def intercept(message: Message) -> None:
            """Hold back the start of a success, until its first part shows that it is one."""
            nonlocal is_refused
            if message["type"] == "http.response.start" and message["status"] == 200:
                held.append(message)
            elif held and (error := _error(b"".join(received), message.get("body", b""))):
                headers, is_refused = [(b"content-type", b"application/json")], True
                await send(held.pop() | {"status": error["code"], "headers": headers})
                await send({"type": message["type"], "body": json.dumps({"error": error}).encode()})
            elif not is_refused:
                if held:
                    await send(held.pop())
                await send(message)

        await self._app(scope, recording, intercept)


def _error(request: bytes, first_part: bytes) -> Message | None:
    if first_part.startswith(b'data: {"error"'):
        return dict(json.loads(first_part.removeprefix(b"data: "))["error"])
    asked = json.loads(request) if b'"use_beam_search"' in request else {}
    return NO_BEAMS if asked.get("use_beam_search") and asked.get("vllm_xargs") else None
