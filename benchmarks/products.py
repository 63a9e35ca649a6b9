"""Whether oneDNN's private operator pays, against MKL limited to AVX2 as on AMD processors."""

import os
import time
from collections.abc import Iterator
from statistics import median

import torch
from settings import in_a_new_process

from unbraid.model.backbone.products import use_onednn

SHAPE, ROWS, ROUNDS = (576, 1536), 1024, 30  # SmolLM2-135M's MLP


def measure() -> Iterator[str]:
    for name, instructions in {"as it chooses": None, "limited to AVX2": "AVX2"}.items():
        ratio, _ = in_a_new_process(_ratio, instructions)
        yield f"| {name} | {ratio:.2f} |"


@torch.no_grad()
def _ratio(instructions: str | None) -> float:
    if instructions:
        os.environ["MKL_ENABLE_INSTRUCTIONS"] = instructions  # read at the first product
    x, layers = torch.randn(ROWS, SHAPE[0]), [torch.nn.Linear(*SHAPE, False) for _ in range(2)]
    use_onednn(layers[1])

    def seconds(layer: torch.nn.Module) -> float:
        start = time.perf_counter()
        layer(x)
        return time.perf_counter() - start

    return median(seconds(layers[0]) / seconds(layers[1]) for _ in range(ROUNDS))
