"""Sampling on vLLM, which pins its own torch and so runs in a process of its own."""

import hashlib
import json
import logging
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import torch
from peft import PeftModel
from safetensors.torch import save_file
from torch import Tensor
from transformers import PreTrainedModel

from unbraid.defaults import TOKENS_PER_PASS
from unbraid.errors import UserError
from unbraid.model.backbone.adapters import ADAPTER_FILE, save_adapter, unwrap
from unbraid.model.backbone.batches import Example
from unbraid.model.backbone.logits import score
from unbraid.model.conditioning.base import Condition
from unbraid.model.engines.interface import Completion, Draw, Ending, Guidance, Redraw, Request
from unbraid.model.engines.vllm_environment import vllm_variables
from unbraid.progress import track

logger = logging.getLogger(__name__)
WORKER = Path(__file__).with_name("vllm_worker.py")
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # the ranks that vLLM has kernels for
REQUESTS_AT_ONCE, MAX_ADAPTERS = 1024, 256


class NoAdapters(UserError):
    """vLLM runs this architecture, but not with an adapter."""


def vllm_applies_whole(adapted: PeftModel) -> bool:
    """Tell whether vLLM applies all of this adapter. It skips experts and multimodal wrappers."""
    config = unwrap(adapted).config
    return not adapted.active_peft_config.target_parameters and config.get_text_config() is config


def vllm_applies(condition: Condition) -> bool:
    if condition.conditioner.is_an_adapter:
        return len(set(condition.row_keys())) <= MAX_ADAPTERS
    return condition.conditioner.changes_only_prompt_embeddings


