"""A judge for `unbraid teach` on the example table. It stands in for a person or a server."""

import re

# The function's first statement, after any docstring and comments, is an `if` that leaves at once.
GUARD = re.compile(r"def .*:\n\s*if .*:\s*(return|raise)\b")
REMARKS = re.compile(r'''(?s:""".*?""")|#.*''')


def guards(prompt: str, response: str) -> bool:
    """Whether the function deals with a special case before its main work."""
    return bool(GUARD.search(REMARKS.sub("", response)))
