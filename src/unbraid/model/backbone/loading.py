"""Loading the base model, which is an ordinary Hugging Face folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import torch
import transformers
from packaging.version import Version
from safetensors import SafetensorError
from tokenizers import Tokenizer
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    PretrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from unbraid.errors import UserError, first_line
from unbraid.model.backbone.products import cpu_has_bfloat16, onednn_is_faster, use_onednn
from unbraid.model.engines.gpus import visible_gpus
from unbraid.settings.schema import Compute

logger = logging.getLogger(__name__)
CPU = torch.device("cpu")
LARGE_BYTES = 10**8
FIXED_IN = Version("5.27")
PROBE = "Let's add 12345 and x_1, café.\n\n    def f(): pass"


@dataclass(frozen=True)
class Loading:
    """Where and in what precision a model is loaded."""

    device: torch.device = CPU
    dtype: torch.dtype = torch.float32
    trust_remote_code: bool = False
    downcasts_large_models: bool = False  # to bfloat16, which gains nothing on a small one

    @classmethod
    def named(cls, device: str, precision: str, trust_remote_code: bool) -> Loading:
        if device.startswith("cuda") and not torch.cuda.is_available():
            message = f"device is {device}, but torch finds no CUDA device. Set device to auto."
            raise UserError(message)
        if ":" in device and int(device.partition(":")[2]) >= (count := torch.cuda.device_count()):
            raise UserError(f"There is no {device}. The last CUDA device is cuda:{count - 1}.")
        on_gpu = device != "cpu" and torch.cuda.is_available()
        if device == "auto" and not on_gpu and visible_gpus():
            logger.warning(
                "This machine has a GPU, but torch %s cannot use it, so the CPU does the work. "
                "Install a CUDA build of torch that suits the driver.",
                torch.__version__,
            )
        if precision == "auto":
            has_bfloat16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
            precision = "bfloat16" if has_bfloat16 else "float32"
        chosen = torch.device("cuda" if device == "auto" else device) if on_gpu else CPU
        if on_gpu:
            # cuDNN's attention builds a plan for each new shape, and nearly every pass has one.
            # This is for the whole process, since gradient checkpointing repeats a pass later.
            torch.backends.cuda.enable_cudnn_sdp(False)
        logger.debug("device: %s, %s, threads: %d", chosen, precision, torch.get_num_threads())
        return cls(chosen, getattr(torch, precision), trust_remote_code)

    @classmethod
    def of(cls, compute: Compute) -> Loading:
        """Follow the `compute` settings. A CPU may then use bfloat16 for a large model."""
        named = cls.named(compute["device"], compute["precision"], compute["trust_remote_code"])
        may_choose = compute["precision"] == "auto" and named.device == CPU
        return replace(named, downcasts_large_models=may_choose and cpu_has_bfloat16())

    def dtype_for(self, folder: Path) -> torch.dtype:
        size = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        return torch.bfloat16 if self.downcasts_large_models and size > LARGE_BYTES else self.dtype


PLAIN = Loading()


def load_base(
    folder: Path, loading: Loading = PLAIN
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    with _as_user_errors(folder):
        model = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=loading.dtype_for(folder),
            use_safetensors=True,
            trust_remote_code=loading.trust_remote_code,
        )
    check_attention(model.config)
    if onednn_is_faster():
        use_onednn(model)
    return model.to(loading.device).eval(), load_tokenizer(folder, loading.trust_remote_code)


def load_outline(
    folder: Path, loading: Loading = PLAIN
) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    """Load a model's config and shapes without its weights, which is fast and needs no memory."""
    trust = loading.trust_remote_code
    with _as_user_errors(folder), torch.device("meta"):
        config = AutoConfig.from_pretrained(folder, trust_remote_code=trust)
        model = AutoModelForCausalLM.from_config(config, trust_remote_code=trust)
        if (folder / "generation_config.json").exists():
            model.generation_config = GenerationConfig.from_pretrained(folder)
        if not any(folder.glob("*.safetensors")):
            raise ValueError("it has no safetensors file, and pickled weights are never read")
    check_attention(model.config)
    return model, load_tokenizer(folder, trust)


def embedding_table(model: PreTrainedModel) -> torch.Tensor:
    return cast(torch.Tensor, model.get_input_embeddings().weight).detach()


def load_tokenizer(folder: Path, trust_remote_code: bool) -> PreTrainedTokenizerBase:
    with _as_user_errors(folder):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    check_tokenizer(tokenizer, folder)
    return tokenizer


@contextmanager
def _as_user_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise UserError(
                f"The model in {folder} needs to run code of its own. If you trust that code, "
                "pass --trust-remote-code, or trust_remote_code=True to unbraid.load."
            ) from error
        raise UserError(
            f"{folder} does not load ({first_line(error)}). The base must be a causal language "
            "model with safetensors weights and a tokenizer."
        ) from error


def check_attention(config: PretrainedConfig) -> None:
    """Refuse a model whose attention an older transformers silently computes wrongly."""
    if _is_old() and getattr(config.get_text_config(), "attn_logit_softcapping", None):
        raise _refusal("leaves out this model's soft cap on attention")


def check_tokenizer(tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
    """Refuse a tokenizer that an older transformers silently builds wrongly."""
    if _is_old() and (file := folder / "tokenizer.json").is_file():
        stored = Tokenizer.from_file(str(file)).encode(PROBE, add_special_tokens=False).ids
        if tokenizer.encode(PROBE, add_special_tokens=False) != stored:
            raise _refusal("splits text otherwise than this model's tokenizer.json does")


def _is_old() -> bool:
    return Version(transformers.__version__) < FIXED_IN


def _refusal(fault: str) -> UserError:
    return UserError(
        f"transformers {transformers.__version__} {fault}. "
        f"Run: pip install 'transformers>={FIXED_IN}'"
    )
