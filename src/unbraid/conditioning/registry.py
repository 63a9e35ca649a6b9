"""The values of `train.conditioner`. Classes are given by name, so that a plan needs no torch."""

CONDITIONERS = {
    "embedding_shift": "unbraid.conditioning.embedding_shift:EmbeddingShift",
    "extra_position": "unbraid.conditioning.extra_position:ExtraPosition",
    "layer_vectors": "unbraid.conditioning.layer_vectors:LayerVectors",
    "adapter_gates": "unbraid.conditioning.adapter_gates:AdapterGates",
}
