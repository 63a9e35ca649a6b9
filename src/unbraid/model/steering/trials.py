"""The steering comparison: each group's prompts and readers, and the generator's own trials."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.axes.axes import Axes
from unbraid.axes.chosen import axes_of_codes
from unbraid.axes.defined import functions_in
from unbraid.axes.features import Array
from unbraid.model.backbone.batches import Example, examples_of
from unbraid.model.backbone.logits import score
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder
from unbraid.model.protocol import FactoredModel, rows_of
from unbraid.model.samples import clustered_samples, prompts_by_group
from unbraid.model.steering.rejection import read_axes
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row, among, read_table

# A response is plausible if its mean surprisal is within this quantile of the base model's own.
PLAUSIBLE_SHARE = 0.99
PROMPT_COLUMNS = ("prompt_id", "group", "prompt", "prompt_ids", "split")


@dataclass(frozen=True)
class Setup:
    """What every steering method needs for one group."""

    group: str
    prompts: list[Row]
    validation: list[Row]
    sizes: list[int]  # each axis's number of values; flat codes are one axis
    training: list[Row]  # samples, with their `values`
    read: Callable[[Sequence[Row]], list[Array]]  # h(z|x,y) on each axis
    base: PreTrainedModel
    most_surprisal: float
    tokens_per_pass: int

    def with_values(self, rows: Sequence[Row]) -> list[Row]:
        chances = self.read(rows)
        return [row | {"values": values_at(chances, index)} for index, row in enumerate(rows)]

    def with_plausibility(self, rows: Sequence[Row]) -> list[Row]:
        """Add `is_plausible`, since steering can produce the value and still wreck the response."""
        is_scored = all("surprisal" in row for row in rows)
        scores = rows if is_scored else score(self.base, examples_of(rows), self.tokens_per_pass)
        return [
            row | {"is_plausible": bool(np.mean(each["surprisal"]) <= self.most_surprisal)}
            for row, each in zip(rows, scores, strict=True)
        ]


def values_at(chances: Sequence[Array], index: int) -> list[int | None]:
    """Return one response's likeliest value on each axis, or None where it has none."""
    return [int(each[index].argmax()) if each[index].any() else None for each in chances]


def setups(
    samples: Path,
    reference: Path,
    assignments: Path,
    found: Path | None,
    define: Mapping[str, str],
    model: FactoredModel,
    split: str,
    most_prompts: int,
    tokens_per_pass: int,
) -> Iterator[Setup]:
    """Yield a `Setup` for each group that has something to steer.

    The readers are the axes in `found` or, without those, the model's own posterior.
    """
    axes = Axes.load(found).with_functions(functions_in(define)) if found else None
    held_out, validation = (prompts_by_group(samples, each) for each in (split, "validation"))
    for group in held_out:
        index = model.latent.group_index(group)
        sizes = [len(axis["values"]) for axis in model.latent.axes_of(index)]
        if max(sizes, default=1) < 2:
            continue
        training = clustered_samples(samples, assignments, group)
        for row in training:
            row["values"] = list(map(int, np.unravel_index(row["code"], sizes)))
        read: Callable[[Sequence[Row]], list[Array]]
        if axes:
            name = axes.name_of_group(group)
            own, vocabulary = axes_of_codes(axes, assignments)[name], axes.groups[name].vocabulary
            read = partial(read_axes, own, vocabulary, model.base, tokens_per_pass)
        else:
            read = partial(_posterior, model, index, tokens_per_pass)
        theirs = among("sample_id", [row["sample_id"] for row in training])
        scores = read_table(reference, "reference", ["sample_id", "surprisal"], theirs)
        means = [np.mean(each) for each in scores["surprisal"].to_pylist()]
        tested, tuned = (
            [{name: row[name] for name in PROMPT_COLUMNS} for row in each[group][:most_prompts]]
            for each in (held_out, validation)
        )
        most = float(np.quantile(means, PLAUSIBLE_SHARE))
        yield Setup(group, tested, tuned, sizes, training, read, model.base, most, tokens_per_pass)


