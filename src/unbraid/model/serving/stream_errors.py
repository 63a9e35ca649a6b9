"""Middleware for vLLM's server, so that a wrong streaming request gets a 400 like any other.

vLLM answers a streaming request with 200 before it checks the parameters, and then sends the error
as the first event. This module runs in vLLM's environment.
"""

import json
from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]


class StreamErrors:
    """Holds back the start of an event stream until its first event shows that it is no error."""

    def __init__(self, app: Callable[..., Awaitable[None]]) -> None:
        self._app = app

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        held: Message | None = None
        is_refused = False

        async def intercept(message: Message) -> None:
            nonlocal held, is_refused
            if message["type"] == "http.response.start" and _is_a_stream(message):
                held = message
                return
            if held:
                start, held = held, None
                if is_refused := message.get("body", b"").startswith(b'data: {"error"'):
                    body = message["body"].removeprefix(b"data: ").strip()
                    headers = [(b"content-type", b"application/json")]
                    await send(
                        start | {"status": json.loads(body)["error"]["code"], "headers": headers}
                    )
                    await send({"type": "http.response.body", "body": body})
                else:
                    await send(start)
            if not is_refused:
                await send(message)

        await self._app(scope, receive, intercept)


def _is_a_stream(start: Message) -> bool:
    return bool(dict(start["headers"]).get(b"content-type", b"").startswith(b"text/event-stream"))
