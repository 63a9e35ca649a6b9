"""Names that a language model writes for axes, each with its score. `writing.py` is the start."""
