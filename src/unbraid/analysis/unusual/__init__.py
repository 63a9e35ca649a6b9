"""The most unusual responses of a table, and new groups of them. `listing.py` is the start."""
