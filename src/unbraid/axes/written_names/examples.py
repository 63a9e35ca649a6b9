"""Chooses the excerpts that a server sees: some to write a name from, and others to test it on."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from unbraid.axes.axis import Axis
from unbraid.seeds import stable_seed
from unbraid.settings.schema import WrittenNames
from unbraid.storage.frames import Table

SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|$)", re.MULTILINE)  # noqa: RUF001
Pair = tuple[str, str]  # a response that has a value and one that lacks it, as ids or as texts


class Examples(NamedTuple):
    """The pairs of texts for one value. No prompt has responses in both lists."""

    shown: list[Pair]
    held_out: list[Pair]
    unit: str  # what the texts are: "response" or "sentence"


class _Marked(NamedTuple):
    text: str
    places: list[tuple[int, int]]  # the spans in which the value shows


class ExampleChooser:
    """Chooses excerpts of responses. No prompt or other column of the table is included."""

    def __init__(
        self, responses: Table, values: Table, spans: Table | None, settings: WrittenNames
    ) -> None:
        self._responses, self._spans, self._settings = responses, spans, settings
        index = responses.frame(["sample_id", "prompt_id", "group", "split"])
        # Ids are hashes, so their order is a random one that is the same each time.
        self._index = index.join(values.frame(["sample_id", "values"]), "sample_id").sort(
            "prompt_id", "sample_id"
        )

    def examples(self, group: str | None, axis: Axis, value: int) -> Examples:
        """Return the examples of a value. `group` is None if the axis serves all responses."""
        rows = self._index if group is None else self._index.filter(group=group)
        has = pl.col("values").list.get(axis.number) == value
        rows = rows.with_columns(has=has, is_train=pl.col("split") == "train").drop_nulls("has")
        # A rare value keeps half of its prompts for the test.
        most = min(self._settings["examples"], rows.filter("has")["prompt_id"].n_unique() // 2)
        shown = _pairs(rows.filter("is_train"), most)
        seen = rows.filter(pl.col("sample_id").is_in(_ids(shown)))
        held_out = _pairs(rows.join(seen, "prompt_id", "anti"), self._settings["tests"])

        texts = self._marked(_ids(shown + held_out), axis.number, value)
        by_sentence = axis.unit == "sentence" and any(each.places for each in texts.values())
        cut, size = _sentences if by_sentence else _windows, self._settings["characters"]
        shown, held_out = (
            [pair for one, other in pairs if (pair := cut(texts[one], texts[other], size))]
            for pairs in (shown, held_out)
        )
        return Examples(shown, held_out, "sentence" if by_sentence else "response")

    def _marked(self, ids: Sequence[str], axis: int, value: int) -> dict[str, _Marked]:
        is_wanted = pl.col("sample_id").is_in(ids)
        texts = {
            each: _Marked(text, [])
            for part in self._responses.frames(["sample_id", "response"])
            for each, text in part.filter(is_wanted).rows()
        }
        columns = ["sample_id", "start", "end"]
        for part in self._spans.frames([*columns, "axis", "value"]) if self._spans else []:
            for each, start, end in part.filter(is_wanted, axis=axis, value=value)[columns].rows():
                texts[each].places.append((start, end))
        return texts


def _pairs(rows: pl.DataFrame, most: int) -> list[Pair]:
    """Return pairs of ids, one with the value and one without, and at most one to a prompt.

    Both responses are to the same prompt if possible, so that the topic gives nothing away.
    Training prompts come last, so that a test takes them only where the others are too few.
    """
    firsts = rows.unique(["prompt_id", "has"], keep="first").sort("is_train", "prompt_id")
    lacking = dict(firsts.filter(has=False)["prompt_id", "sample_id"].rows())
    having = firsts.filter("has").with_columns(is_alone=~pl.col("prompt_id").is_in(list(lacking)))
    chosen = having.sort("is_train", "is_alone", "prompt_id").head(most)
    own = {
        each: lacking.pop(prompt, None) for prompt, each in chosen["prompt_id", "sample_id"].rows()
    }
    spare = iter(lacking.values())
    return [(each, other) for each in own if (other := own[each] or next(spare, None))]


def _ids(pairs: Sequence[Pair]) -> list[str]:
    return [each for pair in pairs for each in pair]


def _windows(having: _Marked, lacking: _Marked, size: int) -> Pair | None:
    """Cut both responses where the value shows in the first, so that the cut gives no hint."""
    start = max(0, min(having.places, default=(0, 0))[0] - size // 4)
    one, other = (
        e.text[max(0, min(start, len(e.text) - size)) :][:size] for e in (having, lacking)
    )
    return one, other


def _sentences(having: _Marked, lacking: _Marked, size: int) -> Pair | None:
    """Return a sentence that is a step of this kind, and a sentence that is not."""
    steps = [having.text[start:end] for start, end in having.places]
    others = [
        each[0]
        for each in SENTENCE.finditer(lacking.text)
        if not any(start < each.end() and each.start() < end for start, end in lacking.places)
    ]
    if not (steps and others):
        return None
    step = steps[stable_seed(having.text) % len(steps)].strip()
    # The lengths should match, or a name could score by telling sentences from scraps of formulas.
    return step[:size], min(others, key=lambda each: abs(len(each) - len(step)))[:size]
