"""The built-in sampler.

It has its own loop because `generate` applies top-k and the model's generation config,
and shares one random stream between rows.
"""

import inspect
import random
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.drawing import pick
from unbraid.model.passes import embed
from unbraid.progress import track
from unbraid.sampling.interface import Completion, Request


class TransformersSampler:
    def __init__(self, model: PreTrainedModel, end_ids: Sequence[int], batch_size: int) -> None:
        self._model = model
        self._end_ids = set(end_ids)
        self._batch_size = batch_size
        # transformers renamed this argument within the versions that we support.
        arguments = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"

    def sample(self, requests: Sequence[Request], max_new_tokens: int) -> list[Completion]:
        order = sorted(range(len(requests)), key=lambda i: len(requests[i].prompt_ids))
        responses: dict[int, list[int]] = {}
        for start in track(range(0, len(order), self._batch_size), "sampling"):
            rows = order[start : start + self._batch_size]
            drawn = self._sample_batch([requests[i] for i in rows], max_new_tokens)
            responses.update(zip(rows, drawn, strict=True))
        return [Completion(ids, ids[-1] in self._end_ids) for _, ids in sorted(responses.items())]

    @torch.inference_mode()
    def _sample_batch(self, requests: Sequence[Request], max_new_tokens: int) -> list[list[int]]:
        device = self._model.device
        streams = [random.Random(request.seed) for request in requests]
        responses: list[list[int]] = [[] for _ in requests]
        live = list(range(len(requests)))
        embeddings, mask = self._embed_prompts(requests)
        cache = None
        for _ in range(max_new_tokens):
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -embeddings.shape[1] :]
            output = self._model(
                inputs_embeds=embeddings,
                attention_mask=mask,
                position_ids=positions,
                use_cache=True,
                logits_to_keep=1,
                **{self._cache_name: cache},
            )
            cache = output[self._cache_name]
            uniforms = torch.tensor([streams[row].random() for row in live], dtype=torch.float64)
            tokens = pick(output.logits[:, -1].double().softmax(-1), uniforms)
            going = []
            for place, (row, token) in enumerate(zip(live, tokens.tolist(), strict=True)):
                responses[row].append(token)
                if token not in self._end_ids:
                    going.append(place)
            if not going:
                break
            if len(going) < len(live):
                kept = torch.tensor(going, device=device)
                cache.batch_select_indices(kept)
                tokens, mask, live = tokens[kept], mask[kept], [live[place] for place in going]
            embeddings = self._model.get_input_embeddings()(tokens[:, None])
            mask = torch.cat([mask, torch.ones_like(mask[:, :1])], dim=1)
        return responses

    def _embed_prompts(self, requests: Sequence[Request]) -> tuple[Tensor, Tensor]:
        """Embeddings padded on the left, and their mask."""
        device = self._model.device
        prompts = [request.prompt_ids for request in requests]
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(p)) + p for p in prompts], device=device)
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device)
        unshifted = torch.zeros_like(self._model.get_input_embeddings()(ids[0, 0]))
        shifts = torch.stack([unshifted if r.shift is None else r.shift for r in requests])
        last = torch.full((len(prompts),), width - 1, device=device)
        return embed(self._model, ids, last, shifts), mask
