"""From a config's verifier to verdicts."""

from __future__ import annotations

import json
import logging
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

from unbraid.errors import UserError, first_line
from unbraid.evaluation.user_functions import failure, file_of, load_function
from unbraid.storage.tables import Row
from unbraid.verifying.confinement import confined

if TYPE_CHECKING:
    from unbraid.config.schema import Verifier

FLAGS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}


def check_column(verifier: Verifier, rows: Iterable[Row]) -> None:
    """`rows` are the other columns of a user's file."""
    if name := verifier["answers"] or verifier["scores"]:
        seen: dict[str, None] = {}
        for row in rows:
            if row.get(name) not in (None, ""):
                return
            seen |= dict.fromkeys(each for each in row if each != name)
        raise UserError(f"No row has a column {name!r} to verify by. Choose from {list(seen)}.")


def of_score(score: Any) -> Row:
    """A cell of a column of scores."""
    try:
        number = FLAGS[text] if (text := str(score).strip().lower()) in FLAGS else float(score)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        return {"failure": f"The score {str(score)[:60]!r} is not a number."}
    return {"score": number}


def verdicts(verifier: Verifier, cases: Sequence[tuple[Row, str]]) -> list[Row]:
    """For each row and response. This runs in a worker, which forks for each."""
    check = _function(json.dumps(verifier))
    limits = verifier["seconds"], verifier["megabytes"]
    return [confined(partial(_verdict, verifier, check, *case), *limits) for case in cases]


def of_result(result: Any) -> Row:
    score, answer = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if not (isinstance(score, Real) or str(score) in ("True", "False")):  # numpy's flags
        return {"failure": f"It returned {repr(result)[:60]}, not a flag or a number."}
    return of_score(score) | {"answer": None if answer is None else ascii(str(answer))[1:-1][:200]}


@cache
def _function(settings: str) -> Callable[[Row, str], Any]:
    verifier = json.loads(settings)
    if verifier["function"]:
        return load_function(verifier["function"], "verifier")
    from unbraid.verifying.answers import check_answer  # slow to import

    logging.getLogger("math_verify").setLevel(logging.ERROR)
    check_answer("1/2", r"$\frac{1}{2}$")  # builds its parser once, before any fork

    def check(row: Row, response: str) -> tuple[bool, str | None]:
        if row.get(verifier["answers"]) in (None, "", []):
            raise LookupError("the row has no answer")
        return check_answer(row[verifier["answers"]], response)

    return check


def _verdict(verifier: Verifier, check: Callable[[Row, str], Any], row: Row, response: str) -> Row:
    try:
        return of_result(check(row, response))
    except BaseException as error:  # a response's code may call exit
        name = verifier["function"]
        said = failure(error, file_of(name)) if name else first_line(error)
        return {"failure": said.encode(errors="backslashreplace").decode()[:300]}
