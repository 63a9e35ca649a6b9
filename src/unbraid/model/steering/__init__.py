"""Asking for a strategy: by callers, by rejection, and in the trials of every method."""
