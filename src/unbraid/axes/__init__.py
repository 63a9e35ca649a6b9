"""Axes: the choices that vary between responses to one prompt. `axes.py` has the fitted object."""
