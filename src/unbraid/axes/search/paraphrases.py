"""Which of some fixed sentences say the same."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from unbraid.axes.features import Array
from unbraid.errors import UserError

logger = logging.getLogger(__name__)
FEWEST_WORDS, LEAST_COSINE = 4, 0.35
# From sentences to their embeddings. It raises UserError where no encoder is to be had.
Embed = Callable[[Sequence[str]], Array]


def paraphrases(sentences: Sequence[str], embed: Embed) -> list[int]:
    """A number for each sentence, from 0, which its paraphrases share."""
    numbers = np.arange(len(sentences))
    prose = [n for n, each in enumerate(sentences) if _is_prose(each)]
    if len(prose) > 1:
        try:
            vectors = embed([sentences[n] for n in prose])
        except UserError as error:
            logger.warning("Values that say the same in other words stay apart. %s", error)
        else:
            clustering = AgglomerativeClustering(
                None, metric="cosine", linkage="average", distance_threshold=1 - LEAST_COSINE
            )
            numbers[prose] = len(sentences) + clustering.fit_predict(vectors)
    return list(map(int, np.unique(numbers, return_inverse=True)[1]))


def _is_prose(sentence: str) -> bool:
    """Lines of code and of arithmetic all look alike to a sentence encoder."""
    words = sentence.split()
    return sum(map(str.isalpha, words)) >= max(FEWEST_WORDS, 0.6 * len(words))
