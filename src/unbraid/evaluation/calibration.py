"""Whether samples really come from the model that scored them."""

import math
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

# An exact sampler lands beyond this about once in 16,000 runs.
CALIBRATION_LIMIT = 4.0
NOT_SAMPLED_HERE = (
    "These responses were not sampled here. The fidelity checks (marginal_kl and the calibration) "
    "hold only for this model's own samples, at temperature 1."
)


def calibration(scores: Iterable[pa.Table]) -> float:
    """sum(surprisal - entropy) / sqrt(sum(variance of surprisal)), over all sampled tokens.

    About standard normal for an exact sampler. A lower temperature or truncation makes it negative.
    """
    totals = dict.fromkeys(["surprisal", "entropy", "surprisal_variance"], 0.0)
    for part in scores:
        for column in totals:
            totals[column] += pc.sum(pc.list_flatten(part[column]), min_count=0).as_py()
    surprisal, entropy, variance = totals.values()
    return (surprisal - entropy) / math.sqrt(variance) if variance else 0.0
