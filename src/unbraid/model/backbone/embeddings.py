"""Sentence embeddings from an encoder such as all-MiniLM-L6-v2."""

from collections.abc import Sequence

import torch
from safetensors import SafetensorError
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from unbraid.errors import UserError, first_line
from unbraid.model.backbone.batches import group_by_length
from unbraid.model.folders.base_folders import locate

MAX_TOKENS, TOKENS_PER_PASS = 256, 2048


@torch.inference_mode()
def embeddings(texts: Sequence[str], name: str) -> Tensor:
    """Embed each text as the mean of the encoder's last hidden states, at unit length."""
    folder, _ = locate(name, None)
    try:
        # Unless it is told, transformers keeps the precision in which the model was stored.
        model = AutoModel.from_pretrained(folder, use_safetensors=True, dtype=torch.float32).eval()
        tokenizer = AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"{name} does not load ({first_line(error)}). Unset discover.rivals."
        ) from error
    encoded = tokenizer(list(texts), truncation=True, max_length=MAX_TOKENS)["input_ids"]
    sums = torch.empty(len(texts), model.config.hidden_size)
    for rows in group_by_length(list(map(len, encoded)), TOKENS_PER_PASS):
        batch = tokenizer.pad({"input_ids": [encoded[row] for row in rows]}, return_tensors="pt")
        sums[rows] = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(sums)
