"""`load`, `load_exact`, and the `Model` that generates, routes and infers from text."""

import logging
import weakref
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.distributions import Distribution
from transformers import LogitsProcessor, PreTrainedModel

from unbraid.defaults import DISTILLATION_STEPS, MAX_NEW_TOKENS, SAMPLING_BATCH
from unbraid.errors import UserError
from unbraid.model.backbone.batches import UNKNOWN_GROUP, Example
from unbraid.model.backbone.loading import Loading
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Guidance, Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.factorizations import base_of
from unbraid.model.folders.finding import find_model
from unbraid.model.folders.guides import load_model
from unbraid.model.generator import Parameters, row_of
from unbraid.model.guiding.guided import Guided, guiding
from unbraid.model.samples import framing_in
from unbraid.model.steering import calls
from unbraid.model.steering.calls import TOKENS_PER_PASS, Prompts, Response
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Vllm
from unbraid.storage.tables import read_manifest

if TYPE_CHECKING:
    from unbraid.model.exact import ExactModel

logger = logging.getLogger(__name__)
Folder = str | PathLike[str]


def load(
    path: Folder,
    *,
    variant: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    vllm: bool | Folder = False,
    trust_remote_code: bool = False,
    batch_size: int = SAMPLING_BATCH,
) -> "Model":
    """Load a trained model.

    Args:
        path: A model's own folder (models/VARIANT/SEED), or the folder of the run that trained it.
        variant: Which of a run's variants to load. By default it is the one that the run last
            asked for or, if that was several, `guided` and else `warm_start`.
        seed: Which of the variant's training seeds to load. By default it is the lowest.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        precision: "float32", "bfloat16", or "auto" for bfloat16 on a GPU that has it.
        vllm: True to generate on vLLM, in an environment that is built on first use; or the path
            of a Python that has vLLM.
        trust_remote_code: Whether the base model may run Python code of its own.
        batch_size: How many responses to generate at once, where memory allows.

    Returns:
        The model. Here and in its methods, a bad argument raises `unbraid.UserError`.
    """
    options = _checked_options(device, precision, vllm, trust_remote_code, batch_size)
    return Model(find_model(Path(path).expanduser(), variant, seed), *options)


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
    """
    from unbraid.model.exact import ExactModel

    options = _checked_options(device, precision, vllm, trust_remote_code, batch_size)
    return ExactModel(Path(path).expanduser(), *options, define)


def _checked_options(
    device: str, precision: str, vllm: bool | Folder, trust_remote_code: bool, batch_size: int
) -> tuple[Loading, Vllm | None, int]:
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, not {device!r}.")
    if precision not in ("auto", "float32", "bfloat16"):
        raise UserError(f"precision must be auto, float32 or bfloat16, not {precision!r}.")
    calls.check_counts(batch_size=batch_size)
    engine: Vllm = {
        "python": None if isinstance(vllm, bool) else str(vllm),
        "requirements": None,
        "tensor_parallel": 1,
        "memory_share": 0.85,
        "options": {},
    }
    return Loading.named(device, precision, trust_remote_code), engine if vllm else None, batch_size


class Model:
    """A trained router r(z|x) and generator g(y|x,z). Get one from `unbraid.load`.

    A *prompt* is text, or a list of chat messages. A *strategy* is a code's number or name,
    "best", or a value for some axes, such as {"approach": "equation"}. Codes belong to a *group*
    of prompts, which the model infers from each prompt unless a call names it.
    """

    def __init__(self, folder: Path, loading: Loading, vllm: Vllm | None, batch_size: int) -> None:
        manifest, base = read_manifest(folder, "factorization"), base_of(folder)
        model, tokenizer = load_model(folder, loading, base)
        self._folder, self._model, self._latent = folder, model, model.latent
        self._cap: int = max(MAX_NEW_TOKENS, manifest.get("max_new_tokens", 0))
        self._encoder = calls.Encoder(model.base, tokenizer, framing_in(manifest))
        if vllm and isinstance(model, Guided):
            logger.warning(
                "vLLM does not show the states that a guide reads, so transformers runs it."
            )
            vllm = None
        engine = vllm_engine(vllm, base, loading, manifest["settings"]["lora_rank"])
        self._responder = Responder(tokenizer, batch_size, engine, manifest["stop"])
        weakref.finalize(self, self._responder.close)

    @property
    def strategies(self) -> dict[str, int]:
        """How many strategies each group has. They are numbered from 0."""
        return {group: len(names) for group, names in self._latent.names.items()}

    @property
    def names(self) -> dict[str, list[str | None]]:
        """For each group, its strategies' names in the order of their numbers; None if unnamed."""
        return {group: list(names) for group, names in self._latent.names.items()}

    @property
    def axes(self) -> dict[str, dict[str, list[str | None]]]:
        """For each group, its axes with the names of their values. Flat codes are one axis."""
        return {
            group: {axis["name"]: list(axis["values"]) for axis in self._latent.axes_of(place)}
            for place, group in enumerate(self._latent.codes)
        }

    @torch.no_grad()
    def route(
        self,
        prompts: Prompts,
        *,
        group: str | None = None,
        strategy: Mapping[Any, Any] | None = None,
        axis: int | str | None = None,
    ) -> Distribution:
        """Tell how likely each strategy is on each prompt.

        Args:
            prompts: One text, or a list of prompts.
            group: The prompts' group, if the model should not infer it.
            strategy: Values of some axes to condition on.
            axis: An axis's name or number, to get the distribution over its values alone.

        Returns:
            r(z|x), with a row for each prompt. Read `probs`, or a Gaussian's `mean` and `stddev`.
        """
        return self._distribution(axis, self._prior(self._examples(prompts, 0, group), strategy))

    @torch.no_grad()
    def infer(
        self,
        prompts: Prompts,
        responses: str | Sequence[str],
        *,
        group: str | None = None,
        finished: bool = True,
        axis: int | str | None = None,
    ) -> Distribution:
        """Tell which strategy each response follows.

        Args:
            prompts: One text, or a list of prompts.
            responses: One response for each prompt.
            group: The prompts' group, if the model should not infer it.
            finished: False if the responses were cut short, so that no end token is scored.
            axis: An axis's name or number, to get the distribution over its values alone.

        Returns:
            The posterior q(z|x,y), laid out as by `route`. Its `mode` is each response's strategy.
        """
        place, rows = self._place_of(group), self._encoder.pairs(prompts, responses, finished)
        pairs = [Example(row["prompt_ids"], row["response_ids"], group=place) for row in rows]
        return self._distribution(axis, self._model.posterior(pairs, TOKENS_PER_PASS))

    @torch.no_grad()
    def generate(
        self,
        prompts: Prompts,
        *,
        strategy: Any = None,
        z: Any = None,
        group: str | None = None,
        max_new_tokens: int | None = None,
        seed: int | None = None,
        greedy: bool = False,
        temperature: float = 1.0,
        details: bool = False,
        strength: float | None = None,
    ) -> list[Any]:
        """Generate one response to each prompt.

        Args:
            prompts: One text, or a list of prompts.
            strategy: One for all prompts, or a list with one for each. The router draws whatever
                it leaves open: all of z, if neither this nor `z` is given.
            z: In place of `strategy`, a code or a Gaussian model's vector, as `infer` gives it.
            group: The prompts' group, if the model should not infer it.
            max_new_tokens: A response is cut off here, with a warning. By default that is at 256,
                or at a guided run's own cap if that is longer.
            seed: Makes the call repeatable.
            greedy: Whether always to take the likeliest token.
            temperature: The sampling temperature. The factorization is trained to hold at 1.
            details: Whether to return `Response` objects in place of texts.
            strength: For a guided model, in place of each axis's own. More gives more control,
                further from the base model. At 0 it steers only as far as costs no `marginal_kl`.

        Returns:
            The responses, in the order of the prompts.
        """
        if strategy is not None and z is not None:
            raise UserError("Give a strategy or a z, not both.")
        max_new_tokens = self._cap if max_new_tokens is None else max_new_tokens
        calls.check_counts(max_new_tokens=max_new_tokens)
        examples, rng = self._examples(prompts, max_new_tokens, group), calls.random_source(seed)
        prior = self._model.prior_to_draw_from(examples, TOKENS_PER_PASS)
        if z is not None:
            latents = self._latent.given(prior, z)
        elif strategy is None:
            latents = self._latent.draw(prior, range(len(examples)), rng)
        else:
            asked = enumerate(calls.for_each_prompt(strategy, len(examples)))
            latents = torch.cat([self._z_of(row_of(prior, n), one, group, rng) for n, one in asked])
        temperature = 0.0 if greedy else temperature
        return self._sample(examples, latents, max_new_tokens, rng, temperature, details, strength)

    @torch.no_grad()
    def explore(
        self,
        prompt: Any,
        n: int = 4,
        *,
        group: str | None = None,
        max_new_tokens: int | None = None,
        seed: int | None = None,
        strategy: Mapping[Any, Any] | None = None,
        temperature: float = 1.0,
        details: bool = False,
        strength: float | None = None,
    ) -> list[Any]:
        """Generate several responses to a prompt, with strategies that differ as much as they can.

        Args:
            prompt: One prompt, or a list of prompts.
            n: How many responses each gets. Codes take turns, the likeliest first. A Gaussian
                model takes vectors that are far apart.
            group: The prompts' group, if the model should not infer it.
            max_new_tokens: A response is cut off here, with a warning. By default that is at 256,
                or at a guided run's own cap if that is longer.
            seed: Makes the call repeatable.
            strategy: Values of some axes to hold still while the others vary.
            temperature: The sampling temperature. The factorization is trained to hold at 1.
            details: Whether to return `Response` objects in place of texts.
            strength: For a guided model, in place of each axis's own. More gives more control,
                further from the base model. At 0 it steers only as far as costs no `marginal_kl`.

        Returns:
            A list of `n` responses or, for a list of prompts, such a list for each.
        """
        max_new_tokens = self._cap if max_new_tokens is None else max_new_tokens
        calls.check_counts(n=n, max_new_tokens=max_new_tokens)
        prompt = prompt if isinstance(prompt, str) else list(prompt)
        is_one = isinstance(prompt, str) or any(isinstance(turn, Mapping) for turn in prompt)
        rng = calls.random_source(seed)
        examples = self._examples([prompt] if is_one else prompt, max_new_tokens, group)
        prior = self._prior(examples, strategy)
        rows = range(len(examples))
        latents = torch.cat([self._latent.spread(row_of(prior, row), 0, n, rng) for row in rows])
        repeated = [example for example in examples for _ in range(n)]
        drawn = self._sample(repeated, latents, max_new_tokens, rng, temperature, details, strength)
        return drawn if is_one else [drawn[row * n : (row + 1) * n] for row in rows]

    def guiding(
        self,
        model: PreTrainedModel,
        strategy: Any,
        *,
        group: str | None = None,
        strength: float | None = None,
    ) -> AbstractContextManager[LogitsProcessor]:
        """Steer transformers' own `generate` with a guided model's head.

            with model.guiding(yours, {"approach": "equation"}) as processor:
                yours.generate(**inputs, do_sample=True, top_k=0, logits_processor=[processor])

        Args:
            model: Your own copy of the base model, on the same device as this one.
            strategy: One for all rows, or a list with one for each.
            group: The prompts' group, if the model has several.
            strength: In place of each axis's own, as for `generate`.

        Returns:
            A context that watches the model's states, and gives the logits processor.
        """
        guided, groups = self._guided("guiding"), self._latent.groups()
        if group is None and len(groups) > 1:
            raise UserError(f"Strategies belong to a group. Name it, from {groups}.")
        guided.check_is_the_base(model)
        place, rng = self._place_of(group or groups[0]), calls.random_source(None)
        prior = guided.prior_to_draw_from([Example([], [], group=place)], TOKENS_PER_PASS)

        def guidance_for(rows: int) -> Guidance:
            asked = calls.for_each_prompt(strategy, rows)
            z = torch.cat([self._z_of(prior, each, group, rng) for each in asked])
            return guided.condition(z, calls.checked_strengths(strength, rows))

        return guiding(model, guidance_for)

    def export(
        self,
        out: Folder,
        strategies: Sequence[Any] | None = None,
        *,
        group: str | None = None,
        prompts: Prompts | None = None,
        steps: int = DISTILLATION_STEPS,
    ) -> dict[Path, float]:
        """Write a plain peft adapter for each strategy, which runs without unbraid.

        Unless the conditioner is itself an adapter, each has to be distilled from the generator.

        Args:
            out: A folder that is new or empty.
            strategies: Those to export. By default there is one for each value of each axis or,
                for a guided model, of each axis that its report evaluates.
            group: The group that they belong to. By default every group is exported.
            prompts: The prompts to distil on. By default they are those of the model's run.
            steps: How many training steps each distillation takes.

        Returns:
            For each adapter's folder, its KL from the generator in nats a response; 0 if exact.
        """
        from unbraid.model.exporting.adapters import Export  # few calls get here

        self._place_of(group)  # refuses an unknown group
        calls.check_counts(steps=steps)
        ids = None if prompts is None else self._encoder.prompts(prompts, 0)
        export = Export(self._model, self._responder, self._folder, ids, steps)
        return export.write(Path(out).expanduser(), strategies, group)

    def _guided(self, asked: str) -> Guided:
        if not isinstance(self._model, Guided):
            raise UserError(f"Only the variant `guided` has `{asked}`. This model has an adapter.")
        return self._model

    def _condition(self, latents: Tensor, strength: float | None) -> Condition | Guidance:
        if strength is None:
            return self._model.condition(latents)
        strengths = calls.checked_strengths(strength, len(latents))
        return self._guided("strength").condition(latents, strengths)

    def _prior(self, examples: Sequence[Example], strategy: Any = None) -> Parameters:
        if not isinstance(strategy, Mapping | None):
            raise UserError('Here, give the strategy as values of axes: {"approach": "equation"}.')
        prior = self._model.prior(examples, TOKENS_PER_PASS)
        return self._latent.fixing(prior, strategy) if strategy else prior

    def _distribution(self, axis: Any, parameters: Parameters) -> Distribution:
        if axis is None:
            return self._latent.distribution(parameters)
        return self._latent.marginal(parameters, axis)

    def _z_of(
        self, prior: Parameters, strategy: Any, group: str | None, rng: torch.Generator
    ) -> Tensor:
        if not isinstance(strategy, Mapping | None):
            return self._latent.of_strategy(prior, strategy, group)
        prior = self._latent.fixing(prior, strategy) if strategy else prior
        return self._latent.draw(prior, [0], rng)

    def _place_of(self, group: str | None) -> int:
        if group is None:
            return UNKNOWN_GROUP
        self._latent.check_group(group)
        return self._latent.place_of(group)

    def _examples(self, prompts: Prompts, room: int, group: str | None) -> list[Example]:
        place = self._place_of(group)
        return [Example(ids, [], group=place) for ids in self._encoder.prompts(prompts, room)]

    def _sample(
        self,
        examples: list[Example],
        latents: Tensor,
        max_new_tokens: int,
        rng: torch.Generator,
        temperature: float,
        details: bool,
        strength: float | None,
    ) -> list[Any]:
        calls.check_temperature(temperature)
        requests = [
            Request(example.prompt_ids, stable_seed(rng.initial_seed(), row), temperature or 1.0)
            for row, example in enumerate(examples)
        ]
        generator, condition = self._model.generator, self._condition(latents, strength)
        greedy = temperature < calls.LEAST_TEMPERATURE
        drawn = self._responder.respond(generator, requests, max_new_tokens, greedy, condition)
        responses = [
            Response(row["response"], self._latent.described(z), row["finished"])
            for row, z in zip(drawn, latents, strict=True)
        ]
        return calls.handed_over(responses, max_new_tokens, details)
