"""From requests to the columns that every table of responses shares, on either sampler."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from unbraid.model.backbone.adapters import unwrap
from unbraid.model.backbone.loading import Loading
from unbraid.model.backbone.text import decode_response, end_token_ids
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.agreement import as_asked, disagreement
from unbraid.model.engines.gpus import visible_gpus
from unbraid.model.engines.interface import Ending, Request, Sampler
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


class Responder:
    """Samples on `engine` where there is one, and otherwise in this process."""

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        batch_size: int,
        engine: Engine | None = None,
        stop: Sequence[str] = (),
        keeps_scores: bool = False,
        on_leaving_vllm: Callable[[], object] | None = None,
    ) -> None:
        self._keeps_scores, self._on_leaving_vllm = keeps_scores, on_leaving_vllm
        self._tokenizer, self._batch_size, self._engine = tokenizer, batch_size, engine
        self._stop, self._is_checked = stop, False

    def respond(
        self,
        model: PreTrainedModel | PeftModel,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | None = None,
    ) -> list[Row]:
        if self._engine and condition and not vllm_applies(condition):
            self._leave_vllm("vLLM cannot apply this conditioner")
        if self._engine and isinstance(model, PeftModel) and not vllm_applies_whole(model):
            self._leave_vllm("vLLM would apply only a part of this architecture's adapter")
        try:
            if isinstance(model, PeftModel) and requests and not self._is_checked:
                self._check(model, requests, condition)
            asked = as_asked(requests, condition)
            completions = self._sampler(model).sample(asked, max_new_tokens, greedy, condition)
        except NoAdapters:
            self._leave_vllm("vLLM takes no adapter for this architecture")
            return self.respond(model, requests, max_new_tokens, greedy, condition)
        return [
            {
                "response": self.text(each.response_ids, each.finished),
                "response_ids": each.response_ids,
                "finished": each.finished,
            }
            | ({"sampler_scores": each.scores} if each.scores else {})
            for each in completions
        ]

    def text(self, ids: list[int], finished: bool) -> str:
        return decode_response(self._tokenizer, ids, finished, self._stop)

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    def _check(
        self, model: PeftModel, requests: Sequence[Request], condition: Condition | None
    ) -> None:
        self._is_checked, sampler = True, self._sampler(model)
        if isinstance(sampler, VllmSampler) and (
            why := disagreement(sampler, model, requests, condition)
        ):
            self._leave_vllm(why)

    def _leave_vllm(self, why: str) -> None:
        logger.warning("%s, so transformers runs it.", why)
        self.close()
        self._engine = None
        if self._on_leaving_vllm:
            self._on_leaving_vllm()

    def end_tokens(self, model: PreTrainedModel) -> list[int]:
        return end_token_ids(model, self._tokenizer)

    def _sampler(self, model: PreTrainedModel | PeftModel) -> Sampler:
        inner = unwrap(model) if isinstance(model, PeftModel) else model
        ending = Ending(self.end_tokens(inner), self._stop, self._tokenizer)
        if self._engine:
            return VllmSampler(self._engine, model, ending)
        return TransformersSampler(inner, ending, self._batch_size, self._keeps_scores)


def vllm_engine(
    vllm: Vllm | None, base: Path, loading: Loading, lora_rank: int | None = None
) -> Engine | None:
    """`lora_rank` is for a generator. Other weights must be loaded by now, to see what is left."""
    if vllm is None:
        return None
    options: dict[str, Any] = {
        "model": str(base.absolute()),
        "skip_tokenizer_init": True,
        "load_format": "safetensors",
        "trust_remote_code": loading.trust_remote_code,
        "tensor_parallel_size": vllm["tensor_parallel"],
        "max_model_len": -1,  # as long as fits
        # In float32, the noise that picks a token is too coarse for rare ones.
        "use_fp64_gumbel": True,
    }
    if loading.device.type == "cuda":
        # The precision is left to vLLM: its GPU kernels for adapters take only 16 bits.
        free, total = torch.cuda.mem_get_info()
        options["gpu_memory_utilization"] = vllm["memory_share"] * free / total
    elif visible_gpus():  # which vLLM's own torch may be able to use
        options["gpu_memory_utilization"] = vllm["memory_share"]
    else:
        options |= {"dtype": str(loading.dtype).removeprefix("torch."), "enforce_eager": True}
    python = vllm_python(vllm["python"], vllm["requirements"])
    return Engine(python, options | vllm["options"], lora_rank)
