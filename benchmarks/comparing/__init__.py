"""How well comparisons of models and steps work, and what they cost."""
