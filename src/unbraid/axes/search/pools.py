"""Where most prompts have one response, similar prompts stand in for one."""

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from unbraid.axes.features import Array

POOL_SIZE = 4  # prompts
COMPARED = 1000  # of a prompt's last characters, since a system prompt comes first


def pools_of(texts: pl.Series, prompts: Array) -> Array:
    """Each response's pool, numbered from 0. `prompts` numbers the distinct `texts` likewise.

    Each prompt that has no pool yet starts one, with the most similar that have none either.
    """
    distinct = texts.gather(np.unique(prompts, return_index=True)[1])
    # Runs of characters suit any script.
    grams = TfidfVectorizer(
        analyzer="char", ngram_range=(4, 4), sublinear_tf=True, dtype=np.float32
    )
    rows = grams.fit_transform(distinct.str.tail(COMPARED) + "....")
    columns, pools = rows.T.tocsr(), np.full(len(distinct), -1)
    for prompt in range(len(distinct)):
        if pools[prompt] < 0:
            pools[prompt] = pools.max() + 1
            free = np.flatnonzero(pools < 0)
            likeness = (rows[prompt] @ columns).toarray()[0, free]
            pools[free[np.argsort(-likeness, kind="stable")[: POOL_SIZE - 1]]] = pools[prompt]
    return np.asarray(pools[prompts])
