"""The values of `train.conditioner`. Classes are given by name, so that a plan needs no torch."""

CONDITIONERS = {
    "embedding_shift": "unbraid.conditioning.embedding_shift:EmbeddingShift",
}
