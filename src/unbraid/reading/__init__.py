"""Reads users' prompts and responses. Start with `prompts.py` and `responses.py`."""
