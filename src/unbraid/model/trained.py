"""A trained factorization, from text to text."""

import weakref
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from unbraid.defaults import DISTILLATION_STEPS, MAX_NEW_TOKENS, SAMPLING_BATCH
from unbraid.errors import UserError
from unbraid.model.backbone.batches import UNKNOWN_GROUP, Example
from unbraid.model.backbone.loading import Loading
from unbraid.model.engines.interface import Request
from unbraid.model.engines.responder import Responder, vllm_engine
from unbraid.model.folders.factorizations import base_of, load_factorization
from unbraid.model.folders.finding import find_model
from unbraid.model.latents.base import Parameters, row_of
from unbraid.model.samples import framing_in
from unbraid.model.steering import calls
from unbraid.model.steering.calls import TOKENS_PER_PASS, Prompts, Response
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Vllm
from unbraid.storage.tables import read_manifest

if TYPE_CHECKING:
    from unbraid.model.exact import ExactModel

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
    """Load a factorization from its own folder, or from an experiment's.

    From an experiment it takes the variant that the run last asked for or, of several,
    `warm_start`, with the lowest seed.
    `vllm` generates on vLLM: True for the workflow's environment, or a Python that has it.
    """
    how = _settings(device, precision, vllm, trust_remote_code, batch_size)
    return Model(find_model(Path(path).expanduser(), variant, seed), *how)


def load_exact(
    path: Folder,
    *,
    device: str = "auto",
    precision: str = "auto",
    vllm: bool | Folder = False,
    trust_remote_code: bool = False,
    batch_size: int = SAMPLING_BATCH,
) -> "ExactModel":
    """The base model of a run that found axes, steered by rejection. It needs no training."""
    from unbraid.model.exact import ExactModel

    how = _settings(device, precision, vllm, trust_remote_code, batch_size)
    return ExactModel(Path(path).expanduser(), *how)


