"""What `Model` and `ExactModel` share: checking and encoding arguments, and returning results."""

import math
import secrets
import warnings
from collections.abc import Sequence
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
MOST_STRENGTH = 1000
LEAST_TEMPERATURE = 1e-4  # below this, the likeliest token is taken


@dataclass(frozen=True)
class Response:
    """A generated response, as a call with `details=True` returns it.

    Args:
        text: The response, without its end token or stop string.
        strategy: What it was generated under, in a form that `generate` takes again: a code's
            number or name, a value for each axis, or a Gaussian model's z.
        finished: False if `max_new_tokens` cut it off.
        draws: How many responses exact steering drew to get it.
        accepted: Always True, since exact steering raises an error if it accepts no draw.
    """

    text: str
    strategy: Any
    finished: bool
    draws: int = 1
    accepted: bool = True


@dataclass(frozen=True)
class Encoder:
    """Tokenizes a caller's text as the run did: with its prefill and its chat template."""

    base: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    framing: Row

    def prompts(self, prompts: Prompts, max_new_tokens: int) -> list[list[int]]:
        chats = [
            prompt if isinstance(prompt, str) else _conversation(prompt, f"prompts[{place}]")
            for place, prompt in enumerate(listed(prompts))
        ]
        if not chats or not all(chats):
            raise UserError("Give at least one prompt, and no empty one.")
        encoded = encode_prompts(
            self.tokenizer, chats, self.framing["prefill"], self.framing["template"]
        )
        check_context(self.base, list(map(str, chats)), encoded, max_new_tokens, "max_new_tokens")
        return encoded

    def pairs(self, prompts: Prompts, responses: str | Sequence[str], finished: bool) -> list[Row]:
        """Encode each prompt with its response, as a row of the samples table."""
        ids, texts = self.prompts(prompts, 0), listed(responses)
        if len(texts) != len(ids) or not all(isinstance(text, str) and text for text in texts):
            raise UserError(f"Give one response, as text, for each of the {len(ids)} prompts.")
        encoded = encode_responses(self.tokenizer, texts, finished, self.framing["template"])
        rows = []
        for prompt, x, text, y in zip(listed(prompts), ids, texts, encoded, strict=True):
            check_context(self.base, [str(prompt)], [x], len(y), "its length")
            rows.append({"prompt_ids": x, "response": text, "response_ids": y})
        return rows


def listed(items: Any) -> list[Any]:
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


def handed_over(responses: Sequence[Response], max_new_tokens: int, details: bool) -> list[Any]:
    """Return the responses or only their texts, and warn if any was cut off."""
    total = len(responses)
    if cut := sum(not response.finished for response in responses):
        message = f"{cut} of {total} responses stopped at max_new_tokens={max_new_tokens}."
        warnings.warn(message, stacklevel=4)
    return [response if details else response.text for response in responses]


def _conversation(value: Any, where: str) -> Messages:
    """Check a caller's chat. A last turn of the assistant's is a prefill, and so is allowed."""
    messages = as_messages(value, where)
    checked_ending(messages[:-1] if messages[-1]["role"] == "assistant" else messages, where)
    return messages
