import random
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CONFIG

from unbraid.model.small_llama import word_tokenizer
from unbraid.tasks.benchmark import FAMILIES, VOCABULARY, draw_prompts, draw_traces, label

SIZES = CONFIG["benchmark"]["sizes"]
LARGER = {
    "sum": {"numbers": 7, "largest": 99},
    "sort": {"digits": 9},
    "grid": {"largest": 30, "fewest_moves": 2, "most_moves": 9},
    "solve": {"largest": 40},
    "base": {"smallest": 1, "largest": 10**6},
    "add": {"digits": 5},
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
    assert sum(len(family.strategies) for family in FAMILIES.values()) == 20


def test_a_shared_trace_gets_every_strategy_that_writes_it():
    assert label("sort:01234", "ans:01234") == ["bubble", "selection", "insertion", "merge"]


@pytest.mark.parametrize(
    ("name", "count"),
    [("sum", 6561), ("sort", 30240), ("grid", 441), ("solve", 648), ("base", 480), ("add", 7209)],
)
def test_number_of_distinct_prompts(name, count):
    prompts = draw_prompts(name, SIZES[name], 10**6, seed=0)
    assert len(prompts) == len(set(prompts)) == count


@pytest.mark.parametrize("name", FAMILIES)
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
        "base": lambda answer: int(answer, n[1]) == n[0],
    }[name]
    for strategy in FAMILIES[name].strategies:
        assert is_right(FAMILIES[name].trace(prompt, strategy).partition("ans:")[2])


def test_traces_follow_the_family_weights_with_strategies_uniform():
    sizes = {name: SIZES[name] for name in ("sort", "sum")}
    pairs = draw_traces(sizes, {"sort": 3}, 20000, random.Random(0))
    counts = Counter(label(*pair)[0] for pair in pairs if pair[0].startswith("sum"))
    assert counts.total() / len(pairs) == pytest.approx(0.25, abs=0.02)
    assert len(counts) == 3
    assert max(counts.values()) - min(counts.values()) <= 1


@pytest.mark.parametrize("weights", [[7, 2, 1], [0, 1, 0]])
def test_strategies_can_be_uneven(weights):
    pairs = draw_traces({"solve": SIZES["solve"]}, {}, 9000, random.Random(0), {"solve": weights})
    counts = Counter(label(*pair)[0] for pair in pairs)
    shares = [counts[strategy] / len(pairs) for strategy in FAMILIES["solve"].strategies]
    assert shares == pytest.approx([weight / sum(weights) for weight in weights], abs=0.01)


def test_a_separator_is_wording_and_tells_nothing_of_the_strategy():
    pairs = draw_traces({"solve": SIZES["solve"]}, {}, 6000, random.Random(0), separators=";|")
    counts = Counter((*label(*pair, separators=";|"), "|" in pair[1]) for pair in pairs)
    assert list(counts.values()) == pytest.approx([1000] * 6, rel=0.1)
    prompt, trace = next(pair for pair in pairs if "|" in pair[1])
    assert not label(prompt, trace)
    assert not label(prompt, trace.replace("|", ";", 1), separators=";|")


def test_the_small_tokenizer_spells_every_trace():
    tokenizer = word_tokenizer(VOCABULARY)
    assert tokenizer.tokenize("solve:3x+12") == ["solve", ":", "3", "x", "+", "1", "2"]
    for prompt, trace in draw_traces(SIZES, {}, 500, random.Random(0)):
        text = f"{prompt}\n{trace}"
        assert tokenizer.decode(tokenizer.encode(text)) == text
