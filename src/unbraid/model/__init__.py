"""The base model, and the router, generator and posterior built on it."""
