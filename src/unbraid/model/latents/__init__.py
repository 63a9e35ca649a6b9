"""What z is. `base.py` has the contract, and `registry.py` the list."""