@torch.no_grad()
def _posterior(model: FactoredModel, index: int, most: int, rows: Sequence[Row]) -> list[Array]:
    return [model.posterior(examples_of(rows, index), most)["logits"].softmax(1).numpy()]


def control_trials(prompts: Sequence[Row], axis: int, values: int, repeats: int) -> list[Row]:
    """Ask for every value of the axis on every prompt, `repeats` times."""
    return [
        prompt | {"axis": axis, "axis_value": value, "draw": draw}
        for prompt in prompts
        for value in range(values)
        for draw in range(repeats)
    ]


def dial_settings(chosen: float, dial: Sequence[float]) -> list[Row]:
    """List a guide's trials at its `chosen` strength, and then at each multiple in `dial`."""
    strengths = [("generator", chosen), *(("dial", times * chosen) for times in dial)]
    return [
        {"method": method, "setting": f"strength {strength:.3g}", "strength": strength}
        for method, strength in strengths
    ]


@dataclass(frozen=True)
class GeneratorTrials:
    """Chooses z as `Model.generate` and `Model.explore` do, and samples the generator under it."""

    setup: Setup
    model: FactoredModel
    responder: Responder
    max_new_tokens: int
    seed: int

    def with_each_value(self, repeats: int, dial: Sequence[float] = ()) -> list[Row]:
        """Generate with each value of each axis on every prompt, and leave the other axes open.

        A guide is also tried at the multiples of its strength that are in `dial`.
        """
        prompts, examples = self.setup.prompts, self._examples(self.setup.prompts)
        repeated = [example for example in examples for _ in range(repeats)]
        trials, z, pass_size = list[Row](), list[Tensor](), self.setup.tokens_per_pass
        for axis, count in enumerate(self.setup.sizes):
            rng = torch.Generator().manual_seed(self.seed + axis)
            asked = [{axis: value} for value in range(count) for _ in repeated]
            drawn = self.model.choose(repeated * count, asked, None, rng, pass_size)
            by_prompt = drawn.unflatten(0, (count, -1, repeats)).transpose(0, 1).flatten(0, 2)
            for way in self._ways(axis, dial):
                trials += [trial | way for trial in control_trials(prompts, axis, count, repeats)]
                z.append(by_prompt)
        return self.setup.with_plausibility(self._respond(trials, torch.cat(z)))

    def exploring(self, prompts: Sequence[Row], count: int) -> list[Row]:
        """Generate `count` responses to each prompt, spread over the strategies."""
        priors = self.model.prior(self._examples(prompts), self.setup.tokens_per_pass)
        rng = torch.Generator()
        z = [self.model.spread(prior, {}, count, rng) for prior in rows_of(priors)]
        trials = [e | {"method": "explore", "draw": draw} for e in prompts for draw in range(count)]
        return self.setup.with_values(self._respond(trials, torch.cat(z)))

    def _ways(self, axis: int, dial: Sequence[float]) -> list[Row]:
        strength = self.model.strength_of(self.model.latent.group_index(self.setup.group), axis)
        return [{"method": "generator"}] if strength is None else dial_settings(strength, dial)

    def _examples(self, prompts: Sequence[Row]) -> list[Example]:
        return examples_of(prompts, self.model.latent.group_index(self.setup.group))

    def _respond(self, trials: Sequence[Row], z: Tensor) -> list[Row]:
        # Trials of the same prompt and draw share their random numbers. So they differ only where
        # the steering acts, and until then a guide's responses share their computation.
        requests = [
            Request(e["prompt_ids"], stable_seed(self.seed, e["prompt_id"], "axis" in e, e["draw"]))
            for e in trials
        ]
        strengths = [trial["strength"] for trial in trials if "strength" in trial]
        condition = self.model.condition(z, torch.tensor(strengths) if strengths else None)
        generator = self.model.generator
        drawn = self.responder.respond(generator, requests, self.max_new_tokens, False, condition)
        for row in drawn:
            if scores := row.pop("sampler_scores", None):
                row["surprisal"] = scores[0]
        return [
            trial | self.model.latent.columns(its_z) | response
            for trial, its_z, response in zip(trials, z, drawn, strict=True)
        ]
