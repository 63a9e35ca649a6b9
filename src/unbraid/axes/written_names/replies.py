"""Asks a server many questions, and none that it has answered before."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Lock

from unbraid.axes.written_names.server import Server
from unbraid.seeds import stable_id
from unbraid.settings.schema import WrittenNames

# In a run's folder: a line for each reply, under a hash of the server and the question.
REPLIES = "axes/replies.jsonl"


class Replies:
    """Without a folder, the replies are kept only as long as this object."""

    def __init__(self, server: Server, settings: WrittenNames, folder: Path | None) -> None:
        self._server, self._settings = server, settings
        self._file, self._writing = folder / REPLIES if folder else None, Lock()
        self._known: dict[str, str | None] = {}  # None once it is forgotten
        if self._file and self._file.is_file():
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill may have cut a line short
                    key, reply = json.loads(line)
                    self._known[key] = reply if isinstance(reply, str) else None

    def ask(self, questions: Sequence[str]) -> list[str]:
        with ThreadPoolExecutor(self._settings["at_once"]) as pool:
            return list(pool.map(self._reply, questions))

    def forget(self, questions: Sequence[str]) -> None:
        """For replies that were of no use, so that a server is asked again once it is mended."""
        for question in questions:
            self._keep(question, None)

    def _reply(self, question: str) -> str:
        if (reply := self._known.get(self._key(question))) is None:
            self._keep(question, reply := self._server.reply(question, self._settings))
        return reply

    def _key(self, question: str) -> str:
        how = [self._settings["temperature"], self._settings["most_tokens"]]
        return stable_id(self._server.url, self._server.model, json.dumps(how), question)

    def _keep(self, question: str, reply: str | None) -> None:
        self._known[key := self._key(question)] = reply
        if self._file:
            with self._writing, self._file.open("a") as stream:
                stream.write("\n" + json.dumps([key, reply]))
