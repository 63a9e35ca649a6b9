"""The kinds of trained latent z. `base.py` has the base class, and `registry.py` the list."""
