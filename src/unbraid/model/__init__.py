"""All that needs torch: running a model, training a factorization of it, and steering it."""
