"""The steering comparison: each group's prompts and readers, and the generator's own trials."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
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
from unbraid.defaults import ONE_DRAW
from unbraid.model.backbone.batches import Example, examples_of
from unbraid.model.backbone.logits import score
from unbraid.model.protocol import FactoredModel
from unbraid.model.samples import MOST_FITTED_SAMPLES, clustered_samples, prompts_by_group
from unbraid.model.steering.checking import Check, Redrawing, accept_all
from unbraid.model.steering.generator import CheckedGenerator, Sampling
from unbraid.model.steering.readers import Readers
from unbraid.model.strategies import rows_of
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row, among, read_settings, read_table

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
    index: int = 0  # the group's, among the model's
    readers: Readers | None = None  # flat codes have none, and so nothing is checked

    def check(self, trials: Sequence[Row]) -> Check:
        """Make the check for trials that each ask for one value."""
        asked = [{trial["axis"]: trial["axis_value"]} for trial in trials]
        if not self.readers:
            return accept_all
        return self.readers.check(trials, [self.index] * len(trials), asked)

    def with_values(self, rows: Sequence[Row]) -> list[Row]:
        chances = self.read(rows)
        return [row | {"values": values_at(chances, index)} for index, row in enumerate(rows)]

    def with_plausibility(self, rows: Sequence[Row]) -> list[Row]:
        """Add `is_plausible`, since steering can produce the value and still wreck the response."""
        rows = [
            e | {"surprisal": e["sampler_scores"][0]} if e.get("sampler_scores") else e
            for e in rows
        ]
        is_scored = all("surprisal" in row for row in rows)
        scores = rows if is_scored else score(self.base, examples_of(rows), self.tokens_per_pass)
        return [
            row | {"is_plausible": bool(np.mean(each["surprisal"]) <= self.most_surprisal)}
            for row, each in zip(rows, scores, strict=True)
        ]


def values_at(chances: Sequence[Array], index: int) -> list[int | None]:
    """Return one response's likeliest value on each axis, or None where it has none."""
    return [int(each[index].argmax()) if each[index].any() else None for each in chances]


def readers_of(
    found: Path, assignments: Path, define: Mapping[str, str], model: FactoredModel, tokens: int
) -> Readers:
    """Return the readers of the axes that a model's first codes were made from."""
    fitted = Axes.load(found).with_functions(functions_in(define))
    axes = axes_of_codes(fitted, read_settings(assignments, "assignments"))
    return Readers(fitted, {group: axes[group] for group in model.latent.codes}, model.base, tokens)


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
    readers = readers_of(found, assignments, define, model, tokens_per_pass) if found else None
    held_out, validation = (prompts_by_group(samples, each) for each in (split, "validation"))
    for group in held_out:
        index = model.latent.group_index(group)
        sizes = [len(axis["values"]) for axis in model.latent.axes_of(index)]
        if max(sizes, default=1) < 2:
            continue
        training = clustered_samples(samples, assignments, group, MOST_FITTED_SAMPLES)
        for row in training:
            row["values"] = list(map(int, np.unravel_index(row["code"], sizes)))
        read = partial(_read, model, readers, index, tokens_per_pass)
        theirs = among("sample_id", [row["sample_id"] for row in training])
        scores = read_table(reference, "reference", ["sample_id", "surprisal"], theirs)
        means = [np.mean(each) for each in scores["surprisal"].to_pylist()]
        tested, tuned = (
            [{name: row[name] for name in PROMPT_COLUMNS} for row in each[group][:most_prompts]]
            for each in (held_out, validation)
        )
        most = float(np.quantile(means, PLAUSIBLE_SHARE))
        how = model.base, most, tokens_per_pass, index, readers
        yield Setup(group, tested, tuned, sizes, training, read, *how)


@torch.no_grad()
def _read(
    model: FactoredModel, readers: Readers | None, index: int, most: int, rows: Sequence[Row]
) -> list[Array]:
    if readers:
        return list(readers.chances(index, range(len(model.latent.axes_of(index))), rows).values())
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
    strengths = [(ONE_DRAW, chosen), *(("dial", times * chosen) for times in dial)]
    return [
        {"method": method, "setting": f"strength {strength:.3g}", "strength": strength}
        for method, strength in strengths
    ]