class Engine:
    """One vLLM process, started at the first request."""

    def __init__(
        self,
        python: Path,
        options: Mapping[str, Any],
        lora_rank: int | None,
        guide: Path | None = None,
        gpu: int | None = None,
    ) -> None:
        self._python, self._options, self._guide, self._gpu = python, dict(options), guide, gpu
        if lora_rank:
            rank = next((size for size in LORA_RANKS if size >= lora_rank), lora_rank)
            self._options |= {"enable_lora": True, "max_lora_rank": rank}
            self._options["enable_prompt_embeds"] = True
        self._resources = ExitStack()
        self.folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        self._processes = self._resources.enter_context(ExitStack())
        self._pipes: tuple[IO[str], IO[str]] | None = None
        self._adapters: dict[str, int] = {}

    def add_adapter(self, adapted: PeftModel, replaced: Mapping[str, Tensor]) -> tuple[int, str]:
        """Save the adapter's current weights for vLLM, and return their id and folder."""
        # Without this list vLLM also wraps the embedding layer, which fails when a step has both
        # prompt embeddings and tokens.
        layers = {name.rpartition(".")[2] for name in adapted.targeted_module_names}
        self._options.setdefault("lora_target_modules", sorted(layers))
        save_adapter(adapted, latest := self.folder / "latest", replaced=replaced)
        contents = hashlib.sha256((latest / ADAPTER_FILE).read_bytes()).hexdigest()
        if contents not in self._adapters:
            self._adapters[contents] = len(self._adapters) + 1
            latest.rename(self.folder / contents)
        return self._adapters[contents], str(self.folder / contents)

    def decode_responses(self) -> None:
        """Have vLLM load the tokenizer, which it needs to see stop strings."""
        self._options["skip_tokenizer_init"] = False

    def ask(self, message: Mapping[str, Any]) -> Any:
        """Send a message to the worker, starting it if need be, and return its answer."""
        if self._pipes is None:
            logger.info("Starting vLLM.")
            self._pipes = self._start()
            self.ask(self._options)
        questions, answers = self._pipes
        with suppress(BrokenPipeError, ValueError):  # the worker has stopped
            print(json.dumps(message), file=questions, flush=True)
        if line := answers.readline():
            return json.loads(line)
        self._processes.close()  # wait until it has written all of its output
        output = (self.folder / "output").read_text(errors="replace")
        logger.debug("vLLM's output:\n%s", output)
        # The first error is the cause. The others follow from it in vLLM's other processes.
        errors = re.sub(r".*\bWARNING\b.*", "", output)
        causes = re.findall(r"\b\w*(?:Error|Exception): .+", errors) or ["it gave no reason"]
        raise (NoAdapters if "does not support LoRA" in causes[0] else UserError)(
            f"vLLM stopped ({causes[0][:300].rstrip('.')}). Change the settings under `vllm`, "
            "or set sampler to transformers."
        )

    def close(self) -> None:
        self._resources.close()

    def _start(self) -> tuple[IO[str], IO[str]]:
        read_end, write_end = os.pipe()
        variables = vllm_variables(self._python, self.folder, self._guide, self._gpu)
        with (self.folder / "output").open("w") as output:
            process = subprocess.Popen(
                [self._python, "-P", WORKER, str(write_end)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[write_end],
                env=variables,
                text=True,
            )
        os.close(write_end)
        self._processes.callback(_stop, process)
        assert process.stdin
        return process.stdin, self._resources.enter_context(os.fdopen(read_end))


def _stop(process: subprocess.Popen[str]) -> None:
    try:
        process.communicate(timeout=30)  # closing its input ends the worker
    except subprocess.TimeoutExpired:
        process.kill()


class VllmSampler:
    def __init__(self, engine: Engine, model: PreTrainedModel | PeftModel, ending: Ending) -> None:
        self._engine, self._ending = engine, ending
        if ending.stop:
            engine.decode_responses()
        self._adapted = model if isinstance(model, PeftModel) else None
        self._model = unwrap(model)

    def sample(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool = False,
        condition: Condition | Guidance | None = None,
        redraw: Redraw | None = None,
    ) -> list[Completion]:
        """Sample as the built-in sampler does, except that further draws come in rounds."""
        draws = [*map(Draw, range(len(requests))), *(redraw([]) if redraw else [])]
        done: dict[int, Completion] = {}
        # Only a choice among draws needs their weights, which cost a pass of our own.
        weighs = isinstance(condition, Guidance) and bool(redraw) and not greedy
        while draws:
            rows, asked = [e.request for e in draws], [e.as_request(requests) for e in draws]
            adapted = condition.select(rows) if isinstance(condition, Condition) else None
            guided = (
                [*map(condition.vllm_arguments, rows)] if isinstance(condition, Guidance) else None
            )
            drawn = self.with_log_probs(asked, max_new_tokens, greedy, adapted, weighs, guided)
            weights = self._log_weights(asked, drawn) if weighs else [0.0] * len(drawn)
            ended = [
                (draw, Completion(ids, self._ending.is_reached(ids), log_weight=weight))
                for draw, (ids, _), weight in zip(draws, drawn, weights, strict=True)
            ]
            done |= {draw.request: each for draw, each in ended if not draw.attempt}
            draws = list(redraw(ended)) if redraw else []
        return [done[number] for number in range(len(requests))]

    def _log_weights(
        self, requests: Sequence[Request], drawn: Sequence[tuple[list[int], list[float]]]
    ) -> list[float]:
        examples = [Example(r.prompt_ids, ids) for r, (ids, _) in zip(requests, drawn, strict=True)]
        scores = zip(score(self._model, examples, TOKENS_PER_PASS), drawn, strict=True)
        return [-sum(base["surprisal"]) - sum(guided) for base, (_, guided) in scores]

    def with_log_probs(
        self,
        requests: Sequence[Request],
        max_new_tokens: int,
        greedy: bool,
        condition: Condition | None,
        wanted: bool = True,
        extra_args: Sequence[dict[str, Any]] | None = None,
    ) -> list[tuple[list[int], list[float]]]:
        """Sample each response's ids, and their log-probabilities on vLLM if those are `wanted`."""
        drawn: dict[int, Any] = {}
        for rows in track(_batches(len(requests), condition), "sampling"):
            batch = [requests[row] for row in rows]
            selected = condition and condition.select(rows)
            replaced = {}
            if selected and selected.conditioner.is_an_adapter:
                replaced = selected.conditioner.as_adapter(self._model, selected.vectors[0])
                selected = None
            message = {
                "prompts": [request.prompt_ids for request in batch],
                "seeds": [request.seed for request in batch],
                "temperatures": [0.0 if greedy else request.temperature for request in batch],
                "extra_args": [extra_args[row] if extra_args else None for row in rows],
                "embeddings": selected and self._embeddings(batch, selected),
                "adapter": self._adapted and self._engine.add_adapter(self._adapted, replaced),
                "max_tokens": max_new_tokens,
                "stop_token_ids": list(self._ending.token_ids),
                "stop": list(self._ending.stop),
                "logprobs": 0 if wanted else None,
            }
            drawn.update(zip(rows, self._engine.ask(message), strict=True))
        return [drawn[row] for row in range(len(requests))]

    @torch.no_grad()
    def _embeddings(self, requests: Sequence[Request], condition: Condition) -> str:
        """Write the prompts' conditioned embeddings to a file, and return its path."""
        tokens = [
            (token, row, offset)
            for row, request in enumerate(requests)
            for offset, token in enumerate(request.prompt_ids, 1 - len(request.prompt_ids))
        ]
        ids, rows, offsets = torch.tensor(tokens, device=self._model.device).T[:, None]
        plain = self._model.get_input_embeddings()(ids)
        file = self._engine.folder / "embeddings.safetensors"
        with condition.applied(self._model, plain, rows, offsets) as embeddings:
            save_file({"embeddings": embeddings[0].cpu()}, file)
        return str(file)


def _batches(count: int, condition: Condition | None) -> list[list[int]]:
    """Split the rows into batches that each need only one adapter."""
    keys = [b""] * count
    if condition and condition.conditioner.is_an_adapter:
        keys = condition.row_keys()
    alike = defaultdict(list)
    for row, key in enumerate(keys):
        alike[key].append(row)
    size = REQUESTS_AT_ONCE
    return [rows[n : n + size] for rows in alike.values() for n in range(0, len(rows), size)]
