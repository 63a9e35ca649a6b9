import pytest

from unbraid.axes.strategies import parsed_strategy

LOOP = "iterates, by a loop"
AXES = {"default": {LOOP: ["no", LOOP], "“x = N”": ["no", "“x = N”"], "size": ["1", "0"]}}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("way=loop, 2=0", {"way": "loop", 2: 0}),
        ("way=a, b,other=c", {"way": "a, b", "other": "c"}),
        (f"{LOOP}={LOOP},“x = N”=no", {LOOP: LOOP, "“x = N”": "no"}),
        (f"{LOOP}=1", {LOOP: 1}),
        ("“x = N”=“x = N”,3=1", {"“x = N”": "“x = N”", 3: 1}),
        ("size=1", {"size": "1"}),
        ("“x = N”", "“x = N”"),
        ("3", 3),
    ],
)
def test_a_strategy_is_parsed_though_its_names_hold_commas_and_signs(text, expected):
    assert parsed_strategy(text, {"default": ["“x = N”"]}, AXES) == expected
