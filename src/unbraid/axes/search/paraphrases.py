"""Unused by the search. It stays only while `library/searching.py` imports it."""

Embed = object
