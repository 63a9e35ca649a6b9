"""The addresses of the page's views, such as `#axis/3?is.run=baseline&from.step=40`.

A view's name is followed by a filter of the responses. docs/page.md lists the filter's keys, and
`templates/page/filter.js` applies them.
"""

from urllib.parse import quote, urlencode

import numpy as np

from unbraid.analysis.estimates import Array
from unbraid.axes.axes import Axes
from unbraid.reading.levels import Levels

Query = list[tuple[str, str]]
SIDE_BY_SIDE: Query = [("show", "pairs")]
HAS_IT: Query = [("has", "yes")]


def address(view: str, query: Query | None = None) -> str:
    return f"#{view}?{urlencode(query)}" if query else f"#{view}"


def view_of_axis(axes: Axes, group: str, number: int) -> str:
    return f"axis/{quote(group, safe='')}/{number}" if len(axes.groups) > 1 else f"axis/{number}"


def in_group(axes: Axes, group: str) -> Query:
    return [("is.group", group)] * (len(axes.groups) > 1)


def about(axis: int, value: int) -> Query:
    """Name the value that is marked in the texts and counted. A negative one is "no value"."""
    return [("about", f"{axis}.{value if value >= 0 else 'none'}")]


def at_levels(levels: Levels, places: Array, present: Array) -> Query:
    """Keep the responses at these `places` among the levels, of which only `present` occur."""
    name, others = levels.column, np.setdiff1d(present, places)

    def as_a_range(some: Array) -> Query | None:
        is_unbroken = ((present >= some[0]) & (present <= some[-1])).sum() == len(some)
        first, last = (str(levels.labels[some[n]]) for n in (0, -1))
        return [(f"from.{name}", first), (f"to.{name}", last)] if is_unbroken else None

    def as_a_list(some: Array) -> Query:
        return [(f"is.{name}", str(levels.labels[each])) for each in some]

    inverted = [(f"invert.{name}", "1")]
    if levels.is_ordered and (within := as_a_range(places)):
        return within
    if levels.is_ordered and (outside := as_a_range(others)):
        return outside + inverted
    return as_a_list(others) + inverted if 0 < len(others) < len(places) else as_a_list(places)


def versus(query: Query) -> Query:
    """Turn conditions on levels into those of the side that the responses are set against."""
    return [(f"vs.{key}", value) for key, value in query]
