"""A toy model in which everything is exact. docs/theory.md proves what these modules check."""
