"""Readers, which give a response its value on an axis."""
