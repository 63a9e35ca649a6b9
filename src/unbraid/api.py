"""A trained factorization, from text to text."""

import secrets
import warnings
import weakref
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.distributions import Distribution

from unbraid.backbone.batches import UNKNOWN_GROUP, Example
from unbraid.backbone.loading import Loading
from unbraid.backbone.text import check_context, encode_prompts, encode_responses
from unbraid.data.conversations import Messages, as_messages, checked_ending
from unbraid.defaults import MAX_NEW_TOKENS
from unbraid.engines.interface import Request
from unbraid.engines.responder import Responder, vllm_engine
from unbraid.errors import UserError
from unbraid.latents.base import Parameters
from unbraid.seeds import stable_seed
from unbraid.storage.factorizations import base_of, load_factorization
from unbraid.storage.finding import find_model
from unbraid.storage.tables import read_manifest

if TYPE_CHECKING:
    from unbraid.config.schema import Vllm

Prompts = str | Sequence[str | Messages]
SAMPLING_BATCH, TOKENS_PER_PASS = 64, 2048


def load(
    path: str | PathLike[str],
    *,
    variant: str | None = None,
    seed: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    vllm: bool | str | PathLike[str] = False,
    trust_remote_code: bool = False,
) -> "Model":
    """Load a factorization from its own folder, or from an experiment's.

    From an experiment it takes `warm_start`, or the only variant, with the lowest seed.
    `vllm` generates on vLLM: True for the workflow's environment, or a Python that has it.
    """
    if device not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, not {device!r}.")
    if precision not in ("auto", "float32", "bfloat16"):
        raise UserError(f"precision must be auto, float32 or bfloat16, not {precision!r}.")
    engine: Vllm = {
        "python": None if isinstance(vllm, bool) else str(vllm),
        "requirements": None,
        "tensor_parallel": 1,
        "memory_share": 0.85,
        "options": {},
    }
    folder = find_model(Path(path).expanduser(), variant, seed)
    return Model(
        folder, Loading.named(device, precision, trust_remote_code), engine if vllm else None
    )


