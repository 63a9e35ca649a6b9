"""Factor a frozen language model into a router and a generator.

Public are the names below, the workflow, its config keys and the files it writes.
Every module of this package is private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unbraid.errors import UserError

if TYPE_CHECKING:
    from unbraid.api import Discovery, discover, run
    from unbraid.model.exact import ExactModel
    from unbraid.model.steering.calls import Response
    from unbraid.model.trained import Model, load, load_exact

__version__ = "0.4.0"
__all__ = [
    "Discovery",
    "ExactModel",
    "Model",
    "Response",
    "UserError",
    "discover",
    "load",
    "load_exact",
    "run",
]
_MODULES = dict.fromkeys(["Discovery", "discover", "run"], "api") | {"ExactModel": "model.exact"}


def __getattr__(name: str) -> Any:
    """Import torch only for those who use a model."""
    if name not in __all__:
        raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
    return getattr(import_module(f"unbraid.{_MODULES.get(name, 'model.trained')}"), name)
