"""Asks a server many questions, and none that it has answered before."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import TypeVar

from unbraid.axes.written_names.server import Server
from unbraid.seeds import stable_id
from unbraid.settings.schema import WrittenNames

# In a run's folder: a line for each reply, under a hash of the server and the question.
REPLIES = "axes/replies.jsonl"
Answer = TypeVar("Answer")


class Replies:
    """Without a folder, the replies are kept only as long as this object."""

    def __init__(self, server: Server, settings: WrittenNames, folder: Path | None) -> None:
        self._server, self._settings = server, settings
        self._file, self._writing = folder / REPLIES if folder else None, Lock()
        self._known: dict[str, str] = {}
        if self._file and self._file.is_file():
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill may have cut a line short
                    key, reply = json.loads(line)
                    self._known[key] = str(reply)

    def ask(
        self, questions: Sequence[str], read: Callable[[str], Answer | None]
    ) -> list[Answer | None]:
        """What `read` makes of each reply. One that it cannot read is asked for again next time."""

        def answer(question: str) -> Answer | None:
            how = self._server.url, self._server.model, str(self._settings["temperature"])
            if (key := stable_id(*how, question)) in self._known:
                return read(self._known[key])
            reply = self._server.reply(question, self._settings)
            if (result := read(reply)) is not None:
                self._keep(key, reply)
            return result

        with ThreadPoolExecutor(self._settings["at_once"]) as pool:
            return list(pool.map(answer, questions))

    def _keep(self, key: str, reply: str) -> None:
        self._known[key] = reply
        if self._file:
            with self._writing, self._file.open("a") as stream:
                stream.write("\n" + json.dumps([key, reply]))
