import pytest

from unbraid.analysis.labellers import own_labeller
from unbraid.errors import UserError


def labeller(folder, expression):
    (folder / "mine.py").write_text(f"def label(prompt, response):\n    return {expression}\n")
    return own_labeller(f"{folder}/mine.py:label")


@pytest.mark.parametrize(
    ("expression", "names"),
    [("{response, prompt}", ["a", "b"]), ("'loop'", ["loop"]), ("None", []), ("set()", [])],
)
def test_what_people_return_is_understood(tmp_path, expression, names):
    assert labeller(tmp_path, expression)("b", "a") == names


@pytest.mark.parametrize(
    ("expression", "message"),
    [("1 / 0", r"'a' to 'b'.*line 2"), ("{1}", "a set of strategy names")],
)
def test_a_failure_says_where(tmp_path, expression, message):
    with pytest.raises(UserError, match=message):
        labeller(tmp_path, expression)("b", "a")
