"""The guided generator: a small head that reweights the frozen model's next token."""
