"""Text to token ids and back. Ids are kept from then on, since retokenizing changes them."""

from collections.abc import Sequence

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.errors import UserError
from unbraid.model.backbone.chat_template import ChatTemplate, Settings
from unbraid.reading.conversations import Messages

# For models fitted on the benchmark: a line end closes the prompt.
PLAIN_TEMPLATE = "{% for message in messages %}{{ message['content'] + '\\n' }}{% endfor %}"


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
    """Whether the last token completes a stop string."""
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
        # Beyond this, every position's encoding depends on the longest row of the batch.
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
