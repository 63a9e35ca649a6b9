"""Everything that needs torch: running a model, fitting a factorization of it, and steering it."""
