"""The built-in sampler.

It has its own loop because `generate` applies top-k and the model's generation config,
and shares one random stream between rows.
"""

import inspect
import random
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.drawing import pick
from unbraid.model.passes import embed
from unbraid.progress import track
from unbraid.sampling.cache import make_room, seats
from unbraid.sampling.interface import Completion, Request


class TransformersSampler:
    def __init__(self, model: PreTrainedModel, end_ids: Sequence[int], batch_size: int) -> None:
        self._model = model
        self._end_ids = set(end_ids)
        self._batch_size = batch_size
        # transformers renamed this argument within the versions that we support.
        arguments = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"

    def sample(
        self, requests: Sequence[Request], max_new_tokens: int, greedy: bool = False
    ) -> list[Completion]:
        alike = _by_start(requests)
        responses: dict[int, list[int]] = {}
        order = [index for indices in alike for index in indices]
        start_of = {index: start for start, indices in enumerate(alike) for index in indices}
        for first in track(range(0, len(order), self._batch_size), "sampling"):
            rows = order[first : first + self._batch_size]
            starts = [start_of[row] for row in rows]
            drawn = self._sample_batch(
                [requests[indices[0]] for indices in alike[starts[0] : starts[-1] + 1]],
                [start - starts[0] for start in starts],
                [random.Random(requests[row].seed) for row in rows],
                max_new_tokens,
                greedy,
            )
            responses.update(zip(rows, drawn, strict=True))
        return [Completion(ids, ids[-1] in self._end_ids) for _, ids in sorted(responses.items())]

    @torch.inference_mode()
    def _sample_batch(
        self,
        starts: Sequence[Request],
        start_of: Sequence[int],
        streams: Sequence[random.Random],
        max_new_tokens: int,
        greedy: bool,
    ) -> list[list[int]]:
        """Responses that are the same so far share one row of the model's batch."""
        device = self._model.device
        responses: list[list[int]] = [[] for _ in streams]
        row_of = dict(enumerate(start_of))  # for each unfinished response
        embeddings, mask = self._embed_prompts(starts)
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
            if cache is None:
                cache = output[self._cache_name]
                make_room(cache, len(streams), max_new_tokens)
            uniforms = torch.tensor([streams[i].random() for i in row_of], dtype=torch.float64)
            logits = output.logits[list(row_of.values()), -1].float()
            tokens = (logits.argmax(1) if greedy else pick(logits.softmax(1), uniforms)).tolist()
            branch_of = {}
            for (i, row), token in zip(row_of.items(), tokens, strict=True):
                responses[i].append(token)
                if token not in self._end_ids:
                    branch_of[i] = row, token
            if not (branches := list(dict.fromkeys(branch_of.values()))):
                break
            seat_of = dict(zip(branches, seats([row for row, _ in branches]), strict=True))
            row_of = {i: seat_of[branch] for i, branch in branch_of.items()}
            branches.sort(key=seat_of.__getitem__)
            parents, next_tokens = torch.tensor(branches, device=device).T
            if [row for row, _ in branches] != list(range(len(mask))):
                cache.batch_select_indices(parents)
                mask = mask[parents]
            embeddings = self._model.get_input_embeddings()(next_tokens[:, None])
            mask = torch.cat([mask, torch.ones_like(mask[:, :1])], dim=1)
        return responses

    def _embed_prompts(self, requests: Sequence[Request]) -> tuple[Tensor, Tensor]:
        """Embeddings padded on the left, and their mask."""
        device = self._model.device
        prompts = [request.prompt_ids for request in requests]
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(p)) + p for p in prompts], device=device)
        mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device)
        unshifted = torch.zeros_like(self._model.get_input_embeddings()(ids[0, 0]), device="cpu")
        shifts = torch.stack(
            [unshifted if r.shift is None else r.shift.to(unshifted) for r in requests]
        )
        last = torch.full((len(prompts),), width - 1, device=device)
        return embed(self._model, ids, last, shifts.to(device)), mask


def _by_start(requests: Sequence[Request]) -> list[list[int]]:
    """Indices of the requests that have the same prompt and shift, shortest prompts first."""
    alike = defaultdict(list)
    for index, request in enumerate(requests):
        shift = b"" if request.shift is None else request.shift.numpy(force=True).tobytes()
        alike[len(request.prompt_ids), tuple(request.prompt_ids), shift].append(index)
    return [alike[start] for start in sorted(alike)]
