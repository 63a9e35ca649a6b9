"""Exact steering: the base model's own responses, kept or rejected by the axes' readers."""

import json
import math
import random
import weakref
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch.distributions import Categorical

from unbraid.axes.strategies import NamedAxis, by_names, fixed_values, place_of_axis
from unbraid.axes.words import Array
from unbraid.defaults import MAX_NEW_TOKENS, MOST_DRAWS, ROUTING_DRAWS
from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.features.reading_axes import read_axes
from unbraid.model.samples import framing_in, framing_of
from unbraid.model.steering import calls
from unbraid.model.steering.calls import TOKENS_PER_PASS, Prompts, Response
from unbraid.model.steering.rejection import first_accepted
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Vllm
from unbraid.storage.tables import Row, read_rows


class ExactModel:
    """Made by `unbraid.load_exact`. A value whose chance is r costs 1/r draws."""

    def __init__(self, run: Path, loading: Loading, vllm: "Vllm | None", batch_size: int) -> None:
        if not all((run / name).is_file() for name in ("axes.parquet", "axes/readers.json")):
            raise UserError(f"{run} has no axes. Run `unbraid discover --out` with that folder.")
        if not (run / "base").is_dir():
            raise UserError(f"{run} has no model to draw from. Run it again with --model.")
        self._readers = json.loads((run / "axes/readers.json").read_text())
        self._axes = _named_axes(read_rows(run / "axes.parquet", "axes"))
        if not self._axes:
            raise UserError(f"No axis was found in {run}. Its report says what to try.")
        samples = run / "samples.parquet"
        framing = framing_of(samples) if samples.exists() else framing_in({})
        self._base, tokenizer = load_base(run / "base", loading)
        self._encoder = calls.Encoder(self._base, tokenizer, framing)
        engine = vllm_engine(vllm, run / "base", loading)
        self._responder = Responder(tokenizer, batch_size, engine, framing["stop"])
        weakref.finalize(self, self._responder.close)

    @property
    def axes(self) -> dict[str, dict[str, list[str | None]]]:
        """For each group, its axes with the names of their values."""
        return {g: {e["name"]: list(e["values"]) for e in own} for g, own in self._axes.items()}

    def generate(
        self,
        prompts: Prompts,
        *,
        strategy: Any = None,
        group: str | None = None,
        most_draws: int = MOST_DRAWS,
        max_new_tokens: int = MAX_NEW_TOKENS,
        seed: int | None = None,
        details: bool = False,
    ) -> list[Any]:
        """A response to each prompt, with the values that `strategy` gives to some axes.

        If none of `most_draws` is accepted, it raises `unbraid.UserError`.
        """
        calls.check_counts(most_draws=most_draws, max_new_tokens=max_new_tokens)
        group, ids = self._group(group), self._encoder.prompts(prompts, max_new_tokens)
        asked = calls.for_each_prompt(strategy, len(ids))
        if not all(isinstance(each, Mapping | None) for each in asked):
            raise UserError(f"Give the strategy as values of axes, from {self.axes[group]}.")
        fixed = [fixed_values(each or {}, self._axes[group]) for each in asked]
        return self._steered(ids, fixed, group, most_draws, max_new_tokens, seed, details)

    def infer(
        self,
        prompts: Prompts,
        responses: str | Sequence[str],
        *,
        axis: int | str,
        group: str | None = None,
        finished: bool = True,
    ) -> Categorical:
        """The reader's h(z|x,y) on one axis, which is the exact posterior."""
        group = self._group(group)
        place = place_of_axis(axis, self._axes[group])
        rows = self._encoder.pairs(prompts, responses, finished)
        return Categorical(torch.tensor(self._read(rows, group)[place], dtype=torch.float32))

    def route(
        self,
        prompts: Prompts,
        *,
        axis: int | str,
        group: str | None = None,
        draws: int = ROUTING_DRAWS,
        max_new_tokens: int = MAX_NEW_TOKENS,
        seed: int | None = None,
    ) -> Categorical:
        """r(z|x) on one axis, as the reader's mean over so many `draws`."""
        calls.check_counts(draws=draws, max_new_tokens=max_new_tokens)
        group, ids = self._group(group), self._encoder.prompts(prompts, max_new_tokens)
        place, stream = (
            place_of_axis(axis, self._axes[group]),
            calls.random_source(seed).initial_seed(),
        )
        rows = self._draw(ids, list(product(range(len(ids)), range(draws))), max_new_tokens, stream)
        chances = torch.tensor(self._read(rows, group)[place], dtype=torch.float32)
        return Categorical(chances.unflatten(0, (-1, draws)).mean(1))

    def _steered(
        self,
        ids: Sequence[list[int]],
        fixed: Sequence[Mapping[int, int]],
        group: str,
        most_draws: int,
        max_new_tokens: int,
        seed: int | None,
        details: bool,
    ) -> list[Any]:
        stream = calls.random_source(seed).initial_seed()
        drawn: list[list[Row]] = [[] for _ in ids]
        results: dict[int, Response] = {}
        made = 0
        while waiting := [row for row in range(len(ids)) if row not in results]:
            # Rounds grow, so that a rare value takes few passes and a common one wastes few draws.
            made, before = min(most_draws, made + 1 + made // 2), made
            places = list(product(waiting, range(before, made)))
            rows = self._draw(ids, places, max_new_tokens, stream)
            for (row, _), each, *read in zip(places, rows, *self._read(rows, group), strict=True):
                chance = math.prod(read[axis][value] for axis, value in fixed[row].items())
                values = {axis: int(own.argmax()) for axis, own in enumerate(read)}
                drawn[row].append(each | {"chance": chance, "values": values})
            for row in waiting:
                chances = [each["chance"] for each in drawn[row]]
                taken, _, accepted = first_accepted(
                    chances, random.Random(stable_seed(stream, row))
                )
                if accepted:
                    own = drawn[row][taken]
                    named = by_names(own["values"] | dict(fixed[row]), self._axes[group])
                    results[row] = Response(own["response"], named, own["finished"], made)
            if made == most_draws and (missed := [row for row in waiting if row not in results]):
                raise UserError(
                    f"None of {made} draws had the strategy, for {len(missed)} of {len(ids)} "
                    f"prompts (at {missed[:10]}). Raise most_draws (--most-draws), ask for fewer "
                    "axes at once, or train a generator: unbraid run --variant product."
                )
        return calls.handed_over([results[n] for n in range(len(ids))], max_new_tokens, details)

    def _draw(
        self, ids: Sequence[list[int]], places: Sequence[tuple[int, int]], most: int, stream: int
    ) -> list[Row]:
        requests = [Request(ids[row], stable_seed(stream, row, draw)) for row, draw in places]
        drawn = self._responder.respond(self._base, requests, most)
        return [row | {"prompt_ids": e.prompt_ids} for e, row in zip(requests, drawn, strict=True)]

    def _read(self, rows: Sequence[Row], group: str) -> list[Array]:
        numbers = [axis["number"] for axis in self._axes[group]]
        return read_axes(self._readers[group], numbers, rows, self._base, TOKENS_PER_PASS)

    def _group(self, group: str | None) -> str:
        if group is None and len(self._axes) == 1:
            return next(iter(self._axes))
        if group not in self._axes:
            raise UserError(f"Name the prompts' group, from {list(self._axes)}.")
        return group


def _named_axes(rows: Sequence[Row]) -> dict[str, list[NamedAxis]]:
    groups: dict[str, list[NamedAxis]] = {}
    for row in rows:
        axes = groups.setdefault(row["group"], [])
        if row["value"] == 0:
            axes.append(NamedAxis(number=row["axis"], name=row["axis_name"], values=[]))
        axes[-1]["values"].append(row["value_name"])
    return groups
