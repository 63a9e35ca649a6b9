"""The arguments and results of `Model`'s methods."""

import math
import re
import secrets
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.defaults import MOST_STRENGTH
from unbraid.errors import UserError
from unbraid.model.backbone.loading import Loading
from unbraid.model.backbone.text import check_context, encode_prompts, encode_responses
from unbraid.reading.conversations import Messages, as_messages, checked_ending, written_out
from unbraid.seeds import stable_seed
from unbraid.settings.schema import Vllm
from unbraid.storage.tables import Row

Prompts = str | Sequence[str | Messages]
Folder = str | PathLike[str]
MISSED_REMEDY = (
    "Raise most_draws (--most-draws), ask for fewer axes at once, or leave out greedy, which "
    "draws once. To keep the other responses, with the misses marked, give details=True (--json)."
)
LEAST_TEMPERATURE = 1e-4  # below this, the likeliest token is taken


@dataclass(frozen=True)
class Response:
    """A generated response, as a call with `details=True` returns it.

    Args:
        text: The response, without its end token or stop string.
        strategy: The response's strategy, in a form that `generate` takes again: a code's
            number or name, a value for each axis, or a Gaussian model's z. For a response that
            missed, these are the values that it has, and not those that were asked for.
        finished: False if `max_new_tokens` cut it off.
        draws: How many responses were drawn to get it.
        accepted: Whether the axes' readers find the values that were asked for. It is None if a
            strategy was asked for, but not checked.
        effective_draws: The effective sample size of the hits that it was chosen from.

    Example:
        >>> model = unbraid.load("my-run")  # a guide for a tiny model that solves equations
        >>> (drawn,) = model.generate("solve:3x+6=21", strategy="yes", seed=0, details=True)
        >>> drawn.text, drawn.strategy, drawn.finished
        ('3x=21-6;3x=15;x=15/3;ans:5', {'subtracts': 'yes'}, True)
    """

    text: str
    strategy: Any
    finished: bool
    draws: int = 1
    accepted: bool | None = None
    effective_draws: float | None = None


class Missed(UserError):
    """Some prompts got no hit. `responses` has every prompt's, so that no work is lost."""

    def __init__(self, message: str, responses: Sequence[Response] = ()) -> None:
        super().__init__(message)
        self.responses = list(responses)


class Options(NamedTuple):
    """The checked arguments that `load` and `load_exact` have in common."""

    loading: Loading
    vllm: Vllm | None
    batch_size: int


def checked_options(
    device: str, precision: str, vllm: bool | Folder, trust_remote_code: bool, batch_size: int
) -> Options:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device := str(device)):
        raise UserError(f"device must be auto, cpu, cuda or one such as cuda:1, not {device!r}.")
    if precision not in ("auto", "float32", "bfloat16"):
        raise UserError(f"precision must be auto, float32 or bfloat16, not {precision!r}.")
    check_counts(batch_size=batch_size)
    engine: Vllm = {
        "python": None if isinstance(vllm, bool) else str(vllm),
        "requirements": None,
        "tensor_parallel": 1,
        "memory_share": 0.85,
        "options": {},
    }
    loading = Loading.named(device, precision, trust_remote_code)
    return Options(loading, engine if vllm else None, batch_size)


@dataclass(frozen=True)
class Encoder:
    """Checks and tokenizes a caller's texts, as the run that made the model did."""

    base: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    framing: Row

    def prompt_rows(self, prompts: Prompts, max_new_tokens: int = 0) -> list[Row]:
        """Check a caller's prompts, and return each one's text and token ids."""
        chats = [
            prompt if isinstance(prompt, str) else _conversation(prompt, f"prompts[{index}]")
            for index, prompt in enumerate(_listed(prompts))
        ]
        if not chats or not all(chats):
            raise UserError("Give at least one prompt, and no empty one.")
        framing = self.framing
        encoded = encode_prompts(self.tokenizer, chats, framing["prefill"], framing["template"])
        texts = [chat if isinstance(chat, str) else written_out(chat) for chat in chats]
        check_context(self.base, texts, encoded, max_new_tokens, "max_new_tokens")
        return [{"prompt": x, "prompt_ids": ids} for x, ids in zip(texts, encoded, strict=True)]

    def sample_rows(
        self, prompts: Prompts, responses: str | Sequence[str], finished: bool
    ) -> list[Row]:
        """Check a caller's prompts and responses, and return them as rows of a samples table."""
        rows, texts = self.prompt_rows(prompts), _listed(responses)
        if len(texts) != len(rows) or not all(isinstance(text, str) and text for text in texts):
            raise UserError(f"Give one response, as text, for each of the {len(rows)} prompts.")
        encoded = encode_responses(self.tokenizer, texts, finished, self.framing["template"])
        for row, text, ids in zip(rows, texts, encoded, strict=True):
            check_context(self.base, [row["prompt"]], [row["prompt_ids"]], len(ids), "its length")
            row |= {"response": text, "response_ids": ids}
        return rows


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str) else list(items)


def for_each_prompt(strategy: Any, count: int) -> list[Any]:
    strategy = strategy.tolist() if hasattr(strategy, "tolist") else strategy
    if not isinstance(strategy, list | tuple):
        return [strategy] * count
    if len(strategy) != count:
        raise UserError(f"Give one strategy, or one for each of the {count} prompts.")
    return list(strategy)


def check_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise UserError(f"{name} must be at least 1, not {count!r}.")


def check_temperature(temperature: Any) -> None:
    if not isinstance(temperature, Real) or not 0 <= float(temperature) < math.inf:
        raise UserError(f"temperature must be a number, 0 or above, not {temperature!r}.")


def checked_strengths(strength: Any, count: int) -> torch.Tensor | None:
    """Give each of `count` requests the caller's strength, if there is one."""
    if strength is None:
        return None
    if not isinstance(strength, Real) or not 0 <= float(strength) <= MOST_STRENGTH:
        raise UserError(f"strength must be a number from 0 to {MOST_STRENGTH}, not {strength!r}.")
    return torch.full((count,), float(strength))


def random_source(seed: int | None) -> torch.Generator:
    return torch.Generator().manual_seed(
        secrets.randbits(63) if seed is None else stable_seed(seed)
    )


def as_results(
    responses: Sequence[Response], max_new_tokens: int, details: bool, needs_hits: bool = True
) -> list[Any]:
    """Return the responses or only their texts, and warn if any was cut off.

    A text cannot say that it missed. So if it `needs_hits`, a miss is an error without `details`.
    """
    total, missed = len(responses), [n for n, e in enumerate(responses) if e.accepted is False]
    if missed and needs_hits:
        message = (
            f"None of {responses[missed[0]].draws} draws had the strategy, for {len(missed)} of "
            f"{total} prompts (at {missed[:10]})."
        )
        if not details:
            raise Missed(f"{message} {MISSED_REMEDY}", responses)
        warnings.warn(f"{message} Their `accepted` is False.", stacklevel=3)
    if cut := sum(not response.finished for response in responses):
        message = f"{cut} of {total} responses stopped at max_new_tokens={max_new_tokens}."
        warnings.warn(message, stacklevel=3)
    return [response if details else response.text for response in responses]


def _conversation(value: Any, where: str) -> Messages:
    """Check a caller's chat. A last turn of the assistant's is a prefill, and so is allowed."""
    messages = as_messages(value, where)
    checked_ending(messages[:-1] if messages[-1]["role"] == "assistant" else messages, where)
    return messages
