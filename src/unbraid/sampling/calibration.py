"""Whether samples really come from the model that scored them."""

import math
from collections.abc import Sequence

from unbraid.tables import Row

# An exact sampler lands beyond this about once in 16,000 runs.
CALIBRATION_LIMIT = 4.0


def calibration(scores: Sequence[Row]) -> float:
    """sum(surprisal - entropy) / sqrt(sum(variance of surprisal)), over all sampled tokens.

    About standard normal for an exact sampler. A lower temperature or truncation makes it negative.
    """
    surprisal, entropy, variance = (
        math.fsum(value for row in scores for value in row[column])
        for column in ("surprisal", "entropy", "surprisal_variance")
    )
    return (surprisal - entropy) / math.sqrt(variance) if variance else 0.0
