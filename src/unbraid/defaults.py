"""Defaults that the command and the Python calls share. The command must not wait for torch."""

MAX_NEW_TOKENS = 256
