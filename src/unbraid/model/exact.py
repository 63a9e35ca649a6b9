"""Exact steering: the base model's own responses, kept or rejected by the axes' readers."""

import math
import random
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
from unbraid.axes.strategies import axis_index, by_names, fixed_values
from unbraid.defaults import MAX_NEW_TOKENS, MOST_DRAWS, ROUTING_DRAWS, SAMPLING_BATCH
from unbraid.errors import UserError
from unbraid.model.backbone.loading import load_base
from unbraid.model.engines.interface import Request
from unbraid.model.samples import NO_FRAMING, framing_of
from unbraid.model.steering import calls
from unbraid.model.steering.calls import TOKENS_PER_PASS, Folder, Prompts, Response
from unbraid.model.steering.rejection import first_accepted, read_axes
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row


def load_exact(
    path: Folder,
    *,
    device: str = "auto",
    precision: str = "auto",
    vllm: bool | Folder = False,
    trust_remote_code: bool = False,
    batch_size: int = SAMPLING_BATCH,
    define: Mapping[str, Any] | None = None,
) -> "ExactModel":
    """Load a run's base model, to steer it along the run's axes by rejection, without training.

    Args:
        path: The folder of a run that has a model and found axes.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a GPU that has it.
        vllm: True to generate on vLLM, or the path of a Python that has it, as for `load`.
        trust_remote_code: Whether the base model may run Python code of its own.
        batch_size: How many responses to generate at once, where memory allows.
        define: To steer an axis that was defined by a function, that function again, by its name.

    Returns:
        A model that draws from the base model until a response has the strategy asked for.

    Example:
        >>> exact = unbraid.load_exact("my-run")  # a tiny model that solves equations
        >>> exact.generate("solve:3x+6=21", strategy={"subtracts": "yes"}, seed=0)
        ['3x=21-6;3x=15;x=15/3;ans:5']
    """
    options = calls.checked_options(device, precision, vllm, trust_remote_code, batch_size)
    return ExactModel(Path(path).expanduser(), options, define or {})


