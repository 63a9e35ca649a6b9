"""Exact steering: the base model's own responses, kept or rejected by the axes' readers."""

import math
import random
import weakref
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import torch
from torch.distributions import Categorical

from unbraid.axes.axes import Axes
from unbraid.axes.defined import Definition, functions_in
from unbraid.axes.features import Array
from unbraid.axes.readers.labels import FunctionReader
from unbraid.axes.strategies import by_names, fixed_values, place_of_axis
from unbraid.defaults import MAX_NEW_TOKENS, MOST_DRAWS, ROUTING_DRAWS
from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading, load_base
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.samples import NO_FRAMING, framing_of
from unbraid.model.steering import calls
from unbraid.model.steering.calls import TOKENS_PER_PASS, Prompts, Response
from unbraid.model.steering.rejection import first_accepted, read_axes
from unbraid.reading.conversations import as_messages, written_out
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Vllm
from unbraid.storage.tables import Row


class ExactModel:
    """Made by `unbraid.load_exact`. A value whose chance is r costs 1/r draws."""

    def __init__(
        self,
        run: Path,
        loading: Loading,
        vllm: Vllm | None,
        batch_size: int,
        define: Mapping[str, Definition] | None = None,
    ) -> None:
        self._fitted = Axes.of_folder(run).with_functions(functions_in(define or {}))
        if not (run / "base").is_dir():
            raise UserError(f"{run} has no model to draw from. Run it again with --model.")
        self._axes = {name: axes for name, axes in self._fitted.as_named().items() if axes}
        if not self._axes:
            raise UserError(f"No axis was found in {run}. Its report says what to try.")
        samples = run / "samples.parquet"
        framing = framing_of(samples) if samples.exists() else NO_FRAMING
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
        """Draws a response to each prompt until one has the strategy.

        Args:
            prompts: A text or a list of chat messages, or a list of those.
            strategy: A value for some axes, such as {"approach": "equation"}, or a list with one
                for each prompt.
            group: The prompts' group, if the run has several.
            most_draws: For one response. If none is accepted, `unbraid.UserError` is raised.
            max_new_tokens: Where a response is cut off.
            seed: For repeatable responses.
            details: Gives each as an `unbraid.Response` in place of a text.
        """
        calls.check_counts(most_draws=most_draws, max_new_tokens=max_new_tokens)
        group, ids = self._group(group), self._prompt_rows(prompts, max_new_tokens)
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
        """Gives the reader's h(z|x,y) on one axis, which is the exact posterior.

        Args:
            prompts: As for `generate`.
            responses: One text for each prompt.
            axis: Its name or number.
            group: The prompts' group, if the run has several.
            finished: False if the responses are only beginnings.
        """
        group = self._group(group)
        place = place_of_axis(axis, self._axes[group])
        pairs = self._encoder.pairs(prompts, responses, finished)
        rows = [a | b for a, b in zip(self._prompt_rows(prompts, 0), pairs, strict=True)]
        chances = torch.tensor(self._read(rows, group, [place])[place], dtype=torch.float32)
        return Categorical(chances.clamp(min=1e-30))  # a dropped value leaves a row of zeros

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
        """Estimates r(z|x) on one axis, as the reader's mean over the base model's responses.

        Args:
            prompts: As for `generate`.
            axis: Its name or number.
            group: The prompts' group, if the run has several.
            draws: Responses to each prompt.
            max_new_tokens: Where a response is cut off.
            seed: For repeatable responses.
        """
        calls.check_counts(draws=draws, max_new_tokens=max_new_tokens)
        group, ids = self._group(group), self._prompt_rows(prompts, max_new_tokens)
        place, stream = (
            place_of_axis(axis, self._axes[group]),
            calls.random_source(seed).initial_seed(),
        )
        rows = self._draw(ids, list(product(range(len(ids)), range(draws))), max_new_tokens, stream)
        chances = torch.tensor(self._read(rows, group, [place])[place], dtype=torch.float32)
        return Categorical(chances.unflatten(0, (-1, draws)).mean(1).clamp(min=1e-30))

    def _steered(
        self,
        ids: Sequence[Row],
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
            read = self._read(rows, group, {axis for each in fixed for axis in each})
            for n, ((row, _), response) in enumerate(zip(places, rows, strict=True)):
                chance = math.prod(read[axis][n, value] for axis, value in fixed[row].items())
                values = {axis: int(own[n].argmax()) for axis, own in read.items() if own[n].any()}
                drawn[row].append(response | {"chance": chance, "values": values})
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
        self, ids: Sequence[Row], places: Sequence[tuple[int, int]], most: int, stream: int
    ) -> list[Row]:
        requests = [
            Request(ids[row]["prompt_ids"], stable_seed(stream, row, draw)) for row, draw in places
        ]
        drawn = self._responder.respond(self._base, requests, most)
        return [ids[row] | response for (row, _), response in zip(places, drawn, strict=True)]

    def _prompt_rows(self, prompts: Prompts, room: int) -> list[Row]:
        """Each prompt's token ids, and its text as a function that defines an axis gets it."""
        texts = (
            e if isinstance(e, str) else written_out(as_messages(e, "prompts"))
            for e in calls.listed(prompts)
        )
        ids = self._encoder.prompts(prompts, room)
        return [{"prompt": a, "prompt_ids": b} for a, b in zip(texts, ids, strict=True)]

    def _read(self, rows: Sequence[Row], group: str, asked: Collection[int]) -> dict[int, Array]:
        """By each axis's place. One whose function was not given is read only if it is `asked`."""
        own = self._fitted.groups[group]
        axes = {
            place: axis
            for place, axis in enumerate(own.axes)
            if place in asked or not isinstance(axis.reader, FunctionReader) or axis.reader.function
        }
        read = read_axes(list(axes.values()), own.vocabulary, self._base, TOKENS_PER_PASS, rows)
        return dict(zip(axes, read, strict=True))

    def _group(self, group: str | None) -> str:
        if group is None and len(self._axes) == 1:
            return next(iter(self._axes))
        if group not in self._axes:
            raise UserError(f"Name the prompts' group, from {list(self._axes)}.")
        return group
