"""Axes that are learnt from a few labels. `session.py` is the start."""