class Model:
    """Made by `unbraid.load`.

    A prompt is text, or a list of chat messages. Codes belong to a group, which the model tells
    from the prompt unless `group` names it.
    """

    def __init__(self, folder: Path, loading: Loading, vllm: "Vllm | None") -> None:
        manifest, base = read_manifest(folder, "factorization"), base_of(folder)
        model, self._tokenizer = load_factorization(folder, loading, base)
        self._model, self._latent = model, model.latent
        engine = vllm_engine(vllm, base, loading, manifest["settings"]["lora_rank"])
        self._responder = Responder(
            self._tokenizer, SAMPLING_BATCH, engine, manifest.get("stop", [])
        )
        self._prefill = manifest.get("prefill")
        weakref.finalize(self, self._responder.close)

    @property
    def strategies(self) -> dict[str, int]:
        """How many strategies each group has. They are numbered from 0."""
        return {group: len(names) for group, names in self._latent.names.items()}

    @property
    def names(self) -> dict[str, list[str | None]]:
        """For each group, its strategies' names in the order of their numbers; None if unnamed."""
        return {group: list(names) for group, names in self._latent.names.items()}

    @torch.no_grad()
    def route(self, prompts: Prompts, *, group: str | None = None) -> Distribution:
        """r(z|x), with a row for each prompt: `probs` for codes, or `mean` and `stddev`."""
        return self._latent.distribution(self._prior(self._examples(prompts, 0, group)))

    @torch.no_grad()
    def infer(
        self,
        prompts: Prompts,
        responses: str | Sequence[str],
        *,
        group: str | None = None,
        finished: bool = True,
    ) -> Distribution:
        """The posterior over z, like `route`. Its `mode` is each response's strategy.

        With `finished=False` the responses are beginnings, and no end token is scored.
        """
        examples, texts = self._examples(prompts, 0, group), _listed(responses)
        if len(texts) != len(examples) or not all(isinstance(t, str) and t for t in texts):
            raise UserError(f"Give one response, as text, for each of the {len(examples)} prompts.")
        encoded = encode_responses(self._tokenizer, texts, finished)
        pairs = [replace(e, response_ids=ids) for e, ids in zip(examples, encoded, strict=True)]
        for text, each in zip(_listed(prompts), pairs, strict=True):
            room = len(each.response_ids)
            check_context(self._model.base, [str(text)], [each.prompt_ids], room, "its length")
        return self._latent.distribution(self._model.posterior(pairs, TOKENS_PER_PASS))

    @torch.no_grad()
    def generate(
        self,
        prompts: Prompts,
        *,
        strategy: int | str | None = None,
        z: Any = None,
        group: str | None = None,
        max_new_tokens: int = MAX_NEW_TOKENS,
        seed: int | None = None,
        greedy: bool = False,
    ) -> list[str]:
        """A response to each prompt: with this strategy, this z, or a z drawn from the router."""
        if strategy is not None and z is not None:
            raise UserError("Give a strategy or a z, not both.")
        examples, rng = self._examples(prompts, max_new_tokens, group), _generator(seed)
        prior = self._prior(examples)
        if strategy is not None:
            latents = self._latent.of_strategy(prior, strategy, group)
        elif z is not None:
            latents = self._latent.given(prior, z)
        else:
            latents = self._latent.draw(prior, range(len(examples)), rng)
        return self._sample(examples, latents, max_new_tokens, rng, greedy)

    @torch.no_grad()
    def explore(
        self,
        prompt: str | Messages,
        n: int = 4,
        *,
        group: str | None = None,
        max_new_tokens: int = MAX_NEW_TOKENS,
        seed: int | None = None,
    ) -> list[str]:
        """`n` responses spread over the strategies: the likeliest code first, or far-apart z."""
        if n < 1:
            raise UserError(f"n must be at least 1, not {n}.")
        (example,), rng = self._examples([prompt], max_new_tokens, group), _generator(seed)
        latents = self._latent.spread(self._prior([example]), 0, n, rng)
        return self._sample([example] * n, latents, max_new_tokens, rng)

    def _prior(self, examples: Sequence[Example]) -> Parameters:
        return self._model.prior(examples, TOKENS_PER_PASS)

    def _examples(self, prompts: Prompts, room: int, group: str | None) -> list[Example]:
        if group is not None:
            self._latent.check_group(group)
        number = UNKNOWN_GROUP if group is None else self._latent.place_of(group)
        listed = [
            each if isinstance(each, str) else _conversation(each, f"prompts[{place}]")
            for place, each in enumerate(_listed(prompts))
        ]
        if not listed or not all(listed):
            raise UserError("Give at least one prompt, and no empty one.")
        encoded = encode_prompts(self._tokenizer, listed, self._prefill)
        check_context(self._model.base, list(map(str, listed)), encoded, room, "max_new_tokens")
        return [Example(ids, [], group=number) for ids in encoded]

    def _sample(
        self,
        examples: list[Example],
        latents: Tensor,
        max_new_tokens: int,
        rng: torch.Generator,
        greedy: bool = False,
    ) -> list[str]:
        if max_new_tokens < 1:
            raise UserError(f"max_new_tokens must be at least 1, not {max_new_tokens}.")
        requests = [
            Request(example.prompt_ids, stable_seed(rng.initial_seed(), row))
            for row, example in enumerate(examples)
        ]
        generator, condition = self._model.generator, self._model.condition(latents)
        drawn = self._responder.respond(generator, requests, max_new_tokens, greedy, condition)
        if cut := sum(not each["finished"] for each in drawn):
            message = f"{cut} of {len(drawn)} responses stopped at max_new_tokens={max_new_tokens}."
            warnings.warn(message, stacklevel=4)
        return [each["response"] for each in drawn]


def _conversation(value: Any, where: str) -> Messages:
    """A last turn of the assistant's is a prefill, which the response continues."""
    messages = as_messages(value, where)
    checked_ending(messages[:-1] if messages[-1]["role"] == "assistant" else messages, where)
    return messages


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str) else list(items)


def _generator(seed: int | None) -> torch.Generator:
    return torch.Generator().manual_seed(
        secrets.randbits(63) if seed is None else stable_seed(seed)
    )
