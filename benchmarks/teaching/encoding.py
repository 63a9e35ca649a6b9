"""The sentence encoder of these benchmarks."""

from functools import cache

from unbraid.axes.evidence.encoder import Encoder, load_encoder

ENCODER = "Xenova/all-MiniLM-L6-v2"


@cache
def remembering_encoder() -> Encoder:
    """Return the encoder, made to encode each text once however many runs read that text."""
    encoder = load_encoder(ENCODER)
    encoder._vector = cache(encoder._vector)
    return encoder
