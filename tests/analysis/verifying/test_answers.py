"""Short answers, in the awkward forms that tables and models give them."""

import pytest
from analysis.verifying.answer_pairs import PAIRS

from unbraid.analysis.verifying.answers import check_answer
from unbraid.analysis.verifying.cells import golds_in


@pytest.mark.parametrize(("gold", "right", "wrong"), PAIRS, ids=[ascii(e[0])[:24] for e in PAIRS])
def test_each_response_gets_its_verdict(gold, right, wrong):
    accepted = [each for each in right + wrong if check_answer(golds_in(gold), [each])[0]]
    assert accepted == right


@pytest.mark.parametrize(
    ("gold", "spellings"),
    [
        ("18", ["The answer is 18", r"\boxed{18.0}", r"\boxed{\frac{36}{2}}", "It is $18."]),
        ("7", ["The answer is 0.5", r"\boxed{\frac{1}{2}}", "Answer: 1/2", r"\boxed{x = .50}"]),
        ("7", [r"\boxed{(x+1)^2}", r"\boxed{1 + 2x + x^2}"]),
        ("A", ["The answer is (B).", r"\boxed{\text{B}}", "Answer: b"]),
        ("Rome", ["The answer is St. Paul.", "Answer: **st paul**"]),
        (["UK", "Britain"], ["The answer is the UK", "The answer is Britain"]),
    ],
)
def test_equal_answers_are_one_vote(gold, spellings):
    (vote,) = {check_answer(golds_in(gold), [each])[1] for each in spellings}
    assert vote


def test_tiny_numbers_that_differ_are_different_votes():
    assert len({check_answer(["1"], [each])[1] for each in ("6.6e-34", "1.6e-19")}) == 2


def test_a_response_that_was_cut_off_must_have_stated_its_answer():
    assert check_answer(["4"], ["First take 4"], finished=False) == (False, None)
    assert check_answer(["4"], [r"\boxed{4}. To check th"], finished=False) == (True, "4")


def test_the_last_turn_with_an_answer_counts():
    assert check_answer(["7"], ["The answer is 5.", "Then it is 7.", "Goodbye!"]) == (True, "7")
