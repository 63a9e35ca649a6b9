"""Written names from a real llama.cpp server, which these tests start on one thread.

They need `llama-server` on the PATH, and UNBRAID_TEST_GGUF set to a chat model's file. The
smallest will do, since they test the exchange and not how good the names are.
"""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import polars as pl
import pytest
import urllib3
from planted import METHODS, planted

import unbraid
from unbraid.axes.server import Server
from unbraid.errors import UserError
from unbraid.settings.validation import default_config

KEY, CONTEXT = "made-up-for-this-test", 2048
SETTINGS = {"examples": 2, "tests": 5, "characters": 300, "most_tokens": 16, "at_once": 1}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    model = os.environ.get("UNBRAID_TEST_GGUF")
    assert model and shutil.which("llama-server"), __doc__
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = ["llama-server", "--model", model, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--threads", "1", "--parallel", "1", "--ctx-size", str(CONTEXT), "--api-key", KEY]
    log, url = tmp_path_factory.mktemp("llama") / "server.log", f"http://127.0.0.1:{port}"
    with log.open("w") as stream, subprocess.Popen(command, stdout=stream, stderr=stream) as server:
        try:
            while not is_ready(url):
                assert server.poll() is None, log.read_text()
                time.sleep(0.5)
            yield url
        finally:
            server.kill()


def is_ready(url):
    with suppress(urllib3.exceptions.HTTPError):
        return urllib3.request("GET", f"{url}/health", retries=False).status == 200
    return False


@pytest.fixture(autouse=True)
def with_the_key(monkeypatch):
    monkeypatch.setenv("UNBRAID_API_KEY", KEY)


def ask(url, question, **settings):
    settings = default_config()["written_names"] | SETTINGS | settings
    return Server.if_named(url, "local").reply(question, settings)


def test_names_are_written_scored_and_then_known(url, tmp_path):
    settings = {"written_names": SETTINGS}
    # One choice only, since each request takes the server a second.
    step = pl.when(check=1).then(pl.lit(f"{METHODS[0]}. ")).otherwise(pl.lit(""))
    rows = planted(structure=False).with_columns(response=step + pl.col("response"))
    arguments = {"out": tmp_path, "name_server": url, "name_model": "local", "settings": settings}
    axes = unbraid.discover(rows, **arguments).axes
    named = axes.drop_nulls("written_name")
    assert len(named) and named["name_score"].is_between(0, 1).all()
    replies = (tmp_path / "axes/replies.jsonl").read_text()
    assert unbraid.discover(rows, **arguments).axes.equals(axes)
    assert (tmp_path / "axes/replies.jsonl").read_text() == replies


def test_a_reply_ends_at_the_most_tokens(url):
    assert 0 < len(ask(url, "Write a long story.", most_tokens=5).split()) <= 5


def test_each_refusal_comes_with_its_remedy(url, monkeypatch):
    with pytest.raises(UserError, match=r"(?s)context.*written_names\.characters"):
        ask(url, "word " * 2 * CONTEXT)
    with pytest.raises(UserError, match=r"(?s)404.*Check --name-server"):
        ask(f"{url}/elsewhere", "Hello")
    with pytest.raises(UserError, match=r"Raise written_names\.timeout"):
        ask(url, "Write a long story.", most_tokens=200, timeout=0.01, retries=0)
    monkeypatch.setenv("UNBRAID_API_KEY", "another")
    with pytest.raises(UserError, match=r"401\. Put a key"):
        ask(url, "Hello")
