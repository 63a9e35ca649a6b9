"""Whether samples really come from the model that scored them."""

import math
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

# An exact sampler lands beyond this about once in 16,000 runs.
CALIBRATION_LIMIT = 4.0
# Nats per token by which a sampler and the scoring pass may disagree in bfloat16.
ROUNDING = 1e-3
NOT_SAMPLED_HERE = (
    "These responses were not sampled here. The fidelity checks (marginal_kl and the calibration) "
    "hold only for this model's own samples, at temperature 1."
)


def calibration(scores: Iterable[pa.Table]) -> float:
    """Return sum(surprisal - entropy) / sqrt(sum(variance of surprisal)) over the sampled tokens.

    This is about standard normal for an exact sampler. A lower temperature or truncation makes it
    negative. Rounding does too, so it is allowed for: otherwise any large sample would fail.
    """
    tokens = 0
    totals = dict.fromkeys(["surprisal", "entropy", "surprisal_variance"], 0.0)
    for part in scores:
        tokens += len(pc.list_flatten(part["surprisal"]))
        for column in totals:
            totals[column] += pc.sum(pc.list_flatten(part[column]), min_count=0).as_py()
    surprisal, entropy, variance = totals.values()
    spread = math.sqrt(variance + (ROUNDING * tokens) ** 2)
    return (surprisal - entropy) / spread if variance else 0.0
