"""z at a position of its own, between the prompt and the response, as published."""

from unbraid.model.conditioning.embedding_shift import EmbeddingShift


class ExtraPosition(EmbeddingShift):
    """The generator starts away from the base model, which has never seen that position."""

    adds_a_position = True
