"""The benchmark and the theory. Nothing but the pipeline imports them."""
