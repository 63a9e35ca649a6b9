"""A verifier's verdict on one response, and a tally of all its verdicts."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TypedDict

from unbraid.errors import UserError

# Why a response has no score. Such a response is left out of every figure.
MISSING, UNREADABLE, SHARED = "missing", "unreadable", "one score for several responses"
TIMED_OUT, FAILED = "timed out", "verifier failed"
# Why a response counts as wrong, although no answer was compared.
NO_ANSWER, RAISED = "gave no answer", "raised an error"
COUNTED_AS_WRONG = (NO_ANSWER, RAISED)


class Verdict(TypedDict, total=False):
    score: float | None
    is_right: bool | None  # by the user's threshold, or where the score is 0 or 1
    answer: str | None
    problem: str | None  # one of the reasons above
    failure: str | None  # the problem in detail


@dataclass
class Tally:
    """The verdicts of one verifier, or of one column of scores."""

    name: str
    scored: int = 0
    total: Fraction = Fraction()  # exact, so that the order of the rows cannot matter
    problems: Counter[str] = field(default_factory=Counter)
    failures: Counter[str] = field(default_factory=Counter)

    def add(self, verdict: Verdict) -> None:
        if (score := verdict.get("score")) is not None:
            self.scored += 1
            self.total += Fraction(score)
        if problem := verdict.get("problem"):
            self.problems[problem] += 1
        if failure := verdict.get("failure"):
            self.failures[failure] += 1

    @property
    def mean(self) -> float | None:
        return float(self.total / self.scored) if self.scored else None

    @property
    def left_out(self) -> dict[str, int]:
        return {why: count for why, count in self.problems.items() if why not in COUNTED_AS_WRONG}

    def remarks(self) -> list[str]:
        """Return a sentence for each kind of problem, and one for the commonest failure."""
        size = self.scored + sum(self.left_out.values())
        lines = []
        for why, count in self.problems.most_common():
            fate = (
                f"{why}, and count as wrong" if why in COUNTED_AS_WRONG else f"are left out: {why}"
            )
            lines.append(f"{self.name}: {count} of {size} responses {fate}.")
        return lines + [f"Most often: {each}" for each, _ in self.failures.most_common(1)]

    def refuse_if_useless(self) -> None:
        """Raise a `UserError` if the verdicts cannot tell good responses from bad ones."""
        problems = self.problems
        cause = max(self.failures, key=self.failures.__getitem__, default="")
        if problems[SHARED] and not self.scored:
            raise UserError(
                f"{self.name!r} has one score for all the responses of a row, so it cannot say "
                "which of them is better. Give a list with a score for each, or use --answers."
            )
        if problems[UNREADABLE] > self.scored:
            raise UserError(
                f"Most scores under {self.name!r} cannot be read. {cause} Name a column of "
                "numbers, or of flags such as true and false."
            )
        if problems[MISSING] and problems[MISSING] == problems.total() and not self.scored:
            raise UserError(
                f"No response has a score under {self.name!r}. A list must have an entry for each "
                "response of its row, and a verifier must return a flag or a number."
            )
        if problems[NO_ANSWER] and problems[NO_ANSWER] == self.scored:
            raise UserError(
                "No answer could be extracted from any response. They may be cut off, or still "
                "inside <think>: see `unbraid check FILE --answers COLUMN`. Give whole responses, "
                "or judge them with --verifier."
            )
        if problems and problems[RAISED] == self.scored:
            raise UserError(f"The verifier failed on every response. Fix it: {cause}")
