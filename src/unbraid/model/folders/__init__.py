"""Models on disk: base models, factorizations and checkpoints."""