def _settings(
    device: str, precision: str, vllm: bool | Folder, trust_remote_code: bool, batch_size: int
) -> "tuple[Loading, Vllm | None, int]":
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
    """Made by `unbraid.load`.

    A prompt is text, or a list of chat messages. Codes belong to a group, which the model tells
    from the prompt unless `group` names it. A strategy is a code's number or name, "best", or a
    value for some axes, such as {"approach": "equation"}.
    """

    def __init__(
        self, folder: Path, loading: Loading, vllm: "Vllm | None", batch_size: int = SAMPLING_BATCH
    ) -> None:
        manifest, base = read_manifest(folder, "factorization"), base_of(folder)
        model, tokenizer = load_factorization(folder, loading, base)
        self._folder, self._model, self._latent = folder, model, model.latent
        self._encoder = calls.Encoder(model.base, tokenizer, framing_in(manifest))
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
        """r(z|x), with a row for each prompt: `probs` for codes, or `mean` and `stddev`.

        It is conditional on the axes that `strategy` fixes, and over one `axis` if that is given.
        """
        return self._over(axis, self._prior(self._examples(prompts, 0, group), strategy))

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
        """The posterior over z, like `route`. Its `mode` is each response's strategy.

        With `finished=False` the responses are beginnings, and no end token is scored.
        """
        place, rows = self._place_of(group), self._encoder.pairs(prompts, responses, finished)
        pairs = [Example(row["prompt_ids"], row["response_ids"], group=place) for row in rows]
        return self._over(axis, self._model.posterior(pairs, TOKENS_PER_PASS))

    @torch.no_grad()
    def generate(
        self,
        prompts: Prompts,
        *,
        strategy: Any = None,
        z: Any = None,
        group: str | None = None,
        max_new_tokens: int = MAX_NEW_TOKENS,
        seed: int | None = None,
        greedy: bool = False,
        temperature: float = 1.0,
        details: bool = False,
    ) -> list[Any]:
        """A response to each prompt: with this strategy, this z, or a z drawn from the router.

        A list of strategies has one for each prompt. `details` gives each text as a `Response`.
        """
        if strategy is not None and z is not None:
            raise UserError("Give a strategy or a z, not both.")
        calls.check_counts(max_new_tokens=max_new_tokens)
        examples, rng = self._examples(prompts, max_new_tokens, group), calls.random_source(seed)
        prior = self._prior(examples)
        if z is not None:
            latents = self._latent.given(prior, z)
        elif strategy is None:
            latents = self._latent.draw(prior, range(len(examples)), rng)
        else:
            asked = enumerate(calls.for_each_prompt(strategy, len(examples)))
            latents = torch.cat(
                [self._z_of(row_of(prior, n), each, group, rng) for n, each in asked]
            )
        heat = 0.0 if greedy else temperature
        return self._sample(examples, latents, max_new_tokens, rng, heat, details)

    @torch.no_grad()
    def explore(
        self,
        prompt: Any,
        n: int = 4,
        *,
        group: str | None = None,
        max_new_tokens: int = MAX_NEW_TOKENS,
        seed: int | None = None,
        strategy: Mapping[Any, Any] | None = None,
        temperature: float = 1.0,
        details: bool = False,
    ) -> list[Any]:
        """`n` responses spread over the strategies: the likeliest code first, or far-apart z.

        Several prompts get a list each. `strategy` holds some axes still.
        """
        calls.check_counts(n=n, max_new_tokens=max_new_tokens)
        prompt = prompt if isinstance(prompt, str) else list(prompt)
        is_one, rng = calls.is_one_prompt(prompt), calls.random_source(seed)
        examples = self._examples([prompt] if is_one else prompt, max_new_tokens, group)
        prior = self._prior(examples, strategy)
        latents = [
            self._latent.spread(row_of(prior, row), 0, n, rng) for row in range(len(examples))
        ]
        repeated = [each for each in examples for _ in range(n)]
        drawn = self._sample(
            repeated, torch.cat(latents), max_new_tokens, rng, temperature, details
        )
        return drawn if is_one else calls.in_lists(drawn, n)

    def export(
        self,
        out: Folder,
        strategies: Sequence[Any] | None = None,
        *,
        group: str | None = None,
        prompts: Prompts | None = None,
        steps: int = DISTILLATION_STEPS,
    ) -> dict[Path, float]:
        """Write a plain peft adapter for each strategy: by default, for each value of each axis.

        Returns each one's KL from the generator, in nats a response. That is 0 unless it has to
        be distilled, for so many `steps` on `prompts`, which by default are the run's.
        """
        from unbraid.model.exporting.adapters import Export  # few calls get here

        self._place_of(group)
        calls.check_counts(steps=steps)
        ids = None if prompts is None else self._encoder.prompts(prompts, 0)
        export = Export(self._model, self._responder, self._folder, ids, steps)
        return export.write(Path(out).expanduser(), strategies, group)

    def _prior(self, examples: Sequence[Example], strategy: Any = None) -> Parameters:
        if not isinstance(strategy, Mapping | None):
            raise UserError('Here, give the strategy as values of axes: {"approach": "equation"}.')
        prior = self._model.prior(examples, TOKENS_PER_PASS)
        return self._latent.fixing(prior, strategy) if strategy else prior

    def _over(self, axis: Any, parameters: Parameters) -> Distribution:
        if axis is None:
            return self._latent.distribution(parameters)
        return self._latent.marginal(parameters, axis)

    def _z_of(
        self, prior: Parameters, strategy: Any, group: str | None, rng: torch.Generator
    ) -> Tensor:
        if not isinstance(strategy, Mapping | None):
            return self._latent.of_strategy(prior, strategy, group)
        return self._latent.draw(
            self._latent.fixing(prior, strategy) if strategy else prior, [0], rng
        )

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
    ) -> list[Any]:
        calls.check_temperature(temperature)
        requests = [
            Request(example.prompt_ids, stable_seed(rng.initial_seed(), row), temperature or 1.0)
            for row, example in enumerate(examples)
        ]
        generator, condition = self._model.generator, self._model.condition(latents)
        greedy = temperature < calls.LEAST_TEMPERATURE
        drawn = self._responder.respond(generator, requests, max_new_tokens, greedy, condition)
        responses = [
            Response(each["response"], self._latent.described(z), each["finished"])
            for each, z in zip(drawn, latents, strict=True)
        ]
        return calls.handed_over(responses, max_new_tokens, details)
