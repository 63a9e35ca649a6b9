"""Baselines for steering: forced openings, instructions, steering vectors and rejection.

The first three are tuned on validation prompts, where the axis's reader judges them. On test
prompts they get the generator's check, and its limit on draws.
"""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.defaults import OPENING_TOKENS
from unbraid.model.backbone.batches import examples_of
from unbraid.model.backbone.text import encode_prompts
from unbraid.model.conditioning.base import Condition
from unbraid.model.conditioning.conditioners import LayerVectors
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.features.extraction import read_states
from unbraid.model.steering.checking import Redrawing, accept_all
from unbraid.model.steering.trials import Setup, control_trials, values_at
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Steering
from unbraid.storage.tables import Row

INSTRUCTIONS = [
    "{prompt} Answer with {name}.",
    "Use {name} in your answer.\n\n{prompt}",
    "{prompt}\n\nImportant: your response must follow this strategy: {name}.",
]
MOST_PROMPTS, MOST_SAMPLES = 40, 8


class RivalInput(NamedTuple):
    """The input by which a baseline asks the base model for one value on one prompt."""

    prompt_ids: list[int]
    opening: Sequence[int] = ()  # the response's first tokens, which are forced
    vectors: Tensor | None = None  # to add to the layers' states


# One setting of a baseline, as a function from a trial to the model's input.
Way = Callable[[Row], RivalInput]


@dataclass(frozen=True)
class Rivals:
    setup: Setup
    settings: Steering
    responder: Responder
    tokenizer: PreTrainedTokenizerBase
    max_new_tokens: int
    seed: int
    names: Sequence[Sequence[str | None]]  # the names of each axis's values
    # Each prompt's messages as JSON, if the model can follow an instruction at all.
    messages: Mapping[str, str | None] | None
    framing: Row

    def rows(self) -> Iterator[Row]:
        """Yield each rival's responses to the test prompts, for each value of each axis."""
        axes = range(len(self.setup.sizes))
        coded = [[e | {"code": e["values"][axis]} for e in self.setup.training] for axis in axes]
        yield from self._tuned("opening", list(map(_opening_ways, coded)))
        if self.messages:
            yield from self._tuned("instruction", list(map(self._instruction_ways, axes, coded)))
        yield from self._tuned("vector", list(map(self._vector_ways, mean_differences(self.setup))))

    def _tuned(self, method: str, ways: Sequence[Mapping[str, Way]]) -> list[Row]:
        """Tune each axis, and run its best setting on the test prompts. Axes share batches."""
        setup, settings = self.setup, self.settings
        tuning_prompts = setup.validation[: settings["tuning_prompts"]]
        tuning = [
            trial | {"setting": setting}
            for axis, count in enumerate(setup.sizes)
            for setting in ways[axis]
            for trial in control_trials(tuning_prompts, axis, count, 1)
        ]
        read = setup.with_values(self._respond(tuning, ways, is_checked=False))
        # Judging plausibility costs as much as sampling, and only matters for the hits.
        obeyed = [row for row in read if row["values"][row["axis"]] == row["axis_value"]]
        hits = Counter(
            (row["axis"], row["setting"])
            for row in setup.with_plausibility(obeyed)
            if row["is_plausible"]
        )
        trials, prompts = list[Row](), setup.prompts[: settings["rival_prompts"]]
        for axis, count in enumerate(setup.sizes):
            hit_counts = {setting: hits[axis, setting] for setting in ways[axis]}
            how = {"method": method, "setting": max(hit_counts, key=hit_counts.__getitem__)}
            trials += [e | how for e in control_trials(prompts, axis, count, settings["repeats"])]
        return setup.with_plausibility(self._respond(trials, ways, is_checked=True))

    def _respond(
        self, trials: Sequence[Row], ways: Sequence[Mapping[str, Way]], is_checked: bool
    ) -> list[Row]:
        base, cap = self.setup.base, self.max_new_tokens
        inputs = [ways[trial["axis"]][trial["setting"]](trial) for trial in trials]
        requests = [
            Request(
                [*given.prompt_ids, *given.opening],
                stable_seed(self.seed, e["prompt_id"], e["draw"]),
            )
            for e, given in zip(trials, inputs, strict=True)
        ]
        vectors = [given.vectors for given in inputs if given.vectors is not None]
        added = (
            Condition(PlainVectors(base), torch.stack(vectors).to(base.device)) if vectors else None
        )
        read = self.setup.check(trials) if is_checked else accept_all

        def whole(number: int, response: Row) -> Row:
            ids = [*inputs[number].opening, *response["response_ids"]]
            finished = response["finished"] and len(ids) <= cap
            text = self.responder.text(ids[:cap], finished)
            return trials[number] | {
                "response": text,
                "response_ids": ids[:cap],
                "finished": finished,
            }

        def check(numbers: Sequence[int], responses: Sequence[Row]) -> Sequence[Row]:
            return read(numbers, list(map(whole, numbers, responses)))

        redrawing = Redrawing(requests, check, 1, self.settings["most_draws"])
        self.responder.respond(base, requests, cap, condition=added, redraw=redrawing)
        return redrawing.chosen()

    def _instruction_ways(self, axis: int, coded: Sequence[Row]) -> dict[str, Way]:
        openings = typical_openings(coded)
        names = [
            name or f"an opening like “{self.tokenizer.decode(openings.get(value, []))}”"
            for value, name in enumerate(self.names[axis])
        ]

        def instructed(template: str, trial: Row) -> RivalInput:
            stored = self.messages and self.messages[trial["prompt_id"]]
            chat = json.loads(stored) if stored else [{"role": "user", "content": trial["prompt"]}]
            last = next((turn for turn in reversed(chat) if turn["role"] == "user"), chat[0])
            last["content"] = template.format(
                prompt=last["content"], name=names[trial["axis_value"]]
            )
            framing = self.framing["prefill"], self.framing["template"]
            return RivalInput(encode_prompts(self.tokenizer, [chat], *framing)[0])

        return {template: partial(instructed, template) for template in INSTRUCTIONS}

    def _vector_ways(self, differences: Tensor) -> dict[str, Way]:
        def added(vectors: Tensor, trial: Row) -> RivalInput:
            return RivalInput(trial["prompt_ids"], vectors=vectors[trial["axis_value"]])

        last = differences.shape[1] - 1
        return {
            f"layer {layer + 1}, times {scale:g}": partial(
                added, at_one_layer(differences, layer, scale)
            )
            for layer in sorted({int(depth * last) for depth in self.settings["vector_depths"]})
            for scale in self.settings["vector_scales"]
        }