class ExactModel(calls.LoadedModel):
    """Steers a base model by rejection sampling. Get one from `unbraid.load_exact`.

    A value with probability r costs about 1/r draws. The examples use a tiny model that solves
    equations:

        >>> exact, prompt = unbraid.load_exact("my-run"), "solve:3x+6=21"
        >>> exact.axes
        {'default': {'way': ['one', 'two', 'three'], 'subtracts': ['no', 'yes']}}
    """

    def __init__(self, run: Path, options: calls.Options, define: Mapping[str, Definition]) -> None:
        self._fitted = Axes.of_folder(run).with_functions(functions_in(define))
        if not (run / "base").is_dir():
            raise UserError(f"{run} has no model to draw from. Run it again with --model.")
        axes = {group: named for group, named in self._fitted.as_named().items() if named}
        if not axes:
            raise UserError(f"No axis was found in {run}. Its report says what to try.")
        samples = run / "samples.parquet"
        framing = framing_of(samples) if samples.exists() else NO_FRAMING
        base, tokenizer = load_base(run / "base", options.loading)
        super().__init__(base, tokenizer, run / "base", framing, axes, options)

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
        """Draw responses to each prompt until one has the strategy.

        Args:
            prompts: One text, or a list of prompts. A prompt may be a list of chat messages.
            strategy: A value for some axes, such as {"approach": "equation"}, or a list with one
                for each prompt.
            group: The prompts' group, if the run has several.
            most_draws: The most draws for one response, after which `unbraid.UserError` is raised.
            max_new_tokens: Where a response is cut off.
            seed: Makes the call repeatable.
            details: Whether to return `Response` objects in place of texts.

        Example:
            >>> (drawn,) = exact.generate(prompt, strategy={"way": "two"}, seed=0, details=True)
            >>> drawn.text, drawn.draws
            ('3x=21-6;3x=15;x=15/3;ans:5', 4)
        """
        calls.check_counts(most_draws=most_draws, max_new_tokens=max_new_tokens)
        group, inputs = self._group(group), self._prompt_rows(prompts, max_new_tokens)
        asked = calls.for_each_prompt(strategy, len(inputs))
        if not all(isinstance(each, Mapping | None) for each in asked):
            raise UserError(f"Give the strategy as values of axes, from {self.axes[group]}.")
        fixed = [fixed_values(each or {}, self._axes[group]) for each in asked]
        stream = calls.random_source(seed).initial_seed()
        accepted = self._rejection_sample(inputs, fixed, group, most_draws, max_new_tokens, stream)
        return calls.as_results(accepted, max_new_tokens, details)

    def infer(
        self,
        prompts: Prompts,
        responses: str | Sequence[str],
        *,
        axis: int | str,
        group: str | None = None,
        finished: bool = True,
    ) -> Categorical:
        """Return the reader's h(z|x,y) on one axis, which is the exact posterior.

        Args:
            prompts: As for `generate`.
            responses: One text for each prompt.
            axis: The axis's name or number.
            group: The prompts' group, if the run has several.
            finished: False if the responses are only beginnings.

        Example:
            >>> exact.infer(prompt, "3x=21-6;3x=15;x=15/3;ans:5", axis="subtracts").mode
            tensor([1])
        """
        rows = self._sample_rows(prompts, responses, finished)
        chances = self._chances(rows, self._group(group), axis)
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
        """Estimate r(z|x) on one axis, as the reader's mean over the base model's responses.

        Args:
            prompts: As for `generate`.
            axis: The axis's name or number.
            group: The prompts' group, if the run has several.
            draws: How many responses to draw for each prompt.
            max_new_tokens: Where a response is cut off.
            seed: Makes the call repeatable.

        Example:
            >>> exact.route(prompt, axis="subtracts", seed=0).probs
            tensor([[0.6250, 0.3750]])
        """
        calls.check_counts(draws=draws, max_new_tokens=max_new_tokens)
        group, inputs = self._group(group), self._prompt_rows(prompts, max_new_tokens)
        axis_index(axis, self._axes[group])  # refuses an unknown axis before any sampling
        stream = calls.random_source(seed).initial_seed()
        indices = list(product(range(len(inputs)), range(draws)))
        rows = self._draw(inputs, indices, max_new_tokens, stream)
        chances = self._chances(rows, group, axis).unflatten(0, (-1, draws))
        return Categorical(chances.mean(1).clamp(min=1e-30))

    def _rejection_sample(
        self,
        inputs: Sequence[Row],
        fixed: Sequence[Mapping[int, int]],
        group: str,
        most_draws: int,
        max_new_tokens: int,
        stream: int,
    ) -> list[Response]:
        """Draw in rounds until every prompt has an accepted response. `stream` seeds the draws."""
        drawn: list[list[Row]] = [[] for _ in inputs]
        results: dict[int, Response] = {}
        made = 0
        while waiting := [row for row in range(len(inputs)) if row not in results]:
            # Rounds grow, so that a rare value takes few passes and a common one wastes few draws.
            made, before = min(most_draws, made + 1 + made // 2), made
            indices = list(product(waiting, range(before, made)))
            rows = self._draw(inputs, indices, max_new_tokens, stream)
            read = self._read(rows, group, {axis for each in fixed for axis in each})
            for n, ((row, _), response) in enumerate(zip(indices, rows, strict=True)):
                chance = math.prod(read[axis][n, value] for axis, value in fixed[row].items())
                values = {axis: int(own[n].argmax()) for axis, own in read.items() if own[n].any()}
                drawn[row].append(response | {"chance": chance, "values": values})
            for row in waiting:
                rng = random.Random(stable_seed(stream, row))
                taken, _, accepted = first_accepted([each["chance"] for each in drawn[row]], rng)
                if accepted:
                    own = drawn[row][taken]
                    named = by_names(own["values"] | dict(fixed[row]), self._axes[group])
                    results[row] = Response(own["response"], named, own["finished"], made)
            if made == most_draws and (missed := [row for row in waiting if row not in results]):
                raise UserError(
                    f"None of {made} draws had the strategy, for {len(missed)} of {len(drawn)} "
                    f"prompts (at {missed[:10]}). Raise most_draws (--most-draws), ask for fewer "
                    "axes at once, or fit a generator with `unbraid run`."
                )
        return [results[row] for row in range(len(inputs))]

    def _draw(
        self, inputs: Sequence[Row], indices: Sequence[tuple[int, int]], most: int, stream: int
    ) -> list[Row]:
        """Sample the base model once for each (prompt index, draw number)."""
        requests = [
            Request(inputs[row]["prompt_ids"], stable_seed(stream, row, draw))
            for row, draw in indices
        ]
        drawn = self._responder.respond(self._base, requests, most)
        return [inputs[row] | response for (row, _), response in zip(indices, drawn, strict=True)]

    def _chances(self, rows: Sequence[Row], group: str, axis: int | str) -> torch.Tensor:
        index = axis_index(axis, self._axes[group])
        return torch.tensor(self._read(rows, group, [index])[index], dtype=torch.float32)

    def _read(self, rows: Sequence[Row], group: str, asked: Collection[int]) -> dict[int, Array]:
        """Read the axes, by index. An axis that lacks its function is skipped unless `asked`."""
        own = self._fitted.groups[group]
        axes = {
            index: axis
            for index, axis in enumerate(own.axes)
            if index in asked or not isinstance(axis.reader, FunctionReader) or axis.reader.function
        }
        read = read_axes(list(axes.values()), own.vocabulary, self._base, TOKENS_PER_PASS, rows)
        return dict(zip(axes, read, strict=True))

    def _group(self, group: str | None) -> str:
        if group is None and len(self._axes) == 1:
            return next(iter(self._axes))
        if group is None or group not in self._axes:
            raise UserError(f"Name the prompts' group, from {list(self._axes)}.")
        return group
