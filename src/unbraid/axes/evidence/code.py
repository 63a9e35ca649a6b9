"""Whether responses are code or prose."""

import polars as pl

# An assignment or a call, a line that ends as in C, or an indented statement.
LINE_OF_CODE = (
    r"(?m)^[ \t]*[\w.\[\]]+(?: ?[-+:]?= ?|\()\S.*|^.*[;{}]$|^[ \t]+(?:return|if|for|while)\b"
)
LEAST_SHARE_OF_CODE, MOST_IN_PROSE = 0.01, 0.25  # of a table's lines


def is_prose(responses: pl.Series) -> bool:
    return share_of_code(responses) < MOST_IN_PROSE


def share_of_code(responses: pl.Series) -> float:
    """The share of their lines that look like code."""
    lines = responses.str.count_matches(r"(?m)^.*\S").sum()
    return float(responses.str.count_matches(LINE_OF_CODE).sum()) / max(1, float(lines))
