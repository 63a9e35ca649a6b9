"""Verdicts from the user's function, or from comparing answers. This code runs in a worker."""

from __future__ import annotations

import json
import logging
import math
import subprocess
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING, Any

from unbraid.analysis.verifying.cells import golds_in
from unbraid.analysis.verifying.verdicts import FAILED, MISSING, NO_ANSWER, RAISED, Verdict
from unbraid.errors import first_line
from unbraid.reading.columns import lookup
from unbraid.reading.transcripts import Span, replies
from unbraid.storage.tables import Row
from unbraid.user_functions import failure, file_of, load_function

if TYPE_CHECKING:
    from unbraid.settings.schema import Verifier


@dataclass(frozen=True)
class Case:
    """One response to judge."""

    row: Row  # `prompt`, and the user's other columns
    response: str
    spans: list[Span] | None = None
    finished: bool = True
    place: int = 0  # index among the responses in its table row
    row_size: int = 1


def verdicts(verifier: Verifier, cases: Sequence[Case]) -> list[Verdict]:
    """Judge each case in a fork of this worker, so that none can harm another."""
    # Windows cannot import `confinement`, and needs only `Case` from this module.
    from unbraid.analysis.verifying.confinement import confined

    judge = _judge(json.dumps(verifier))
    calls = (partial(_caught, judge, case, verifier["function"]) for case in cases)
    return [confined(call, verifier["seconds"], verifier["megabytes"]) for call in calls]


def of_result(result: Any) -> Verdict:
    """Make a verdict of what a function returned: a flag or a number, perhaps with an answer."""
    score, answer = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    if score is None:
        return Verdict(problem=MISSING, failure="The verifier returned None.")
    is_a_flag = str(score) in ("True", "False") and not isinstance(score, str)  # numpy's too
    if not (is_a_flag or (isinstance(score, Real) and math.isfinite(score))):
        said = f"It returned {repr(result)[:60]}, not a flag or a number."
        return Verdict(problem=FAILED, failure=said)
    return Verdict(score=float(score), answer=None if answer is None else _as_a_vote(answer))


def _as_a_vote(answer: Any) -> str:
    """Spell the answer so that 18, 18.0 and "18" are the same answer in a majority vote."""
    try:
        number = float(answer)
        text = f"{number:z.12g}" if abs(number) < 1e12 else str(answer).strip().removesuffix(".0")
    except (TypeError, ValueError, OverflowError):
        text = str(answer).strip()
    return text.encode(errors="backslashreplace").decode()[:200]


@cache
def _judge(settings: str) -> Callable[[Case], Verdict]:
    """Load the function once for each worker. `settings` are the verifier's, as JSON."""
    verifier = json.loads(settings)
    if verifier["function"]:
        function = load_function(verifier["function"], "verifier")
        return lambda case: of_result(function(case.row, case.response))
    from unbraid.analysis.verifying.answers import check_answer  # slow to import

    logging.getLogger("math_verify").setLevel(logging.ERROR)
    for gold in ("1/2", r"2\sqrt{x}"):  # warms the parser's cache before any fork
        check_answer([gold], [r"\boxed{\frac{1}{2} + 0.5 \times 10^{3}}"])

    def compare(case: Case) -> Verdict:
        if not (golds := golds_in(lookup(case.row, verifier["answers"]))):
            return Verdict(problem=MISSING, failure="The row has no right answer.")
        texts = replies(case.response, case.spans)
        if texts and case.row["prompt"].rstrip().endswith("<think>"):  # opened by the template
            texts[0] = f"<think>{texts[0]}"
        is_right, answer = check_answer(golds, texts, case.finished)
        return of_result((is_right, answer)) | Verdict(problem=None if answer else NO_ANSWER)

    return compare


def _caught(judge: Callable[[Case], Verdict], case: Case, function: str | None) -> Verdict:
    """Return the verdict on a case, or a verdict that describes the error from judging it."""
    try:
        return judge(case)
    except BaseException as error:  # a response's code may call exit
        said = failure(error, file_of(function)) if function else first_line(error)
        said = said.encode(errors="backslashreplace").decode()[:300]
        if function and _is_the_responses_fault(error):
            return Verdict(score=0.0, problem=RAISED, failure=said)
        return Verdict(problem=FAILED, failure=said)


def _is_the_responses_fault(error: BaseException) -> bool:
    """Recognise a failed assertion, a failed checked command, or an error in code run by `exec`."""
    if isinstance(error, MemoryError):
        return False
    frames = traceback.extract_tb(error.__traceback__)
    return isinstance(error, AssertionError | SyntaxError | subprocess.CalledProcessError) or any(
        frame.filename == "<string>" for frame in frames
    )
