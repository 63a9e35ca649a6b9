"""Text to token ids and back, through the model's chat template.

Responses are stored as ids, because tokenizing their text again can give other ids.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.errors import UserError
from unbraid.reading.conversations import Messages
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
# For models fitted on the benchmark: a line end closes the prompt.
PLAIN_TEMPLATE = "{% for message in messages %}{{ message['content'] + '\\n' }}{% endfor %}"
PROBE = "unbraid-probe"
Settings = Mapping[str, Any] | None


def encode_prompts(
    tokenizer: PreTrainedTokenizerBase,
    prompts: Sequence[str | Messages],
    prefill: str | None = None,
    template: Settings = None,
) -> list[list[int]]:
    """Tokenize prompts, through the chat template if the model has one.

    Each ends with `prefill`, the forced start of its response. A chat whose last turn is the
    assistant's ends with that turn instead.
    """
    chats, prefills = [], []
    for prompt in prompts:
        chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        has_prefill = chat[-1]["role"] == "assistant"
        chats.append(chat[:-1] if has_prefill else chat)
        prefills.append(chat[-1]["content"] if has_prefill else prefill or "")
    if (chat_template := ChatTemplate(tokenizer, template)).is_used:
        texts = chat_template.render(chats)
    elif all(len(chat) == 1 for chat in chats):
        texts = [chat[0]["content"] for chat in chats]
    else:
        raise UserError("This model has no chat template in use. Give it prompts as plain text.")
    whole = [text + end for text, end in zip(texts, prefills, strict=True)]
    # A template has already written any start token.
    return list(tokenizer(whole, add_special_tokens=not chat_template.is_used)["input_ids"])


def encode_prompt_rows(
    tokenizer: PreTrainedTokenizerBase, rows: Sequence[Row], framing: Mapping[str, Any]
) -> list[list[int]]:
    """Tokenize rows of the prompts table, with the `prefill` and `template` in `framing`."""
    prompts = [json.loads(row["messages"]) if row["messages"] else row["prompt"] for row in rows]
    return encode_prompts(tokenizer, prompts, framing["prefill"], framing["template"])


def encode_responses(
    tokenizer: PreTrainedTokenizerBase,
    texts: Sequence[str],
    finished: bool = True,
    template: Settings = None,
) -> list[list[int]]:
    chat_template = ChatTemplate(tokenizer, template)
    turn_end = chat_template.end_of_turn() if chat_template.is_used else None
    end = [tokenizer.eos_token_id if turn_end is None else turn_end] if finished else []
    return [ids + end for ids in tokenizer(list(texts), add_special_tokens=False)["input_ids"]]


def decode_response(
    tokenizer: PreTrainedTokenizerBase, ids: list[int], finished: bool, stop: Sequence[str] = ()
) -> str:
    """Decode a response without its end token or stop string. Other special tokens stay."""
    text = _decoded(tokenizer, ids) if stop else ""
    if places := [text.index(string) for string in stop if string in text]:
        return text[: min(places)]
    return _decoded(tokenizer, ids[:-1] if finished else ids)


def reaches_a_stop(tokenizer: PreTrainedTokenizerBase, stop: Sequence[str], ids: list[int]) -> bool:
    """Tell whether the last token completes a stop string."""
    # No token is shorter than a byte, so this many tokens cover the longest stop string.
    tail = _decoded(tokenizer, ids[-1 - max(len(string.encode()) for string in stop) :])
    return any(string in tail for string in stop)


def _decoded(tokenizer: PreTrainedTokenizerBase, ids: list[int]) -> str:
    return str(tokenizer.decode(ids, clean_up_tokenization_spaces=False))


def end_token_ids(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[int]:
    declared = model.generation_config.eos_token_id
    ids = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
    return sorted({token for token in ids if token is not None})


def context_length(model: PreTrainedModel) -> int | None:
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Beyond the original context, position encodings depend on the batch's longest row.
        return int(
            rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
        )
    return getattr(config, "max_position_embeddings", None)


def check_context(
    model: PreTrainedModel,
    prompts: Sequence[str],
    ids: Sequence[list[int]],
    max_new_tokens: int,
    setting: str = "sample.max_new_tokens",
) -> None:
    context = context_length(model)
    for prompt, prompt_ids in zip(prompts, ids, strict=True):
        if context and len(prompt_ids) + max_new_tokens > context:
            raise UserError(
                f"The prompt {prompt[:60]!r} has {len(prompt_ids)} tokens. With {max_new_tokens} "
                f"more for its response, that is beyond the model's context of {context}. "
                f"Shorten the prompt, or lower {setting}."
            )


class ChatTemplate:
    """Applies a model's chat template, and notices when it silently drops part of a chat.

    `settings` is the config's `sample.template`. A chat's first message may carry its `tools`.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase, settings: Settings = None) -> None:
        self._tokenizer, settings = tokenizer, settings or {}
        self.is_used = bool(tokenizer.chat_template) and settings.get("apply", True)
        self._arguments = dict(settings.get("arguments", {}))
        self._clock = _fixed_date_macro(settings["date"]) if "date" in settings else ""

    def render(self, chats: Sequence[Messages]) -> list[str]:
        """Write out each chat, up to where the reply begins. Templated text is left unchanged."""
        # A template treats chats with the same roles and keys alike, so checking one of each is
        # enough.
        shapes = {tuple((turn["role"], *sorted(turn)) for turn in chat): chat for chat in chats}
        for chat in shapes.values():
            self._check_nothing_is_dropped(chat)
        return [
            chat[0]["content"] if self._is_applied(chat) else self._apply(chat) for chat in chats
        ]

    def end_of_turn(self) -> int | None:
        """Find the special token that closes a reply. It may differ from the end token."""
        chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": PROBE}]
        after = self._apply(chat, open_reply=False).partition(PROBE)[2].lstrip()
        added = self._tokenizer.added_tokens_decoder.items()
        return next(
            (n for n, token in added if str(token).strip() and after.startswith(str(token))), None
        )

    def _apply(self, chat: Messages, open_reply: bool = True) -> str:
        turns = [{key: value for key, value in turn.items() if key != "tools"} for turn in chat]
        try:
            tools = chat[0].get("tools")
            source = self._tokenizer.get_chat_template(tools=tools)
            text = self._tokenizer.apply_chat_template(
                turns,
                tools,
                chat_template=self._clock + source if "strftime_now" in source else None,
                add_generation_prompt=open_reply,
                tokenize=False,
                **self._arguments,
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise UserError(
                f"The model's chat template refuses a prompt ({error}). Change its turns."
            ) from error
        return str(text)

    @cached_property
    def _markers(self) -> tuple[tuple[str, ...], str]:
        """The special tokens that the template puts before a prompt, and the text after it."""
        before, _, after = self._apply([{"role": "user", "content": PROBE}]).partition(PROBE)
        special = map(str, self._tokenizer.added_tokens_decoder.values())
        return tuple(token for token in special if token.strip() and token in before), after.strip()

    def _is_applied(self, chat: Messages) -> bool:
        """Tell whether the user has already put this prompt through the template."""
        text = chat[0]["content"].lstrip()
        if len(chat) > 1 or not text.startswith(("<", "[")):
            return False
        openers, ending = self._markers
        if not text.startswith(openers):
            return False
        if ending not in text:
            raise UserError(
                f"The prompt {text[:60]!r} holds the model's chat template, but not its last "
                f"part, {ending!r}. Give the prompt without the template."
            )
        return True

    def _check_nothing_is_dropped(self, chat: Messages) -> None:
        if len(chat) == 1 and len(chat[0]) == 2:
            return
        marked = [turn | {"content": f"{PROBE}-{n}-"} for n, turn in enumerate(chat)]
        whole = self._apply(marked)
        for turn in marked:
            if turn["content"] not in whole and "tool_calls" not in turn:
                raise UserError(
                    f"The model's chat template leaves out a turn with the role {turn['role']!r}. "
                    "Give it a role that the template knows, such as system or user."
                )
        for key in ("tools", "tool_calls"):
            without = [{name: v for name, v in turn.items() if name != key} for turn in marked]
            if without != marked and self._apply(without) == whole:
                _warn_once(key)


def _fixed_date_macro(date: str) -> str:
    """Write a Jinja macro that makes `strftime_now` always give this date.

    transformers takes only data as a template's arguments, so a function cannot be passed.
    """
    day = datetime.fromisoformat(date)
    fields = [f"%{code}" for code in [*"aAbBdeFHIjmMpSyY", "-d", "-m"]]
    filters = "".join(f" | replace('{field}', '{day.strftime(field)}')" for field in fields)
    return "{% macro strftime_now(form) %}{{ form" + filters + " }}{% endmacro %}"


@cache
def _warn_once(key: str) -> None:
    logger.warning("The model's chat template leaves out %r, so the model does not see them.", key)
