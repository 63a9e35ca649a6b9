"""Whether a behaviour is only a consequence of what the environment had already said.

Most evaluations of agents tell the agent how it did. A second submission then goes with a low score
because it follows "Your answer is wrong", and not because it is a poor strategy. Nothing here knows
what a verdict looks like. A behaviour is taken for a consequence if some words of a reply come
before it in most responses that have it, and those words alone predict most of its advantage.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from unbraid.analysis.estimates import centred_within
from unbraid.axes.axis import Axis
from unbraid.reading.transcripts import MODEL
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

MOST_RESPONSES, MOST_PHRASES = 5000, 2000
LINES_READ, LONGEST_LINE = 3, 120  # lines at each end of a reply; characters
LEAST_PRECEDED, LEAST_PREDICTED = 0.5, 0.5  # shares of a value's responses; of its advantage
AS_GOOD = 0.95  # a phrase that predicts this share of what the best one does may be quoted
WORD = re.compile(r"\d+(?:\.\d+)?|[^\W\d_]+|[^\w\s\x00-\x7f]")  # a sign such as ✗ is a word too

HAS_REPLIES = pl.col("spans").list.eval(pl.element().struct.field("role") != MODEL).list.any()


class Replies:
    """What tools, graders and users said in some responses of one group."""

    def __init__(self, responses: Table, values: Table, judged: pl.DataFrame) -> None:
        """`judged` has the `prompt_id` and `sample_id` of each response in the group."""
        self._responses, self._values = responses, values
        # Ids are hashes, so the first prompts are a random sample.
        self._ids = judged.sort("prompt_id", "sample_id").head(MOST_RESPONSES)["sample_id"]

    def preceding_line(
        self, axis: Axis, value: int, outcomes: pl.DataFrame, within_prompts: bool
    ) -> str | None:
        """Return a line of the reply that this value is a consequence of, or None.

        `outcomes` has each response's `sample_id`, `prompt_id`, `outcome`, and whether it `has` the
        value.
        """
        phrases, first_said = self._phrases
        if not phrases:
            return None
        rows = outcomes.select("sample_id", "prompt_id", "outcome", "has").drop_nulls()
        rows = self._rows.with_row_index("row").join(rows, "sample_id", maintain_order="left")
        places = first_said[rows["row"].to_numpy()]
        # Offsets are stored plus one, since a sparse matrix drops zeros.
        own = places[rows["has"].to_numpy()].toarray()
        shown_at = _first_shown(rows.filter("has"), axis, value)[:, None]
        preceded = ((own > 0) & (own <= shown_at)).sum(0) / max(1, len(own))
        if not len(preceding := np.flatnonzero(preceded >= LEAST_PRECEDED)):
            return None
        has_phrase = places[:, preceding].toarray() > 0
        columns = np.column_stack([rows["has"], rows["outcome"], has_phrase])
        pools = np.unique(rows["prompt_id"].to_numpy(), return_inverse=True)[1] * within_prompts
        centred = centred_within(pools, columns, float).T
        behaviour, outcome, said = centred[0], centred[1], centred[2:]
        if abs(observed := behaviour @ outcome) < 1e-9 * np.linalg.norm(outcome) or not observed:
            return None
        # What the behaviour's covariance with the outcome would be if only the phrase mattered.
        predicted = (said @ behaviour) * (said @ outcome) / (said**2).sum(1).clip(1e-9)
        shares = (predicted / observed).round(9)
        if shares.max() < LEAST_PREDICTED:
            return None
        return self._line_with({phrases[n] for n in preceding[shares >= AS_GOOD * shares.max()]})

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """A row for each response: the `lines` of its replies, and the `marks` of its axes."""
        aligned = zip(
            self._responses.frames(["sample_id", "response", "spans"]),
            self._values.frames(["spans"]),
            strict=True,
        )
        is_wanted = pl.col("sample_id").is_in(self._ids.implode())
        parts = (e.with_columns(marks=read["spans"]).filter(is_wanted) for e, read in aligned)
        return pl.concat(map(_with_lines, parts)).sort("sample_id")

    @cached_property
    def _phrases(self) -> tuple[list[str], csr_array]:
        """The replies' commonest phrases, and [responses, phrases]: the first reply's offset."""
        firsts = [
            {phrase: e["start"] + 1 for e in reversed(lines) for phrase in _phrases_in(e["text"])}
            for lines in self._rows["lines"].to_list()
        ]
        counts = Counter(phrase for each in firsts for phrase in each)
        phrases = sorted(counts, key=lambda phrase: (-counts[phrase], phrase))[:MOST_PHRASES]
        column = {phrase: n for n, phrase in enumerate(phrases)}
        cells = [
            (n, column[k], e) for n, own in enumerate(firsts) for k, e in own.items() if k in column
        ]
        rows, columns, places = np.array(cells, np.int32).reshape(-1, 3).T
        return phrases, csr_array((places, (rows, columns)), shape=(len(firsts), len(phrases)))

    def _line_with(self, phrases: set[str]) -> str:
        """Return the commonest line that has one of these phrases."""
        texts = Counter[str](e["text"] for lines in self._rows["lines"].to_list() for e in lines)
        return next(text for text, _ in texts.most_common() if phrases & {*_phrases_in(text)})


def _with_lines(rows: pl.DataFrame) -> pl.DataFrame:
    lines = [list(_lines_of(row)) for row in rows.select("response", "spans").to_dicts()]
    dtype = pl.List(pl.Struct({"text": pl.String, "start": pl.Int64}))
    return rows.select("sample_id", "marks", lines=pl.Series(lines, dtype=dtype))


def _lines_of(row: Row) -> Iterator[Row]:
    """Yield the first and last lines of each reply, with the offset at which the reply starts."""
    for span in row["spans"] or ():
        if span["role"] != MODEL:
            lines = row["response"][span["start"] : span["end"]].strip().splitlines()
            for line in lines[:LINES_READ] + lines[LINES_READ:][-LINES_READ:]:
                # A verdict may end a long line, such as one of JSON.
                ends = line[:LONGEST_LINE], line[LONGEST_LINE:][-LONGEST_LINE:]
                yield from ({"text": e.strip(), "start": span["start"]} for e in ends if e.strip())


def _phrases_in(line: str) -> list[str]:
    """Return the line's unigrams and bigrams."""
    words = WORD.findall(line.lower())
    return words + [f"{a} {b}" for a, b in pairwise(words)]


def _first_shown(rows: pl.DataFrame, axis: Axis, value: int) -> np.ndarray:
    """Return the offset at which the value's first span ends in each response, or 0."""
    read = [number for number, new in enumerate(axis.new_values) if new == value]
    mark = pl.element().struct
    is_own = (mark.field("axis") == axis.number) & mark.field("value").is_in(read)
    ends = rows["marks"].list.eval(pl.when(is_own).then(mark.field("end")))
    return ends.list.min().fill_null(0).to_numpy()
