"""Rules that a person can read: their terms, their names and their regular expressions."""
