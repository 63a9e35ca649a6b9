"""Asking for a strategy: in the public calls, by rejection, and in the steering comparison."""
