"""The order of parts, and how they lie in one another."""

import numpy as np
from unbraid.axes.search.parts import ranking


def parts(*stretches):
    units = np.arange(100)[:, None]
    starts, ends = np.array(stretches).T
    return (units >= starts) & (units < ends)


def test_in_code_a_part_that_comes_with_better_ones_ranks_below_one_that_stands_alone():
    holds, scores = parts((0, 20), (20, 40), (15, 25), (60, 70)), np.array([9, 8, 5, 3])
    assert ranking.ranked(holds, scores, excludes=True) == [0, 1, 3, 2]
    assert ranking.ranked(holds, scores, excludes=False) == [0, 1, 2, 3]


def test_a_repeat_and_a_part_without_a_score_are_left_out():
    holds = parts((0, 20), (0, 19), (20, 100), (50, 60))
    assert ranking.ranked(holds, np.array([9, 8, 7, 0]), excludes=False) == [0]


def test_a_narrow_part_intrudes_if_it_comes_first_and_is_a_finer_kind_otherwise():
    narrow, broad, other = (0, 10), (0, 25), (50, 60)
    assert ranking.intruders(parts(narrow, other, broad)) == {2: 0}
    assert ranking.intruders(parts(broad, other, narrow)) == {}
    assert list(ranking.wider(parts(broad, other, narrow))) == [[], [], [0]]
