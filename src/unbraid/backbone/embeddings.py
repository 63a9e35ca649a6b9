"""Sentence embeddings from an encoder such as all-MiniLM-L6-v2."""

from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

from unbraid.backbone.batches import group_by_length
from unbraid.storage.base_folders import locate

MOST_TOKENS, TOKENS_PER_PASS = 256, 2048


@torch.inference_mode()
def embeddings(texts: Sequence[str], name: str) -> Tensor:
    """The mean state of each text, at unit length."""
    folder, _ = locate(name, None)
    model = AutoModel.from_pretrained(folder, use_safetensors=True).eval()
    tokenizer = AutoTokenizer.from_pretrained(folder)
    encoded = tokenizer(list(texts), truncation=True, max_length=MOST_TOKENS)["input_ids"]
    sums = torch.empty(len(texts), model.config.hidden_size)
    for rows in group_by_length(list(map(len, encoded)), TOKENS_PER_PASS):
        batch = tokenizer.pad({"input_ids": [encoded[row] for row in rows]}, return_tensors="pt")
        sums[rows] = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
    return torch.nn.functional.normalize(sums)
