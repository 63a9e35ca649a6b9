"""Using a trained factorization: what `unbraid.load` returns."""
