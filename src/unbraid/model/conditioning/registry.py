"""The values of `train.conditioner`. Classes are given by name, so that a plan needs no torch."""

CONDITIONERS = {
    "embedding_shift": "unbraid.model.conditioning.conditioners:EmbeddingShift",
    "extra_position": "unbraid.model.conditioning.conditioners:ExtraPosition",
    "layer_vectors": "unbraid.model.conditioning.conditioners:LayerVectors",
    "adapter_gates": "unbraid.model.conditioning.conditioners:AdapterGates",
}