def _opening_ways(coded: Sequence[Row]) -> dict[str, Way]:
    def opened(openings: Mapping[int, list[int]], trial: Row) -> RivalInput:
        return RivalInput(trial["prompt_ids"], openings.get(trial["axis_value"], []))

    return {
        f"{count} token{'s' * (count > 1)}": partial(opened, typical_openings(coded, count))
        for count in range(OPENING_TOKENS, 0, -1)
    }


def typical_openings(
    clustered: Sequence[Row], length: int = OPENING_TOKENS
) -> dict[int, list[int]]:
    """Find, for each code, the opening whose share most exceeds its summed shares in the others.

    The most common opening may be the same for two codes, and raw counts would give a rare code an
    opening that it had once. Both would make the baseline too weak.
    """
    counts: dict[int, Counter[tuple[int, ...]]] = defaultdict(Counter)
    for row in clustered:
        ids = row["response_ids"][:-1] if row["finished"] else row["response_ids"]
        counts[row["code"]][tuple(ids[:length])] += 1
    totals = {code: own.total() for code, own in counts.items()}

    def lead(code: int, ids: tuple[int, ...]) -> float:
        shares = {other: own[ids] / totals[other] for other, own in counts.items()}
        return 2 * shares[code] - sum(shares.values())

    return {
        code: list(max(sorted(own), key=partial(lead, code)))
        for code, own in sorted(counts.items())
    }


def exact_steering(setup: Setup, samples: Sequence[Row], repeats: int, seed: int) -> list[Row]:
    """Steer by rejection among each prompt's existing samples, which bound the number of draws.

    The result also has the samples themselves, under the method `independent`.
    """
    chances, indices = setup.read(samples), defaultdict[str, list[int]](list)
    rows = setup.with_plausibility(samples)
    for index, row in enumerate(rows):
        row |= {"values": values_at(chances, index)}
        row |= {"method": "independent", "draw": len(indices[row["prompt_id"]])}
        indices[row["prompt_id"]].append(index)
    rng, steered = random.Random(seed), []
    for axis, count in enumerate(setup.sizes):
        for trial in control_trials(setup.prompts, axis, count, repeats):
            order = rng.sample(own := indices[trial["prompt_id"]], len(own))
            hits = [
                n for n, e in enumerate(order) if rows[e]["values"][axis] == trial["axis_value"]
            ]
            taken, draws = (hits[0], hits[0] + 1) if hits else (0, len(order))
            how = {"method": "exact", "setting": f"at most {len(own)} draws", "draws": draws}
            steered.append(rows[order[taken]] | trial | how)
    return steered + rows


class PlainVectors(LayerVectors):
    """Adds vectors unscaled, where `LayerVectors` scales them to the hidden state's size."""

    def unit(self, states: Tensor) -> float:
        return 1.0


def mean_differences(setup: Setup) -> list[Tensor]:
    """Compute each axis's steering vectors (Rimsky et al.): [values, layers, width].

    A vector is the mean difference that a value makes to a layer's states. Responses are compared
    only within a prompt, on the prompts that show the most codes.
    """
    by_prompt = itemgetter("prompt_id")
    sets = (
        list(islice(samples, MOST_SAMPLES))
        for _, samples in groupby(sorted(setup.training, key=by_prompt), by_prompt)
    )
    varied = sorted(sets, key=lambda samples: -len({row["code"] for row in samples}))[:MOST_PROMPTS]
    rows = [row for samples in varied for row in samples]
    states = read_states(setup.base, examples_of(rows), setup.tokens_per_pass)["layer"][:, 1:]
    values, sizes = torch.tensor([row["values"] for row in rows]), list(map(len, varied))
    differences = []
    for axis, count in enumerate(setup.sizes):
        indicators = _centred(torch.eye(count)[values[:, axis]], sizes)
        totals = torch.einsum("rv,rlw->vlw", indicators, states)
        differences.append(totals / indicators.square().sum(0).clamp(min=1)[:, None, None])
    return differences


def at_one_layer(differences: Tensor, layer: int, scale: float) -> Tensor:
    """Make the conditioner's vectors, [values, its width], which are zero outside `layer`."""
    vectors = torch.zeros_like(differences)
    vectors[:, layer] = scale * differences[:, layer]
    return vectors.flatten(1)


def _centred(values: Tensor, sizes: Sequence[int]) -> Tensor:
    return torch.cat([part - part.mean(0) for part in values.split(list(sizes))])
