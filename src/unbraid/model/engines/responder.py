"""Generate responses as table rows: on vLLM where it matches our model, else on transformers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.defaults import TOKENS_PER_PASS
from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.batches import Example, collate
from unbraid.model.backbone.loading import Loading
from unbraid.model.backbone.logits import MAX_GAP, token_losses
from unbraid.model.backbone.text import decode_response, end_token_ids
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.gpus import visible_gpus
from unbraid.model.engines.interface import Completion, Draw, Ending, Guidance, Recorder, Request
from unbraid.model.engines.vllm_environment import vllm_python
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.engines.with_vllm import (
    Engine,
    NoAdapters,
    VllmSampler,
    vllm_applies,
    vllm_applies_whole,
)
from unbraid.settings.schema import Vllm
from unbraid.storage.tables import Row

logger = logging.getLogger(__name__)
CHECKED_RESPONSES, CHECKED_TOKENS = 4, 16  # to compare vLLM with the generator
# A `Redraw` that takes responses as rows.
RedrawRows = Callable[[Sequence[tuple[Draw, Row]]], Sequence[Draw]]


class Responder:
    """Samples on a vLLM `engine` if there is one, and otherwise in this process."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        batch_size: int,
        engine: Engine | None = None,
        stop: Sequence[str] = (),
        keeps_scores: bool = False,
        on_leaving_vllm: Callable[[], object] | None = None,
        tokens_per_pass: int = TOKENS_PER_PASS,
    ) -> None:
        self._tokens_per_pass = tokens_per_pass
        self._keeps_scores, self._on_leaving_vllm = keeps_scores, on_leaving_vllm
        self._tokenizer, self._batch_size, self._engine = tokenizer, batch_size, engine
        self._stop, self._is_checked = stop, False

    def respond(
        self,
        model: PreTrainedModel | PeftModel,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | Guidance | None = None,
        recorder: Recorder | None = None,
        redraw: RedrawRows | None = None,
    ) -> list[Row]:
        """Return a row for each request's first draw. On vLLM, a `recorder` gets nothing."""
        on_passes = condition if isinstance(condition, Condition) else None
        if self._engine and on_passes and not vllm_applies(on_passes):
            self._leave_vllm("vLLM cannot apply this conditioner")
        if self._engine and isinstance(model, PeftModel) and not vllm_applies_whole(model):
            self._leave_vllm("vLLM would apply only a part of this architecture's adapter")
        asked = _with_extra_position(requests, on_passes)

        def again(ended: Sequence[tuple[Draw, Completion]]) -> Sequence[Draw]:
            return redraw([(draw, self._row(each)) for draw, each in ended]) if redraw else []

        try:
            if self._engine and isinstance(model, PeftModel) and requests and not self._is_checked:
                self._check_vllm(model, requests, on_passes)
        except NoAdapters:
            self._leave_vllm("vLLM takes no adapter for this architecture")
        how = asked, max_new_tokens, greedy, condition, again if redraw else None
        if self._engine:
            completions = self._on_vllm(model).sample(*how)
        else:
            sampler = TransformersSampler(
                unwrap(model),
                self._ending(model),
                self._batch_size,
                self._keeps_scores,
                recorder,
                self._tokens_per_pass,
            )
            completions = sampler.sample(*how)
        return list(map(self._row, completions))

    def _row(self, completion: Completion) -> Row:
        ids, finished = completion.response_ids, completion.finished
        row: Row = {"response": self.text(ids, finished), "response_ids": ids, "finished": finished}
        row |= {"log_weight": completion.log_weight} if completion.log_weight else {}
        return row | ({"sampler_scores": completion.scores} if completion.scores else {})

    def text(self, ids: list[int], finished: bool) -> str:
        return decode_response(self._tokenizer, ids, finished, self._stop)

    def without_vllm(self) -> "Responder":
        return Responder(self._tokenizer, self._batch_size, None, self._stop)

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    @torch.no_grad()
    def _check_vllm(
        self, model: PeftModel, requests: Sequence[Request], condition: Condition | None
    ) -> None:
        """Leave vLLM unless its log-probabilities match ours. It can skip weights silently."""
        self._is_checked, sampler = True, self._on_vllm(model)
        requests = [replace(request, temperature=1.0) for request in requests[:CHECKED_RESPONSES]]
        condition = condition and condition.select(slice(CHECKED_RESPONSES))
        asked = _with_extra_position(requests, condition)
        drawn = sampler.with_log_probs(asked, CHECKED_TOKENS, False, condition)
        examples = [Example(r.prompt_ids, ids) for r, (ids, _) in zip(requests, drawn, strict=True)]
        batch = collate(examples, model.device)
        on_vllm = torch.tensor([value for _, log_probs in drawn for value in log_probs])
        here = -token_losses(unwrap(model), batch, condition)[batch.in_response].cpu()
        if (gap := float((here - on_vllm).abs().mean())) > MAX_GAP:
            self._leave_vllm(
                f"vLLM's log-probabilities differ from the generator's by {gap:.2f} nats a token"
            )

    def _leave_vllm(self, why: str) -> None:
        logger.warning("%s, so transformers runs it.", why)
        self.close()
        self._engine = None
        if self._on_leaving_vllm:
            self._on_leaving_vllm()

    def end_tokens(self, model: PreTrainedModel) -> list[int]:
        return end_token_ids(model, self._tokenizer)

    def _ending(self, model: PreTrainedModel | PeftModel) -> Ending:
        return Ending(self.end_tokens(unwrap(model)), self._stop, self._tokenizer)

    def _on_vllm(self, model: PreTrainedModel | PeftModel) -> VllmSampler:
        assert self._engine
        return VllmSampler(self._engine, model, self._ending(model))


