"""Factor a frozen language model into a router and a generator.

Public are the names below, the workflow, its config keys and the files it writes.
Every module of this package is private and may change.
"""

from typing import TYPE_CHECKING, Any

from unbraid.errors import UserError

if TYPE_CHECKING:
    from unbraid.api import Model, load

__version__ = "0.3.0"
__all__ = ["Model", "UserError", "load"]


def __getattr__(name: str) -> Any:
    """Import torch only for those who use a model."""
    if name not in __all__:
        raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
    from unbraid import api

    return getattr(api, name)
