"""The check for packages that only the full install has."""

from importlib.util import find_spec

from unbraid.errors import UserError


def require_full_install(what: str, *packages: str) -> None:
    """Refuse `what`, and name the remedy, if torch or one of these packages is missing."""
    if not all(map(find_spec, ["torch", "transformers", "peft", *packages])):
        raise UserError(f"{what} needs the full install: pip install 'unbraid[full]'")
