"""Text to token ids and back. Ids are kept from then on, since retokenizing changes them."""

from collections.abc import Sequence

from jinja2 import TemplateError
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.errors import UserError

# For models fitted on the benchmark: a line end closes the prompt.
PLAIN_TEMPLATE = "{% for message in messages %}{{ message['content'] + '\\n' }}{% endfor %}"


def encode_prompts(
    tokenizer: PreTrainedTokenizerBase, prompts: Sequence[str | list[dict[str, str]]]
) -> list[list[int]]:
    """Text is a user's turn where the model has a chat template, and goes in as it is otherwise."""
    if not tokenizer.chat_template:
        if not all(isinstance(prompt, str) for prompt in prompts):
            raise UserError("This model has no chat template. Give it prompts as plain text.")
        return list(tokenizer([str(prompt) for prompt in prompts])["input_ids"])
    turns = [[{"role": "user", "content": p}] if isinstance(p, str) else p for p in prompts]
    try:
        texts = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
    except TemplateError as error:
        raise UserError(
            f"The model's chat template refuses a prompt ({error}). Change its turns."
        ) from error
    # The template has already written any start token.
    return list(tokenizer(texts, add_special_tokens=False)["input_ids"])


def decode_response(tokenizer: PreTrainedTokenizerBase, ids: list[int], finished: bool) -> str:
    """The response less its end token. Other special tokens stay visible."""
    shown = ids[:-1] if finished else ids
    return str(tokenizer.decode(shown, clean_up_tokenization_spaces=False))


def end_token_ids(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[int]:
    declared = model.generation_config.eos_token_id
    ids = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id]
    return sorted({token for token in ids if token is not None})


def check_context(
    model: PreTrainedModel,
    prompts: Sequence[str],
    ids: Sequence[list[int]],
    max_new_tokens: int,
    setting: str = "sample.max_new_tokens",
) -> None:
    context = getattr(model.config, "max_position_embeddings", None)
    for prompt, prompt_ids in zip(prompts, ids, strict=True):
        if context and len(prompt_ids) + max_new_tokens > context:
            raise UserError(
                f"The prompt {prompt[:60]!r} has {len(prompt_ids)} tokens. With {max_new_tokens} "
                f"more for its response, that is beyond the model's context of {context}. "
                f"Shorten the prompt, or lower {setting}."
            )
