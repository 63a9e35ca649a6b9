"""How z reaches the generator. `base.py` has the contract, and `registry.py` the list."""
