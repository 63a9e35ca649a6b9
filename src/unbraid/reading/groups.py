"""Groups of prompts."""

# The one group that the method sees when it is told no groups. No group may have this name.
UNGROUPED = "all"
