"""The objective and the loops that minimise it."""
