"""A toy model in which everything is exact. docs/paper.md states what these modules check."""
