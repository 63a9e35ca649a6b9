"""A sentence encoder in ONNX, which turns texts into vectors. It needs `unbraid[encoder]`."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from unbraid.axes.evidence.tokens import Array
from unbraid.errors import UserError, first_line
from unbraid.progress import track

EXAMPLE = "such as Xenova/all-MiniLM-L6-v2"
# The first of these that a model has is used. The first is several times as fast on a CPU.
MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER, POOLING = "tokenizer.json", "1_Pooling/config.json"
MOST_REMEMBERED = 100_000  # vectors
MOST_TOKENS = 128  # of one text; texts are sentences, so few are cut


class Encoder:
    """Maps texts to unit vectors. `load_encoder` gives one.

    Attributes:
        name: The model's name on the hub, or its folder.
        digest: A hash of the model's file, by which a taught axis knows its own encoder.
    """

    def __init__(self, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        model, tokenizer, pooling = _files_of(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(MOST_TOKENS)
            settings = json.loads(pooling.read_bytes()) if pooling else {}
            self._takes_the_first = bool(settings.get("pooling_mode_cls_token"))
            self.width = len(self._vector("A sentence."))
        except Exception as error:  # neither package has a narrower class
            raise UserError(
                f"{name} does not run as a sentence encoder ({first_line(error)}). "
                f"Take another, {EXAMPLE}."
            ) from error
        # One command reads a table's sentences several times: to learn, to describe and to count.
        self._remembered = lru_cache(MOST_REMEMBERED)(self._vector)
        with model.open("rb") as stream:
            self.name, self.digest = name, hashlib.file_digest(stream, "sha256").hexdigest()[:16]

    def encode(self, texts: Sequence[str]) -> Array:
        """Return [texts, width]."""
        # A short list is not worth a line of progress, and a reward function gives many such.
        tracked = track(texts, "encoding") if len(texts) > 5000 else texts
        vectors = list(map(self._remembered, tracked))
        return np.array(vectors, np.float32).reshape(-1, self.width)

    def _vector(self, text: str) -> Array:
        # One text at a time: a quantised model scales its activations by the whole batch, so in a
        # batch a text's vector would depend on its neighbours.
        ids = np.array([self._tokenizer.encode(text[: 16 * MOST_TOKENS]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": 1 + 0 * ids, "token_type_ids": 0 * ids}
        wanted = {each.name: inputs[each.name] for each in self._session.get_inputs()}
        states = np.atleast_2d(self._session.run(None, wanted)[0][0])
        vector = states[0] if self._takes_the_first else states.mean(0)
        return np.asarray(vector / max(np.linalg.norm(vector), 1e-9))


@cache
def load_encoder(name: str) -> Encoder:
    """Load an encoder from a folder or the hub. One that was downloaded needs no network again."""
    if not all(map(find_spec, ["onnxruntime", "tokenizers", "huggingface_hub"])):
        raise UserError(f"The encoder {name} needs an extra: pip install 'unbraid[encoder]'")
    return Encoder(name)


def _files_of(name: str) -> tuple[Path, Path, Path | None]:
    """Return the files of the model, the tokenizer and any pooling settings."""
    folder = Path(name) if os.path.isdir(name) else _downloaded(name)  # noqa: PTH112 (never raises)
    if not (model := _model_in(folder)):
        raise UserError(
            f"The encoder {name} lacks {TOKENIZER} or onnx/model.onnx. Take another, {EXAMPLE}."
        )
    return model, folder / TOKENIZER, folder / POOLING if (folder / POOLING).is_file() else None


def _model_in(folder: Path) -> Path | None:
    models = (folder / each for each in MODEL_FILES if (folder / TOKENIZER).is_file())
    return next(filter(Path.is_file, models), None)


def _downloaded(name: str) -> Path:
    from huggingface_hub import list_repo_files, snapshot_download, try_to_load_from_cache

    with suppress(ValueError):  # not a name that the hub could have
        known = try_to_load_from_cache(name, TOKENIZER)
        if isinstance(known, str) and _model_in(Path(known).parent):
            return Path(known).parent
    try:
        files = list_repo_files(name)
        model = [each for each in MODEL_FILES if each in files][:1]
        return Path(snapshot_download(name, allow_patterns=[*model, TOKENIZER, POOLING]))
    except Exception as error:  # the hub's client also raises its HTTP library's errors
        raise UserError(
            f"The encoder {name} is no folder, and the hub did not give it ({first_line(error)}). "
            f"Give a folder, or a name {EXAMPLE}."
        ) from error
