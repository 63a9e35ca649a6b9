"""Groups of prompts."""

from collections.abc import Collection, Iterable

from unbraid.errors import UserError
from unbraid.settings.schema import Config

# The one group that the method sees when it is told no groups. No group may have this name.
UNGROUPED = "all"


def group_among(groups: Collection[str], group: str) -> str:
    """The group under which a prompt's results are kept: its own, unless groups are not used."""
    return UNGROUPED if UNGROUPED in groups else group


def check_named_groups(config: Config, groups: Iterable[str]) -> None:
    """Refuses names under `axes` for a group that the prompts do not have."""
    known = list(groups) if config["use_groups"] else [UNGROUPED]
    for group in config["axes"]:
        if group not in known:
            raise UserError(f"axes: there is no group {group!r}. Choose from {known}.")
