"""A definition of an axis that hangs is stopped and named, and the next command works."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import polars as pl
import pytest
from planted import planted

import unbraid
from unbraid.axes.features import Vocabulary
from unbraid.axes.readers import labels, regex, regex_worker
from unbraid.axes.readers.base import Batch

ROWS = planted(6, 4)  # too few prompts for a search, which would only take time
HANGS = r"(\w+\s?)+#"
STOPPED = re.escape(f"define.mine: the regular expression '{HANGS}' was stopped")


@pytest.fixture(autouse=True)
def short_limits(monkeypatch):
    monkeypatch.setattr(regex, "MOST_SECONDS", 0.5)
    monkeypatch.setattr(labels, "MOST_SECONDS", 0.5)


def batch_of(texts):
    return Batch(pl.DataFrame({"response": texts}, {"response": pl.String}), Vocabulary([], []))


def defined_in(found):
    return set(found.axes.filter(source="defined")["axis_name"])


def test_a_pattern_is_stopped_in_any_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(unbraid.UserError, match=STOPPED):
        pool.submit(unbraid.discover, ROWS, define={"mine": HANGS}).result()


def test_a_pattern_is_stopped_where_it_hangs_only_on_new_responses_or_after_its_first_match():
    found = unbraid.discover(ROWS, define={"mine": "(z+)+!|Hence"})
    with pytest.raises(unbraid.UserError, match="was stopped"):
        found.apply([{"prompt": "Sleep.", "response": "z" * 60}])
    with pytest.raises(unbraid.UserError, match="was stopped"):
        regex.RegexReader("(z+)+!|Hence").spans(batch_of(["Hence " + "z" * 60]), None)


def test_a_new_folder_does_not_store_it_and_an_old_one_keeps_its_search(tmp_path):
    with pytest.raises(unbraid.UserError, match=STOPPED):
        unbraid.discover(ROWS, out=tmp_path, define={"mine": HANGS})
    assert not defined_in(unbraid.discover(ROWS, out=tmp_path))
    unbraid.discover(ROWS, out=tmp_path, define={"mine": "Hence"})
    kept = {name: (tmp_path / name).read_bytes() for name in ("config.yaml", "axes/found.json")}
    with pytest.raises(unbraid.UserError, match=STOPPED):
        unbraid.discover(ROWS, out=tmp_path, define={"mine": HANGS})
    assert kept == {name: (tmp_path / name).read_bytes() for name in kept}
    assert defined_in(unbraid.discover(ROWS, out=tmp_path)) == {"mine"}


def test_a_definition_that_the_user_interrupts_is_not_stored(tmp_path):
    (tmp_path / "mine.py").write_text("def f(prompt, response):\n    raise KeyboardInterrupt")
    with pytest.raises(KeyboardInterrupt):
        unbraid.discover(ROWS, out=tmp_path / "out", define={"mine": f"{tmp_path}/mine.py:f"})
    assert not (tmp_path / "out").exists()


def test_a_function_is_stopped_even_if_it_catches_every_error():
    def retries(prompt, response):
        while True:
            with suppress(Exception):
                signal.pause()

    before = signal.getsignal(signal.SIGALRM)
    with pytest.raises(unbraid.UserError, match="axis 'mine' was stopped"):
        unbraid.discover(ROWS, define={"mine": retries})
    assert signal.getsignal(signal.SIGALRM) == before


def test_the_limit_begins_again_for_each_stretch_of_a_large_table(monkeypatch):
    limits = []
    monkeypatch.setattr("faulthandler.dump_traceback_later", lambda e, exit: limits.append(e))
    texts = ["a" * (regex_worker.CHARACTERS // 4 - 1)] * 40
    assert len(regex_worker.matches("a", texts, True, 3)) == 40 and limits == [3] * 10


@pytest.mark.parametrize("pattern", [r"\bcafe\b", r"^\w+$", r"(?i)x*", r"\s"])
def test_matches_are_those_of_pythons_re(pattern):
    texts = ["cafe\u0301", "हिन्दी", "m²", "", "a\x1cX\r\nxx", "😀 cafe"]
    reader, batch = regex.RegexReader(pattern), batch_of(texts)
    assert reader.read(batch)[:, 1].tolist() == [bool(re.search(pattern, e)) for e in texts]
    spans = [(n, *m.span()) for n, e in enumerate(texts) for m in re.finditer(pattern, e) if m[0]]
    assert list(zip(*reader.spans(batch, None)[1], strict=True)) == spans
    assert reader.read(batch_of([])).shape == (0, 2)
