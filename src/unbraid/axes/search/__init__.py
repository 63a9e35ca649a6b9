"""The search for axes in one group's responses. `axes/fitting.py` runs it."""
