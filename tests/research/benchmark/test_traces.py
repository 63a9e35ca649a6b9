import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CONFIG

from unbraid.research.benchmark.small_llama import word_tokenizer
from unbraid.research.benchmark.traces import (
    FAMILIES,
    draw_prompt,
    draw_prompts,
    label,
    trace_distribution,
    vocabulary,
)

SIZES = CONFIG["benchmark"]["sizes"]
LARGER = {
    "sum": {"numbers": 7, "largest": 99},
    "sort": {"digits": 9},
    "grid": {"largest": 30, "fewest_moves": 2, "most_moves": 9},
    "solve": {"largest": 40},
    "base": {"smallest": 1, "largest": 10**6},
    "add": {"digits": 5},
    "verify": {"largest": 40},
    "find": {"largest": 7},
}
TRACES = """
sum:3,5,2,7 left-to-right 3+5=8;8+2=10;10+7=17;ans:17
sum:3,5,2,7 right-to-left 2+7=9;5+9=14;3+14=17;ans:17
sum:3,5,2,7 pairwise 3+5=8;2+7=9;8+9=17;ans:17
sum:1,2,3,4,5 pairwise 1+2=3;3+4=7;3+7=10;10+5=15;ans:15
sort:41302 bubble 13024;10234;01234;ans:01234
sort:41302 selection 01342;01243;01234;ans:01234
sort:41302 insertion 14302;13402;01342;01234;ans:01234
sort:41302 merge 14032;01342;01234;ans:01234
sort:41302 heap 42301;32104;20134;10234;01234;ans:01234
grid:1,2>3,4 right-first 2,2;3,2;3,3;3,4;ans:4
grid:1,2>3,4 down-first 1,3;1,4;2,4;3,4;ans:4
grid:1,2>3,4 alternating 2,2;2,3;3,3;3,4;ans:4
grid:0,0>2,4 alternating 1,0;1,1;2,1;2,2;2,3;2,4;ans:6
solve:3x+6=21 subtract-then-divide 3x=21-6;3x=15;x=15/3;ans:5
solve:3x+6=21 divide-then-subtract x+6/3=21/3;x+2=7;x=7-2;ans:5
solve:3x+6=21 inverse-ops x=(21-6)/3;x=15/3;ans:5
base:45>4 repeated-division 45/4=11r1;11/4=2r3;2/4=0r2;ans:231
base:45>4 via-binary 45=101101;10=2;11=3;01=1;ans:231
base:17>8 via-binary 17=10001;010=2;001=1;ans:21
base:45>4 decomposition 45=2*16+13;13=3*4+1;1=1*1+0;ans:231
base:17>4 decomposition 17=1*16+1;1=0*4+1;1=1*1+0;ans:101
add:47+38 carry 7+8=15;1+4+3=8;ans:85
add:41+38 carry 1+8=9;4+3=7;ans:79
add:95+97 carry 5+7=12;1+9+9=19;ans:192
add:47+38 partials 40+30=70;7+8=15;70+15=85;ans:85
add:90+18 partials 90+10=100;0+8=8;100+8=108;ans:108
add:147+238 partials 100+200=300;40+30=70;7+8=15;300+70+15=385;ans:385
add:47+38 rounding 47+40=87;87-2=85;ans:85
"""


@pytest.mark.parametrize("line", TRACES.strip().splitlines())
def test_a_trace_gets_its_strategy_and_a_near_miss_gets_none(line):
    prompt, strategy, trace = line.split()
    assert label(prompt, trace) == [strategy]
    assert label(prompt, trace + " ") == label(prompt, trace[:-1]) == []


def test_there_are_twenty_strategies():
    assert sum(len(family.strategies) for family in list(FAMILIES.values())[:6]) == 20


def test_a_shared_trace_gets_every_strategy_that_writes_it():
    assert label("sort:01234", "ans:01234") == ["bubble", "selection", "insertion", "merge"]


@pytest.mark.parametrize(
    ("name", "count"),
    [("sum", 6561), ("sort", 30240), ("grid", 441), ("solve", 648), ("base", 480), ("add", 7209)],
)
def test_number_of_distinct_prompts(name, count):
    prompts = draw_prompts(name, SIZES[name], 10**6, seed=0)
    assert len(prompts) == len(set(prompts)) == count


@pytest.mark.parametrize("name", [name for name in FAMILIES if not FAMILIES[name].solution])
@given(seed=st.integers(0, 10**6), sizes=st.sampled_from([SIZES, LARGER]))
def test_every_strategy_reaches_the_true_answer(name, seed, sizes):
    (prompt,) = draw_prompts(name, sizes[name], 1, seed)
    n = [int(number) for number in re.findall(r"\d+", prompt)]
    is_right = {
        "sum": lambda answer: int(answer) == sum(n),
        "add": lambda answer: int(answer) == sum(n),
        "sort": lambda answer: list(answer) == sorted(prompt[5:]),
        "grid": lambda answer: int(answer) == n[2] - n[0] + n[3] - n[1],
        "solve": lambda answer: n[0] * int(answer) + n[1] == n[2],
        "verify": lambda answer: n[0] * int(answer) + n[1] == n[2],
        "base": lambda answer: int(answer, n[1]) == n[0],
    }[name]
    for strategy in FAMILIES[name].strategies:
        assert is_right(FAMILIES[name].trace(prompt, strategy).partition("ans:")[2])


def test_prompts_follow_the_family_weights():
    sizes, rng = {name: SIZES[name] for name in ("sort", "sum")}, random.Random(0)
    counts = Counter(draw_prompt(sizes, {"sort": 3}, rng)[:3] for _ in range(4000))
    assert counts["sum"] == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("weights", "shares"),
    [({}, [1 / 3] * 3), ({"add": [7, 2, 1]}, [0.7, 0.2, 0.1]), ({"add": [0, 5, 0]}, [1])],
)
def test_strategies_are_even_unless_they_have_weights(weights, shares):
    assert list(trace_distribution("add:47+38", weights).values()) == pytest.approx(shares)


def test_strategies_with_one_trace_add_up():
    distribution = trace_distribution("sort:10234", {})
    assert distribution["01234;ans:01234"] == pytest.approx(0.8)


def test_a_separator_is_wording_and_tells_nothing_of_the_strategy():
    prompt = "add:47+38"
    distribution = trace_distribution(prompt, {}, separators=";|")
    assert list(distribution.values()) == pytest.approx([1 / 6] * 6)
    assert Counter(label(prompt, trace, ";|")[0] for trace in distribution) == dict.fromkeys(
        FAMILIES["add"].strategies, 2
    )
    assert not label(prompt, "47+40=87|87-2=85|ans:85")
    assert not label(prompt, "47+40=87|87-2=85;ans:85", separators=";|")


def test_the_small_tokenizer_spells_every_trace():
    tokenizer = word_tokenizer(vocabulary(FAMILIES, [";"], buried=False))
    assert tokenizer.tokenize("solve:3x+12") == ["solve", ":", "3", "x", "+", "1", "2"]
    for seed in range(200):
        prompt = draw_prompt(SIZES, {}, random.Random(seed))
        text = "\n".join([prompt, *trace_distribution(prompt, {})])
        assert tokenizer.decode(tokenizer.encode(text)) == text
