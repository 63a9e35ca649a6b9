"""The encoder that joins paraphrases. It imports torch only if the search asks it something."""

from collections.abc import Sequence

from unbraid.axes.features import Array
from unbraid.axes.search.paraphrases import Embed
from unbraid.extras import require_full_install


def sentence_encoder(name: str | None) -> Embed | None:
    def embed(sentences: Sequence[str]) -> Array:
        require_full_install("Joining them")
        from unbraid.model.backbone.embeddings import embeddings

        return embeddings(sentences, str(name)).numpy()

    return embed if name else None
