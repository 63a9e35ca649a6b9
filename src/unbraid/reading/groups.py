"""Names the groups of prompts, each of which has its own axes."""

from collections.abc import Collection, Iterable

from unbraid.defaults import UNGROUPED
from unbraid.errors import UserError
from unbraid.settings.schema import Config


def group_among(groups: Collection[str], group: str) -> str:
    """Return the group that holds a prompt's results: its own, unless groups are not used."""
    return UNGROUPED if UNGROUPED in groups else group


def check_named_groups(config: Config, groups: Iterable[str]) -> None:
    """Refuse names under `axes` for a group that the prompts do not have."""
    known = list(groups) if config["use_groups"] else [UNGROUPED]
    for group in config["axes"]:
        if group not in known:
            raise UserError(f"axes: there is no group {group!r}. Choose from {known}.")