def _with_extra_position(
    requests: Sequence[Request], condition: Condition | None
) -> Sequence[Request]:
    """Repeat each prompt's last token, if the conditioner gives z a position of its own."""
    if condition and condition.conditioner.adds_a_position:
        return [replace(r, prompt_ids=[*r.prompt_ids, r.prompt_ids[-1]]) for r in requests]
    return requests


def vllm_engine(
    vllm: Vllm | None,
    base: Path,
    loading: Loading,
    lora_rank: int | None = None,
    guide: Path | None = None,
) -> Engine | None:
    """Make an engine from the `vllm` settings, if there are any.

    An adapter needs `lora_rank`, and a guide its model's folder.
    Load any other weights first, since vLLM takes a share of the GPU memory that is free now.
    """
    if vllm is None:
        return None
    options: dict[str, Any] = {
        "model": str(base.absolute()),
        "skip_tokenizer_init": True,
        "load_format": "safetensors",
        "trust_remote_code": loading.trust_remote_code,
        "tensor_parallel_size": vllm["tensor_parallel"],
        "max_model_len": -1,  # as long as fits
        # In float32, the Gumbel noise is too coarse to draw rare tokens correctly.
        "use_fp64_gumbel": True,
    }
    if loading.device.type == "cuda":
        # The precision is left to vLLM: its GPU kernels for adapters take only 16 bits.
        free, total = torch.cuda.mem_get_info(loading.device)
        options["gpu_memory_utilization"] = vllm["memory_share"] * free / total
    elif visible_gpus():  # which vLLM's own torch may be able to use
        options["gpu_memory_utilization"] = vllm["memory_share"]
    else:
        options |= {"dtype": str(loading.dtype).removeprefix("torch."), "enforce_eager": True}
        # The CPU build stops altogether if it has to read a seeded request's prompt in chunks.
        options["enable_chunked_prefill"] = False
    python = vllm_python(vllm["python"], vllm["requirements"])
    return Engine(python, options | vllm["options"], lora_rank, guide, loading.device.index)
