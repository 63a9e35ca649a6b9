"""Find the strategies in a language model's responses, compare them, and steer them.

Public are the names below, the command, the workflow, its config keys and the files it writes.
Every module of this package is private and may change.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from unbraid.errors import UserError
from unbraid.extras import require_full_install

if TYPE_CHECKING:
    from unbraid.api import discover, run
    from unbraid.axes.evidence.base import Evidence, Feature
    from unbraid.axes.readers.base import Reader
    from unbraid.example_table import example
    from unbraid.library.comparing import Comparison
    from unbraid.library.discovery import Discovery, load_axes
    from unbraid.model.steering.calls import Response
    from unbraid.model.trained import ExactModel, Model, load, load_exact
    from unbraid.trl_callback import StrategyCallback as StrategyCallback

__version__ = "0.6.0"
# StrategyCallback is public too, but `from unbraid import *` must not need TRL.
__all__ = [
    "Comparison",
    "Discovery",
    "Evidence",
    "ExactModel",
    "Feature",
    "Model",
    "Reader",
    "Response",
    "UserError",
    "discover",
    "example",
    "load",
    "load_axes",
    "load_exact",
    "run",
]
_MODULES = {
    "api": ["discover", "run"],
    "axes.evidence.base": ["Evidence", "Feature"],
    "axes.readers.base": ["Reader"],
    "example_table": ["example"],
    "library.comparing": ["Comparison"],
    "library.discovery": ["Discovery", "load_axes"],
    "model.steering.calls": ["Response"],
    "model.trained": ["ExactModel", "Model", "load", "load_exact"],
    "trl_callback": ["StrategyCallback"],
}


def __getattr__(name: str) -> Any:
    """Imports each name on its first use, so that only those who use a model need torch."""
    for module in (each for each, names in _MODULES.items() if name in names):
        if module.startswith("model."):
            require_full_install(f"unbraid.{name}")
        if module == "trl_callback" and not find_spec("trl"):
            raise UserError(f"unbraid.{name} needs TRL: pip install 'unbraid[trl]'")
        return getattr(import_module(f"unbraid.{module}"), name)
    raise AttributeError(f"module 'unbraid' has no attribute {name!r}")
