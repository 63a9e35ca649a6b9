"""The built-in sampler.

It has its own loop because `generate` applies top-k and the model's generation config,
and shares one random stream between rows.
"""

import inspect
import random
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.model.backbone.passes import run_on
from unbraid.model.backbone.products import prepacked
from unbraid.model.backbone.reference import COLUMNS, scores_of
from unbraid.model.conditioning.base import Condition
from unbraid.model.drawing import pick
from unbraid.model.engines.cache import make_room, rows_that_fit, seats
from unbraid.model.engines.interface import Completion, Ending, Request
from unbraid.progress import track

# What a response starts from: its prompt's length, its prompt, and its z.
Start = tuple[int, tuple[int, ...], bytes]


class TransformersSampler:
    def __init__(
        self, model: PreTrainedModel, ending: Ending, batch_size: int, keeps_scores: bool = False
    ) -> None:
        self._keeps_scores = keeps_scores
        self._model = model
        self._ending = ending
        self._batch_size = batch_size
        # transformers renamed this argument within the versions that we support.
        arguments = inspect.signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in arguments else "past_key_values"

    def sample(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | None = None,
    ) -> list[Completion]:
        if condition:
            condition = replace(condition, vectors=condition.vectors.to(self._model.device))
        # Sorted, prompts of similar length share a batch, and equal ones stand together.
        starts = _starts(requests, condition)
        order = sorted(range(len(requests)), key=starts.__getitem__)
        longest = max((len(request.prompt_ids) for request in requests), default=0)
        size = min(self._batch_size, rows_that_fit(self._model, longest + max_new_tokens))
        completions: dict[int, Completion] = {}
        for first in track(range(0, len(order), size), "sampling"):
            rows = order[first : first + size]
            batch, selected = [requests[row] for row in rows], condition and condition.select(rows)
            with prepacked(self._model, max_new_tokens):
                drawn = self._sample_batch(batch, max_new_tokens, greedy, selected)
            completions.update(zip(rows, drawn, strict=True))
        return [completions[row] for row in range(len(requests))]

    @torch.inference_mode()
    def _sample_batch(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool,
        condition: Condition | None,
    ) -> list[Completion]:
        """Responses that are the same so far share one row of the model's batch."""
        device = self._model.device
        streams = [random.Random(request.seed) for request in requests]
        temperatures = torch.tensor([request.temperature for request in requests], device=device)
        responses: list[list[int]] = [[] for _ in streams]
        scores = torch.zeros(len(streams), len(COLUMNS), max_new_tokens, device=device)
        starts = _starts(requests, condition)
        leader_of = {start: i for i, start in enumerate(starts)}  # one request with that start
        first_row = {start: row for row, start in enumerate(leader_of)}
        row_of = {i: first_row[start] for i, start in enumerate(starts)}  # while it is unfinished
        leaders = list(leader_of.values())
        ids, mask = _padded_on_the_left([requests[i].prompt_ids for i in leaders], device)
        condition = condition and condition.select(leaders)
        cache = None
        for step in range(max_new_tokens):
            output = self._forward(ids, mask, cache, condition, step)
            if cache is None:
                cache = output[self._cache_name]
                make_room(cache, len(streams), max_new_tokens)
            uniforms = torch.tensor([streams[i].random() for i in row_of], dtype=torch.float64)
            logits = output.logits[list(row_of.values()), -1].float()
            logits /= temperatures[list(row_of), None]
            tokens = logits.argmax(1) if greedy else pick(logits.softmax(1), uniforms)
            if self._keeps_scores:
                columns = scores_of(logits.log_softmax(1), tokens)
                scores[list(row_of), :, step] = torch.stack(columns, 1)
            # Each distinct pair of a row and its next token gets a row in the next step.
            branch_of = {}
            for (i, row), token in zip(row_of.items(), tokens.tolist(), strict=True):
                responses[i].append(token)
                if not self._ending.is_reached(responses[i]):
                    branch_of[i] = row, token
            if not (branches := list(dict.fromkeys(branch_of.values()))):
                break
            seat_of = dict(zip(branches, seats([row for row, _ in branches]), strict=True))
            row_of = {i: seat_of[branch] for i, branch in branch_of.items()}
            branches.sort(key=seat_of.__getitem__)
            parents, next_tokens = torch.tensor(branches, device=device).T
            if [row for row, _ in branches] != list(range(len(mask))):
                cache.reorder_cache(parents)
                mask, condition = mask[parents], condition and condition.select(parents)
            ids = next_tokens[:, None]
            mask = torch.cat([mask, torch.ones_like(mask[:, :1])], dim=1)
        completions = []
        for response, its_scores in zip(responses, scores.cpu(), strict=True):
            kept = its_scores[:, : len(response)].tolist() if self._keeps_scores else None
            completions.append(Completion(response, self._ending.is_reached(response), kept))
        return completions

    def _forward(
        self, ids: Tensor, mask: Tensor, cache: Any, condition: Condition | None, step: int
    ) -> Any:
        (count, width), model = ids.shape, self._model
        embeddings = model.get_input_embeddings()(ids)
        rows = torch.arange(count, device=ids.device)[:, None].expand_as(ids)
        offsets = torch.arange(step + 1 - width, step + 1, device=ids.device).expand_as(ids)
        applied = condition and condition.applied(model, embeddings, rows, offsets)
        with applied or nullcontext(embeddings) as inputs:
            return run_on(
                model,
                ids,
                inputs,
                attention_mask=mask,
                position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -width:],
                use_cache=True,
                logits_to_keep=1,
                **{self._cache_name: cache},
            )


def _padded_on_the_left(
    prompts: Sequence[list[int]], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the padded ids and their attention mask."""
    width = max(map(len, prompts))
    ids = torch.tensor([[0] * (width - len(p)) + p for p in prompts], device=device)
    mask = torch.tensor([[0] * (width - len(p)) + [1] * len(p) for p in prompts], device=device)
    return ids, mask


def _starts(requests: Sequence[Request], condition: Condition | None) -> list[Start]:
    prompts = [tuple(request.prompt_ids) for request in requests]
    vectors = condition.row_keys() if condition else [b""] * len(requests)
    return list(zip(map(len, prompts), prompts, vectors, strict=True))
