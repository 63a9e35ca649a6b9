"""Factor a frozen language model into a router and a generator.

The public surface is the workflow, its config keys and the files it writes.
Every module of this package is private and may change.
"""

__version__ = "0.1.0"
