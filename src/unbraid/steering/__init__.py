"""Using a trained factorization: what `unbraid.load` returns."""

MAX_NEW_TOKENS = 256