@dataclass(frozen=True)
class GeneratorTrials:
    """Chooses z as `Model.generate` and `Model.explore` do, and samples the generator under it."""

    setup: Setup
    generator: CheckedGenerator
    how: Sampling
    seed: int

    def with_each_value(self, repeats: int, dial: Sequence[float] = ()) -> list[Row]:
        """Generate with each value of each axis on every prompt, and leave the other axes open.

        A checked generator's first draws are returned too, and so is its choice among `how.draws`.
        A guide is also tried, unchecked, at the multiples of its strength that are in `dial`.
        """
        setup, model = self.setup, self.generator.model
        repeated = [example for example in self._examples(setup.prompts) for _ in range(repeats)]
        trials, z, tried = list[Row](), list[Tensor](), [list[Row]() for _ in dial]
        for axis, count in enumerate(setup.sizes):
            rng = torch.Generator().manual_seed(self.seed + axis)
            asked = [{axis: value} for value in range(count) for _ in repeated]
            drawn = model.choose(repeated * count, asked, None, rng, setup.tokens_per_pass)
            z.append(drawn.unflatten(0, (count, -1, repeats)).transpose(0, 1).flatten(0, 2))
            strength, own = (
                model.strength_of(setup.index, axis),
                control_trials(setup.prompts, axis, count, repeats),
            )
            chosen, *others = [{}] if strength is None else dial_settings(strength, dial)
            trials += [trial | chosen for trial in own]
            for at_this_strength, setting in zip(tried, others, strict=False):
                at_this_strength += [trial | setting for trial in own]
        latents, values = torch.cat(z), [{e["axis"]: e["axis_value"]} for e in trials]
        drawing = self._draw(trials, latents, values, self.how)
        by_method = {"generator": drawing.chosen(draws=1)}
        if self.generator.readers:
            by_method[ONE_DRAW] = [each[0] for each in drawing.drawn]
        if self.how.draws > 1:
            by_method["reweighted"] = drawing.chosen()
        rows = [
            row | {"method": method}
            for method, responses in by_method.items()
            for row in self._rows(trials, latents, responses)
        ]
        for others in filter(None, tried):
            once = self._draw(others, latents, [{}] * len(others), replace(self.how, draws=1))
            rows += self._rows(others, latents, once.chosen())
        return setup.with_plausibility(rows)

    def exploring(self, prompts: Sequence[Row], count: int) -> list[Row]:
        """Generate `count` responses to each prompt, spread over the strategies."""
        model, rng = self.generator.model, torch.Generator()
        priors = model.prior(self._examples(prompts), self.setup.tokens_per_pass)
        z = torch.cat([model.spread(prior, {}, count, rng) for prior in rows_of(priors)])
        trials = [e | {"method": "explore", "draw": draw} for e in prompts for draw in range(count)]
        asked = list(map(model.latent.values_of, z))
        drawn = self._draw(trials, z, asked, replace(self.how, draws=1)).chosen()
        return self.setup.with_values(self._rows(trials, z, drawn))

    def _examples(self, prompts: Sequence[Row]) -> list[Example]:
        return examples_of(prompts, self.setup.index)

    def _draw(
        self, trials: Sequence[Row], z: Tensor, asked: Sequence[Mapping[int, int]], how: Sampling
    ) -> Redrawing:
        # Trials of the same prompt and draw share their random numbers. So they differ only where
        # the steering acts, and until then a guide's responses share their computation.
        seeds = [stable_seed(self.seed, e["prompt_id"], "axis" in e, e["draw"]) for e in trials]
        strengths = [trial["strength"] for trial in trials if "strength" in trial]
        return self.generator.draw(
            trials, z, asked, seeds, how, torch.tensor(strengths) if strengths else None
        )

    def _rows(self, trials: Sequence[Row], z: Tensor, responses: Sequence[Row]) -> list[Row]:
        return [
            trial | self.generator.model.latent.columns(its_z) | response
            for trial, its_z, response in zip(trials, z, responses, strict=True)
        ]
