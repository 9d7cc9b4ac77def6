from lcx.data.splits import hashed_split


def test_parts_follow_the_hashes_and_keep_equal_ones_together():
    words = ["d", "B", "a", "e", "b", "c"]
    assert hashed_split(words, str.lower, [0.2, 0.4]) == [["a"], ["B", "b", "c"], ["d", "e"]]


def test_a_share_that_rounds_to_none_or_all_can_be_held_to_one():
    assert hashed_split("abc", str, [0.1]) == [[], ["a", "b", "c"]]
    assert hashed_split("abc", str, [0.1], at_least_one=True) == [["a"], ["b", "c"]]
    assert hashed_split("abc", str, [0.9], at_least_one=True) == [["a", "b"], ["c"]]
    assert hashed_split("aa", str, [0.5], at_least_one=True) == [["a", "a"], []]
