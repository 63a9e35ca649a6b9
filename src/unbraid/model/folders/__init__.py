"""Models on disk: base models, factorizations, guides and checkpoints."""
