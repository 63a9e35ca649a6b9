"""Asks a server with OpenAI's chat API. No other module sends a user's text anywhere."""

import json
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock

import urllib3
from urllib3.exceptions import HTTPError, LocationParseError, NewConnectionError, ReadTimeoutError

from unbraid.errors import UserError, first_line
from unbraid.seeds import stable_id
from unbraid.settings.schema import WrittenNames

# The variable's name is fixed. If a setting chose it, someone else's config could leak any secret.
KEY, OPENAI_KEY, OPENAI = "UNBRAID_API_KEY", "OPENAI_API_KEY", "https://api.openai.com/"
CHAT, EXAMPLE = "/chat/completions", "such as http://localhost:8080/v1"
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
MOST_BYTES, LONGEST_WAIT = 2**20, 60

# In a run's folder: a line for each reply, under a hash of the server and the question.
REPLIES = "axes/replies.jsonl"


@dataclass(frozen=True)
class Server:
    """A server that the user named in a flag or an argument. No stored file can name one."""

    url: str
    model: str
    key: str = field(repr=False)

    @classmethod
    def if_named(cls, url: str | None, model: str | None) -> "Server | None":
        """Check the user's flags, and send nothing. Errors do not quote a refused address."""
        if url is None and model is None:
            return None
        if not (url and model):
            raise UserError("Give --name-server and --name-model together.")
        try:
            parts = urllib3.util.parse_url(url)
        except LocationParseError:
            parts = urllib3.util.Url()
        if parts.scheme not in ("http", "https") or not parts.host:
            raise UserError(f"--name-server takes an address, {EXAMPLE}.")
        if "@" in url or parts.query or parts.fragment:
            raise UserError(f"--name-server takes no password or query. Put a key in {KEY}.")
        path = (parts.path or "").rstrip("/").removesuffix(CHAT) or "/v1"
        url = f"{parts.scheme}://{parts.netloc}{path}"
        key = os.environ.get(KEY) or os.environ.get(OPENAI_KEY, "") * url.startswith(OPENAI)
        if not ((key := key.strip()).isascii() and key.isprintable()):
            raise UserError(f"The key has characters that no key has. Set {KEY} again.")
        return cls(url, model, key)

    def reply(self, question: str, settings: WrittenNames) -> str:
        """Return the model's answer, which may be empty and is not to be trusted."""
        status, body = self._post(question, settings)
        if status != 200:
            raise UserError(f"{self.url} answered {status}. {self._remedy(status, body)}")
        try:
            content = json.loads(body)["choices"][0]["message"]["content"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise UserError(
                f"{self.url} does not answer as OpenAI's chat API does. "
                f"Give --name-server that API's address, {EXAMPLE}."
            ) from None
        return self._without_key(content) if isinstance(content, str) else ""

    def _post(self, question: str, settings: WrittenNames) -> tuple[int, str]:
        body = {
            "model": self.model,
            "messages": [{"role": "user", "content": question}],
            "max_completion_tokens": settings["most_tokens"],
        } | ({} if settings["temperature"] is None else {"temperature": settings["temperature"]})
        retries = urllib3.Retry(
            settings["retries"],
            allowed_methods=["POST"],
            status_forcelist=TRANSIENT_STATUSES,
            backoff_factor=1,
            retry_after_max=LONGEST_WAIT,
            raise_on_status=False,
        )
        # urllib3 would warn of each retry in its own terms. The last failure is explained below.
        logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
        try:
            with urllib3.PoolManager(retries=retries, timeout=settings["timeout"]) as pool:
                response = pool.request(
                    "POST",
                    self.url + CHAT,
                    json=body,
                    headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
                    redirect=False,  # the text and the key go only where the user said
                    preload_content=False,
                )
                with response:
                    return response.status, response.read(MOST_BYTES).decode(errors="replace")
        except HTTPError as error:
            cause = getattr(error, "reason", None) or error
            if isinstance(cause, ReadTimeoutError):
                raise UserError(
                    f"{self.url} gave no answer in {settings['timeout']:g} s. "
                    "Raise written_names.timeout, or lower written_names.at_once."
                ) from None
            cause = cause.__cause__ if isinstance(cause, NewConnectionError) else cause
            raise UserError(
                f"{self.url} cannot be reached ({self._without_key(first_line(cause or error))}). "
                "Check that the server runs, and its address."
            ) from None

    def _remedy(self, status: int, body: str) -> str:
        if 300 <= status < 400:
            return "A redirect is not followed. Give --name-server the final address."
        if status in (401, 403):  # the body may quote a part of the key
            return f"Put a key that it accepts in {KEY}."
        said = " ".join(self._without_key(body).split())[:300]
        if status in TRANSIENT_STATUSES:
            return f"It said: {said}\nTry again later, or lower written_names.at_once."
        return (
            f"It said: {said}\nCheck --name-server and --name-model. "
            "If the text is too long for the model, lower written_names.characters."
        )

    def _without_key(self, text: str) -> str:
        return text.replace(self.key, "[key]") if self.key else text


class Replies:
    """A cache of a server's replies, which is kept in `folder` if there is one."""

    def __init__(self, server: Server, settings: WrittenNames, folder: Path | None) -> None:
        self._server, self._settings = server, settings
        self._file, self._writing = folder / REPLIES if folder else None, Lock()
        self._known: dict[str, str | None] = {}  # None marks a reply that was forgotten
        if self._file and self._file.is_file():
            for line in self._file.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill may have cut a line short
                    key, reply = json.loads(line)
                    self._known[key] = reply if isinstance(reply, str) else None

    def ask(self, questions: Sequence[str]) -> list[str]:
        with ThreadPoolExecutor(self._settings["at_once"]) as pool:
            return list(pool.map(self._reply, questions))

    def forget(self, questions: Sequence[str]) -> None:
        """Drop unusable replies, so that the server is asked again once it has been mended."""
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
