"""What every model's calls share: checked arguments, and responses as callers get them."""

import math
import secrets
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.errors import UserError
from unbraid.model.backbone.text import check_context, encode_prompts, encode_responses
from unbraid.reading.conversations import Messages, as_messages, checked_ending
from unbraid.seeds import stable_seed
from unbraid.storage.tables import Row

Prompts = str | Sequence[str | Messages]
TOKENS_PER_PASS = 2048
LEAST_TEMPERATURE = 1e-4  # below this, the likeliest token is taken


@dataclass(frozen=True)
class Response:
    """What `details=True` gives in place of a text."""

    text: str
    strategy: Any  # a number, a name, or a value for each axis. Of a Gaussian model, its z.
    finished: bool  # False where max_new_tokens stopped it
    draws: int = 1  # that exact steering made for it
    accepted: bool = True  # always: where no draw is accepted, exact steering raises an error


@dataclass(frozen=True)
class Encoder:
    base: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    framing: Row

    def prompts(self, prompts: Prompts, room: int) -> list[list[int]]:
        chats = [
            each if isinstance(each, str) else _conversation(each, f"prompts[{place}]")
            for place, each in enumerate(listed(prompts))
        ]
        if not chats or not all(chats):
            raise UserError("Give at least one prompt, and no empty one.")
        encoded = encode_prompts(
            self.tokenizer, chats, self.framing["prefill"], self.framing["template"]
        )
        check_context(self.base, list(map(str, chats)), encoded, room, "max_new_tokens")
        return encoded

    def pairs(self, prompts: Prompts, responses: str | Sequence[str], finished: bool) -> list[Row]:
        ids, texts = self.prompts(prompts, 0), listed(responses)
        if len(texts) != len(ids) or not all(isinstance(t, str) and t for t in texts):
            raise UserError(f"Give one response, as text, for each of the {len(ids)} prompts.")
        rows, encoded = (
            [],
            encode_responses(self.tokenizer, texts, finished, self.framing["template"]),
        )
        for prompt, x, text, y in zip(listed(prompts), ids, texts, encoded, strict=True):
            check_context(self.base, [str(prompt)], [x], len(y), "its length")
            rows.append({"prompt_ids": x, "response": text, "response_ids": y})
        return rows


def listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, str) else list(items)


def is_one_prompt(prompts: Any) -> bool:
    return isinstance(prompts, str) or any(isinstance(each, Mapping) for each in prompts)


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


def random_source(seed: int | None) -> torch.Generator:
    return torch.Generator().manual_seed(
        secrets.randbits(63) if seed is None else stable_seed(seed)
    )


def handed_over(responses: Sequence[Response], max_new_tokens: int, details: bool) -> list[Any]:
    total = len(responses)
    if cut := sum(not each.finished for each in responses):
        message = f"{cut} of {total} responses stopped at max_new_tokens={max_new_tokens}."
        warnings.warn(message, stacklevel=4)
    return [each if details else each.text for each in responses]


def in_lists(items: Sequence[Any], size: int) -> list[list[Any]]:
    return [list(items[first : first + size]) for first in range(0, len(items), size)]


def _conversation(value: Any, where: str) -> Messages:
    """A last turn of the assistant's is a prefill, which the response continues."""
    messages = as_messages(value, where)
    checked_ending(messages[:-1] if messages[-1]["role"] == "assistant" else messages, where)
    return messages
