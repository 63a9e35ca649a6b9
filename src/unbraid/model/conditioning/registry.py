"""The values of `train.conditioner`. Classes are given by name, so that a plan needs no torch."""

CONDITIONERS = {
    "embedding_shift": "unbraid.model.conditioning.embedding_shift:EmbeddingShift",
    "extra_position": "unbraid.model.conditioning.extra_position:ExtraPosition",
    "layer_vectors": "unbraid.model.conditioning.layer_vectors:LayerVectors",
    "adapter_gates": "unbraid.model.conditioning.adapter_gates:AdapterGates",
}
