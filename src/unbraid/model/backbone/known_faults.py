"""Refuse the models that an older transformers runs wrongly without any warning."""

from pathlib import Path

import transformers
from packaging.version import Version
from tokenizers import Tokenizer
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from unbraid.errors import UserError

FIXED_IN = Version("5.27")
PROBE = "Let's add 12345 and x_1, café.\n\n    def f(): pass"


def check_attention(config: PretrainedConfig) -> None:
    if _is_old() and getattr(config.get_text_config(), "attn_logit_softcapping", None):
        raise _refusal("leaves out this model's soft cap on attention")


def check_tokenizer(tokenizer: PreTrainedTokenizerBase, folder: Path) -> None:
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
