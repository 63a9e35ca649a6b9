"""What only the full install has."""

from importlib.util import find_spec

from unbraid.errors import UserError


def require_full_install(what: str, *packages: str) -> None:
    """Says in one line how to get torch and transformers, and these other packages, if need be."""
    if not all(map(find_spec, ["torch", "transformers", "peft", *packages])):
        raise UserError(f"{what} needs the full install: pip install 'unbraid[full]'")
