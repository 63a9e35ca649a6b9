"""The responses that a point on a plot leads to, as the data that `templates/changes.js` reads."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unbraid.analysis.changes.comparison import Comparison
from unbraid.analysis.changes.rollouts import Trait
from unbraid.analysis.changes.study import Study
from unbraid.analysis.estimates import Array
from unbraid.axes.adding import rows_at
from unbraid.report.changes.sentences import name_of
from unbraid.report.changes.wording import number
from unbraid.report.excerpts import Mark, both_ends, excerpt
from unbraid.report.templating import as_json
from unbraid.report.user_columns import contexts_among, without_contexts
from unbraid.storage.frames import Table
from unbraid.storage.tables import Row

# In characters: the total for all responses, the limits for one, and the limit for a prompt.
ROOM, LONGEST_RESPONSE, SHORTEST_RESPONSE, LONGEST_PROMPT = 2_500_000, 4000, 500, 400
MOST_MARKS = 12  # in one response, for each axis
ILLUSTRATIVE, RANDOM = "Chosen to show the difference", "Taken at random"


class Side(NamedTuple):
    title: str
    is_on_it: Array  # a mask over the comparison's responses


class Examples:
    """A collection of views, one for each point: a few pairs of responses to the same prompt."""

    def __init__(self, study: Study) -> None:
        self._study, self._views = study, list[Row]()
        self._rng = np.random.default_rng(0)
        self._facts: dict[int, str] = {}  # by each response's row in the table

    def __len__(self) -> int:
        return len(self._facts)

    def view(
        self,
        comparison: Comparison,
        before: Side,
        after: Side,
        values: Array,
        trait: Trait | None,
        count: int,
    ) -> int:
        """Add `count` pairs, and return the view's index.

        Most pairs differ in `values` as the two sides do. Any that remain are drawn at random.
        """
        sides = [np.flatnonzero(each.is_on_it & ~np.isnan(values)) for each in (before, after)]
        prompts, pairs = comparison.rollouts.prompt, []
        if all(map(len, sides)):
            was, now = (values[each].mean() for each in sides)
            beyond = [(values[each] - (was + now) / 2) * (now - was) for each in sides]
            illustrative = sides[0][beyond[0] < 0], sides[1][beyond[1] > 0]
            pairs = [
                (ILLUSTRATIVE, *each) for each in _pairs(prompts, illustrative, max(1, count - 1))
            ]
            pairs += self._at_random(prompts, sides, count - len(pairs))
        return self._add(comparison, before, after, pairs, trait)

    def view_within_cells(
        self, comparison: Comparison, lacks: Side, has: Side, trait: Trait, count: int
    ) -> int:
        """Add `count` pairs that share a prompt and a level, and return the view's index."""
        sides = [np.flatnonzero(each.is_on_it) for each in (lacks, has)]
        pairs = self._at_random(comparison.rollouts.cell, sides, count)
        return self._add(comparison, lacks, has, pairs, trait)

    def as_json(self, responses: Table, values: Table) -> str:
        places = np.array(sorted(self._facts), np.int64)
        most = int(np.clip(ROOM // max(1, len(places)), SHORTEST_RESPONSE, LONGEST_RESPONSE))
        marked = {
            (pair[n]["row"], e["axis"]) for e in self._views for pair in e["pairs"] for n in (1, 2)
        }
        parts = zip(
            rows_at(responses, places, ["prompt", "response", "columns"]),
            rows_at(values, places, ["spans"]),
            strict=True,
        )
        rows = (row for texts, spans in parts for row in texts.hstack(spans).iter_rows())
        prompts, held = dict[str, int](), {}
        contexts = contexts_among(responses.settings.get("columns", [[]])[0])
        for place, (prompt, response, columns, spans) in zip(places.tolist(), rows, strict=True):
            prompt = without_contexts(prompt, json.loads(columns or "{}"), contexts)
            own = [e for e in spans or () if (place, e["axis"]) in marked]
            held[place] = {
                "prompt": prompts.setdefault(both_ends(prompt, LONGEST_PROMPT), len(prompts)),
                "blocks": excerpt(response, list(_first_marks(own)), most),
                "facts": self._facts[place],
            }
        return as_json({"views": self._views, "prompts": list(prompts), "responses": held})

    def _at_random(
        self, keys: Array, sides: Sequence[Array], count: int
    ) -> list[tuple[str, int, int]]:
        """Draw random keys, and pair a random response with that key from each side."""
        shuffled = self._rng.permutation(keys.max() + 1)[keys]
        drawn = _pairs(shuffled, [self._rng.permutation(each) for each in sides], count)
        return [(RANDOM, *each) for each in drawn]

    def _add(
        self,
        comparison: Comparison,
        left: Side,
        right: Side,
        pairs: list[tuple[str, int, int]],
        trait: Trait | None,
    ) -> int:
        rollouts, study = comparison.rollouts, self._study

        def shown(place: int) -> Row:
            row, one = int(rollouts.row[place]), rollouts.where(np.array([place]))
            levels = [f"{e.column}: {e.labels[e.of_response[row]]}" for e in study.columns]
            scores = zip(study.scores, one.scores[0], strict=True)
            known = [f"{name}: {number(score)}" for name, score in scores if not np.isnan(score)]
            self._facts[row] = " · ".join([*levels, f"{one.words[0]:,} words", *known])
            has = bool(trait.flags(one)[0]) if trait else None
            return {"row": row, "has": has}

        self._views.append(
            {
                "title": name_of(trait) if trait else "Responses",
                "axis": trait.axis.number if trait else None,
                "sides": [left.title, right.title],
                "pairs": [(how, shown(first), shown(second)) for how, first, second in pairs],
            }
        )
        return len(self._views) - 1


def _pairs(keys: Array, sides: Sequence[Array], count: int) -> list[tuple[int, int]]:
    """Pair indices from the two sides by equal keys, or in the keys' order if no key is shared."""
    left, right = sides
    (left_keys, lefts), (right_keys, rights) = (
        np.unique(keys[e], return_index=True) for e in (left, right)
    )
    _, *shared = np.intersect1d(left_keys, right_keys, True, True)
    if len(shared[0]):
        lefts, rights = lefts[shared[0]], rights[shared[1]]
    return list(zip(left[lefts[:count]].tolist(), right[rights[:count]].tolist(), strict=False))


def _first_marks(spans: list[Row]) -> Iterator[Mark]:
    for axis in {each["axis"] for each in spans}:
        own = sorted(Mark(e["start"], e["end"], axis) for e in spans if e["axis"] == axis)
        yield from own[:MOST_MARKS]
