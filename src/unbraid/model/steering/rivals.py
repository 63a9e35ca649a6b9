"""Other ways to get a value. Each is tuned on validation prompts, by the reader."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from torch import Tensor
from transformers import PreTrainedTokenizerBase

from unbraid.defaults import OPENING_TOKENS
from unbraid.model.backbone.text import encode_prompts
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.steering.rejection import first_accepted
from unbraid.model.steering.setup import Setup
from unbraid.model.steering.trials import control_trials
from unbraid.model.steering.vectors import PlainVectors, at_one_layer, mean_differences
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Steering
from unbraid.storage.tables import Row

INSTRUCTIONS = [
    "{prompt} Answer with {name}.",
    "Use {name} in your answer.\n\n{prompt}",
    "{prompt}\n\nImportant: your response must follow this strategy: {name}.",
]
# From trials to their responses.
Way = Callable[[Sequence[Row]], list[Row]]


@dataclass(frozen=True)
class Rivals:
    setup: Setup
    settings: Steering
    responder: Responder
    tokenizer: PreTrainedTokenizerBase
    max_new_tokens: int
    seed: int
    names: Sequence[Sequence[str | None]]  # of each axis's values
    # Each prompt's messages as JSON, if the model can follow an instruction at all.
    messages: Mapping[str, str | None] | None
    framing: Row

    def rows(self) -> Iterator[Row]:
        differences = mean_differences(self.setup)
        for axis in range(len(self.setup.sizes)):
            coded = [row | {"code": row["values"][axis]} for row in self.setup.training]
            openings = typical_openings(coded)
            ways: dict[str, Way] = {
                f"{n} token{'s' * (n > 1)}": partial(self._opened, typical_openings(coded, n))
                for n in range(OPENING_TOKENS, 0, -1)
            }
            yield from self._tuned("opening", axis, ways)
            if self.messages:
                names = [
                    name or f"an opening like “{self.tokenizer.decode(openings.get(value, []))}”"
                    for value, name in enumerate(self.names[axis])
                ]
                ways = {e: partial(self._instructed, e, names) for e in INSTRUCTIONS}
                yield from self._tuned("instruction", axis, ways)
            yield from self._tuned("vector", axis, dict(self._vector_ways(differences[axis])))

    def _tuned(self, method: str, axis: int, ways: Mapping[str, Way]) -> list[Row]:
        setup, count = self.setup, self.setup.sizes[axis]
        tuning = control_trials(setup.validation[: self.settings["tuning_prompts"]], axis, count, 1)

        def merit(setting: str) -> float:
            rows = setup.with_values(setup.with_plausibility(ways[setting](tuning)))
            return fmean(e["is_plausible"] and e["values"][axis] == e["axis_value"] for e in rows)

        best = max(ways, key=merit)
        trials = control_trials(setup.prompts, axis, count, self.settings["repeats"])
        rows = setup.with_plausibility(ways[best](trials))
        return [row | {"method": method, "setting": best} for row in rows]

    def _respond(
        self, trials: Sequence[Row], prompts: Sequence[list[int]], by: Condition | None = None
    ) -> list[Row]:
        requests = [
            Request(ids, stable_seed(self.seed, e["prompt_id"], e["axis_value"], e["draw"]))
            for e, ids in zip(trials, prompts, strict=True)
        ]
        drawn = self.responder.respond(self.setup.base, requests, self.max_new_tokens, condition=by)
        return [trial | each for trial, each in zip(trials, drawn, strict=True)]

    def _opened(self, openings: Mapping[int, list[int]], trials: Sequence[Row]) -> list[Row]:
        starts = [openings.get(each["axis_value"], []) for each in trials]
        prompts = [e["prompt_ids"] + start for e, start in zip(trials, starts, strict=True)]
        rows = self._respond(trials, prompts)
        for row, start in zip(rows, starts, strict=True):
            ids = start + row["response_ids"]
            row["finished"] &= len(ids) <= self.max_new_tokens
            row["response_ids"] = ids[: self.max_new_tokens]
            row["response"] = self.responder.text(row["response_ids"], row["finished"])
        return rows

    def _instructed(self, template: str, names: Sequence[str], trials: Sequence[Row]) -> list[Row]:
        chats = []
        for trial in trials:
            stored = self.messages and self.messages[trial["prompt_id"]]
            chat = json.loads(stored) if stored else [{"role": "user", "content": trial["prompt"]}]
            last = next((turn for turn in reversed(chat) if turn["role"] == "user"), chat[0])
            name = names[trial["axis_value"]]
            last["content"] = template.format(prompt=last["content"], name=name)
            chats.append(chat)
        return self._respond(
            trials,
            encode_prompts(
                self.tokenizer, chats, self.framing["prefill"], self.framing["template"]
            ),
        )

    def _vector_ways(self, differences: Tensor) -> Iterator[tuple[str, Way]]:
        base, count = self.setup.base, differences.shape[1]

        def added(vectors: Tensor, trials: Sequence[Row]) -> list[Row]:
            own = vectors[[each["axis_value"] for each in trials]].to(base.device)
            prompts = [each["prompt_ids"] for each in trials]
            return self._respond(trials, prompts, Condition(PlainVectors(base), own))

        for layer in sorted({int(e * (count - 1)) for e in self.settings["vector_depths"]}):
            for scale in self.settings["vector_scales"]:
                vectors = at_one_layer(differences, layer, scale)
                yield f"layer {layer + 1}, times {scale:g}", partial(added, vectors)


def typical_openings(
    clustered: Sequence[Row], length: int = OPENING_TOKENS
) -> dict[int, list[int]]:
    """For each code, the opening whose share most exceeds its shares in all other codes together.

    The plain commonest may be the same for two codes, and by counts a rare code would get an
    opening that it had once. Either would make the rival too weak.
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
    """Rejection among each prompt's samples, whose number is therefore the bound on the draws.

    The samples follow, with the method `independent`.
    """
    chances, places = setup.read(samples), defaultdict[str, list[int]](list)
    rows = setup.with_plausibility(samples)
    for place, row in enumerate(rows):
        row |= {"values": [int(each[place].argmax()) for each in chances]}
        row |= {"method": "independent", "draw": len(places[row["prompt_id"]])}
        places[row["prompt_id"]].append(place)
    rng, steered = random.Random(seed), []
    for axis, count in enumerate(setup.sizes):
        for trial in control_trials(setup.prompts, axis, count, repeats):
            order = rng.sample(own := places[trial["prompt_id"]], len(own))
            taken, draws, _ = first_accepted(chances[axis][order, trial["axis_value"]], rng)
            how = {"method": "exact", "setting": f"at most {len(own)} draws", "draws": draws}
            steered.append(rows[order[taken]] | trial | how)
    return steered + rows
