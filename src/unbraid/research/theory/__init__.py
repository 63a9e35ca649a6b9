"""A toy model in which everything is exact. docs/paper.md proves what these modules check."""
