"""Sequence packing: a batch as one row of tokens, with no padding and each shared prefix once.

Every layer but attention treats tokens independently, so it can work on that row. For attention the
tokens are spread into rows again, and the model's own attention function runs on those. A system
prompt, or a prompt shared by many samples and codes, is then computed only once.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

# In these architectures, tokens interact only through attention. Other models run padded.
PACKABLE = {"llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "gpt2"}
MIN_FILL = 0.7  # each row of an attention block fills at least this share of its width
_PREFIX = "packed_"


@dataclass(frozen=True)
class Packing:
    place: Tensor  # [rows, positions]: the index in the packed row; arbitrary in padding
    origin: Tensor  # [tokens]: a position of each packed token in the flattened batch
    # For attention: the rows again, in blocks of similar length, flattened one after another.
    blocks: list[tuple[int, int]]  # rows and positions
    into_blocks: Tensor
    out_of_blocks: Tensor


def pack(keys: Tensor, lengths: Tensor) -> Packing:
    """Pack the rows. Two rows share tokens for as long as their `keys` agree. No key may be -1."""
    rows, width = keys.shape
    in_row = np.arange(width) < lengths.numpy(force=True)[:, None]
    padded = np.where(in_row, keys.numpy(force=True), -1)
    # Once sorted, a row shares its longest prefix with the row before it.
    order = np.lexsort(padded.T[::-1])
    is_new = in_row[order]
    is_new[1:] &= ~np.logical_and.accumulate(padded[order[1:]] == padded[order[:-1]], axis=1)
    numbers = (is_new.cumsum() - 1).reshape(rows, width)
    place = np.empty_like(numbers)
    place[order] = np.maximum.accumulate(numbers * is_new, axis=0)
    origin = (order[:, None] * width + np.arange(width))[is_new]
    blocks, cells = _blocks(in_row.sum(1), order[is_new.any(1)], width)
    cell_number = np.empty(rows * width, dtype=np.int64)
    cell_number[cells] = np.arange(len(cells))
    place_, origin_, into, out_of = (
        torch.from_numpy(array).to(keys.device)
        for array in (place, origin, place.ravel()[cells], cell_number[origin])
    )
    return Packing(place_, origin_, blocks, into, out_of)


def _blocks(
    lengths: NDArray[np.int64], rows: NDArray[np.int64], width: int
) -> tuple[list[tuple[int, int]], NDArray[np.int64]]:
    """Group rows by length. Returns the blocks' shapes, and their cells' flat indices."""
    shapes, cells = [], []
    while len(rows):
        longest = int(lengths[rows].max())
        fits = lengths[rows] >= MIN_FILL * longest
        shapes.append((int(fits.sum()), longest))
        cells.append((rows[fits, None] * width + np.arange(longest)).ravel())
        rows = rows[~fits]
    return shapes, np.concatenate(cells)


def allow_packing(model: PreTrainedModel) -> bool:
    """Let the model take `packing=` if its architecture can, and return whether it does."""
    attention = str(model.config._attn_implementation)
    is_built_in = type(model).__module__.startswith("transformers.")
    if model.config.model_type not in PACKABLE or not is_built_in:
        return False
    if attention in ("sdpa", "eager"):
        # The change is permanent, because gradient checkpointing repeats a pass later.
        model.config._attn_implementation = attention = _PREFIX + attention
    return attention.startswith(_PREFIX)


def _attend(
    implementation: str,
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    packing: Packing | None = None,
    keys_and_values: list[Tensor] | None = None,
    attend_to_caches: Callable[..., Tensor] | None = None,
    **options: Any,
) -> Any:
    """Run attention on a packed row, or hand it to the sampler's `attend_to_caches`.

    While the sampler reads its prompts, it collects each layer's `keys_and_values`.
    """
    if attend_to_caches:
        return attend_to_caches(module, query, key, value, **options), None
    if keys_and_values is not None:
        keys_and_values.append(torch.cat([key, value]))
    eager = sys.modules[type(module).__module__].eager_attention_forward
    attend = eager if implementation == "eager" else AttentionInterface()[implementation]
    if packing is None:
        return attend(module, query, key, value, mask, **options)
    dtype = query.dtype
    if query.is_cpu:  # on a CPU, attention is slower in bfloat16
        query, key, value = query.float(), key.float(), value.float()
    sizes = [rows * width for rows, width in packing.blocks]
    spread = (
        states.transpose(1, 2).flatten(0, 1).index_select(0, packing.into_blocks).split(sizes)
        for states in (query, key, value)
    )
    outputs = []
    for (rows, width), *block in zip(packing.blocks, *spread, strict=True):
        window, mask = options.get("sliding_window") or width, None
        if implementation == "eager" or window < width:
            hidden = query.new_full((width, width), torch.finfo(query.dtype).min)
            mask = (hidden.triu(1) + hidden.tril(-window))[None, None]
        as_rows = (states.unflatten(0, (rows, width)).transpose(1, 2) for states in block)
        outputs.append(attend(module, *as_rows, mask, **options)[0].flatten(0, 1))
    return torch.cat(outputs).index_select(0, packing.out_of_blocks)[None].to(dtype), None


for _name in ("sdpa", "eager"):
    AttentionInterface.register(_PREFIX + _name, partial(_attend, _name))
    AttentionMaskInterface.register(_PREFIX + _name, AttentionMaskInterface()[_name])
