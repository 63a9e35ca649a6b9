"""Every step of a guided run that uses the model, in one process, for `make gpu-check`.

The model may have random weights, since the axis is the parity of a response's first token.
"""

import random
import time
from collections.abc import Iterator, Sequence
from statistics import fmean

import torch
from transformers import PreTrainedModel

from unbraid.model.backbone.loading import embedding_table
from unbraid.model.backbone.step_features import StepFeatures
from unbraid.model.engines.interface import Ending, Request
from unbraid.model.engines.with_transformers import TransformersSampler
from unbraid.model.guiding.axis_values import AxisValues
from unbraid.model.guiding.feature_cache import FeatureRecorder
from unbraid.model.guiding.fitting import Responses, fit_head
from unbraid.model.guiding.guided import Guided
from unbraid.model.guiding.replay import strengths_within
from unbraid.model.steering.checking import Redrawing
from unbraid.storage.tables import Row

PER_PROMPT, PROMPT_TOKENS, REPLAYED = 8, 64, 128


def measure(model: PreTrainedModel, rows: int, tokens: int) -> Iterator[tuple[str, str]]:
    """Sample `rows` responses at once, fit a guide to them, and generate as many under it."""
    rng, vocabulary = random.Random(0), range(1, model.config.vocab_size)
    prompts = [rng.choices(vocabulary, k=PROMPT_TOKENS) for _ in range(rows // PER_PROMPT)]
    requests = [Request(prompts[seed // PER_PROMPT], seed) for seed in range(rows)]
    recorder, start = FeatureRecorder(tokens), time.perf_counter()
    drawn = TransformersSampler(model, Ending([]), rows, True, recorder, 8192).sample(
        requests, tokens
    )
    yield (
        "sampling, with scores and states",
        f"{rows * tokens / (time.perf_counter() - start):,.0f} tokens/s",
    )

    ids, features = [torch.tensor(e.response_ids) for e in drawn], recorder.by_request()
    chances = torch.eye(2)[torch.tensor([[each[0] % 2, 0] for each in ids])]

    def first(count: int) -> Responses:
        own = ids[:count], [torch.arange(tokens)] * len(ids[:count])
        return Responses(*own, StepFeatures.joined(features[:count]), chances[:count])

    start = time.perf_counter()
    head = fit_head(first(rows), [2, 1], [False] * 2, embedding_table(model), 0)
    strengths = torch.tensor(strengths_within(0.13, head, [first(REPLAYED)]), dtype=torch.float32)
    yield "fitting the head, and its strength", f"{time.perf_counter() - start:.0f} s"

    guided = Guided(model, AxisValues({"all": [2]}, {"all": 1}), head, strengths)
    guidance = guided.condition(torch.tensor([[0, 1]] * rows))
    sampler, seconds = TransformersSampler(model, Ending([]), rows, tokens_per_pass=8192), []
    for each in (None, guidance):
        start = time.perf_counter()
        sampler.sample(requests, tokens, False, each)
        seconds.append(time.perf_counter() - start)
    yield "steered speed, as a share of unsteered", f"{seconds[0] / seconds[1]:.2f}"

    def check(numbers: Sequence[int], responses: Sequence[Row]) -> list[Row]:
        return [row | {"is_hit": row["response_ids"][0] % 2 == 1} for row in responses]

    redrawing = Redrawing(requests, check, 1, 32)
    sampler.sample(
        requests, tokens, False, guidance, lambda ended: redrawing([(e, vars(c)) for e, c in ended])
    )
    control, draws = (
        fmean(row[name] for row in redrawing.chosen()) for name in ("is_hit", "draws")
    )
    yield "checked generation", f"control {control:.2f}, in {draws:.1f} draws"
    if model.device.type == "cuda":
        yield "peak memory", f"{torch.cuda.max_memory_allocated() / 1e9:.0f} GB"
