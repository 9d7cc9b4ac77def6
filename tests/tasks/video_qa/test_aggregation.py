"""The budget's logic, with scripted selectors."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcx.tasks.video_qa.aggregation import Aggregation, segments, spread
from lcx.tasks.video_qa.prompter import frame_numbers

USUAL = Aggregation(method="dynamic_segment", window=8, uniform=2, segments=4, segment_frames=8, neighbours=1, rounds=9)
SMALL = st.integers(1, 12)


def run(aggregation, frames, relevant):
    """The context, and the frames of each call, with a selector that knows which frames matter."""
    calls = []

    def oracle(shown):
        calls.append(shown)
        return {frame: 1 for frame in shown if frame in relevant}

    return aggregation.context(frames, aggregation.select(frames, oracle)), calls


@st.composite
def cases(draw):
    frames, window = draw(st.integers(1, 60)), draw(SMALL)
    sizes = {name: draw(SMALL) for name in ("segments", "segment_frames", "neighbours", "rounds")}
    method = draw(st.sampled_from(["dynamic_segment", "single_step", "hierarchical"]))
    aggregation = Aggregation(method=method, window=window, uniform=draw(st.integers(0, window)), **sizes)
    return aggregation, frames, draw(st.sets(st.integers(0, frames - 1)))


@given(cases())
@settings(max_examples=50, deadline=None)
def test_every_call_is_in_order_and_within_its_budget(case):
    (context, calls), (aggregation, frames, relevant) = run(*case), case
    is_segmented = aggregation.method == "dynamic_segment"
    for shown in (context, *calls):
        assert shown == sorted({*shown} & {*range(frames)})
        assert (
            0
            < len(shown)
            <= (aggregation.segment_frames if is_segmented and shown is not context else aggregation.window)
        )
    counts = {"dynamic_segment": [min(aggregation.segments, frames)], "hierarchical": range(1, aggregation.rounds + 1)}
    assert len(calls) in counts.get(aggregation.method, [1])
    assert run(replace(aggregation, uniform=aggregation.window), frames, relevant)[0] == spread(
        range(frames), aggregation.window
    )


@given(cases())
@settings(max_examples=50, deadline=None)
def test_one_segment_of_a_whole_window_is_single_step(case):
    aggregation, *video = case
    one = replace(aggregation, method="dynamic_segment", segments=1, segment_frames=aggregation.window)
    assert run(one, *video) == run(replace(aggregation, method="single_step"), *video)


@given(cases())
@settings(max_examples=50, deadline=None)
def test_with_enough_segments_every_relevant_frame_that_fits_arrives(case):
    aggregation, frames, relevant = case
    enough = replace(aggregation, method="dynamic_segment", segments=-(-frames // aggregation.segment_frames))
    fitting = set(sorted(relevant)[: aggregation.window - aggregation.uniform])
    assert fitting <= set(run(enough, frames, fitting)[0])


@given(st.integers(1, 99), SMALL)
def test_the_segments_cover_every_frame_once(frames, count):
    parts = segments(frames, count)
    assert [frame for part in parts for frame in part] == list(range(frames))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


@pytest.mark.parametrize("count", [1, 2, 4, 8])
def test_an_event_is_seen_in_proportion_to_the_frames_looked_at(count):
    """The one uniform frame, 128, keeps an empty selection from falling back on a whole window."""

    def share_seen(aggregation):
        events = [{(start + at) % 256 for at in range(4)} for start in range(256)]
        return np.mean([bool(event & {*run(aggregation, 256, event)[0]} - {128}) for event in events])

    assert share_seen(replace(USUAL, segments=count, uniform=1)) == 4 * count * 8 / 256
    assert share_seen(replace(USUAL, method="uniform")) == 4 * 8 / 256


def test_thinning_keeps_the_best_and_is_even_among_equals_in_any_order_of_calls():
    four = replace(USUAL, window=4, uniform=0)
    assert four.context(99, dict.fromkeys(range(10, 18), 1)) == four.context(99, dict.fromkeys(range(17, 9, -1), 1))
    assert four.context(99, dict.fromkeys(range(10, 18), 1)) == [11, 13, 15, 17]
    assert four.context(99, {1: 0.5, 2: 0.5, 3: 0.5, 50: 0.9, 7: 0.2, 60: 0.8, 40: 0.7}) == [2, 40, 50, 60]
    assert four.context(8, {}) == [1, 3, 5, 7]


def test_hierarchical_rounds_grow_over_an_event_and_then_stop():
    context, calls = run(replace(USUAL, method="hierarchical", uniform=0), 80, {24, 25, 26, 27})
    assert calls[1:] == [[24, 25, 26], [23, 24, 25, 26, 27], [23, 24, 25, 26, 27, 28]]
    assert context == [24, 25, 26, 27]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('{"frame_ids": [3, 1, 3], "justification": "a } in it"}', {1, 3}),
        ('Here:\n```json\n{"frame_ids": ["2"]}\n``` Done.', {2}),
        ('{"frame_ids": []}', set()),
        *((reply, None) for reply in ("B", '{"frame_ids": [1, 2', '{"frames": [1]}', '{"frame_ids": "12"}')),
        *((f'{{"frame_ids": [{odd}]}}', None) for odd in ("1.5", "true", "[1]", '"Frame 1"', "[" * 10**5)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_reply_parses_only_to_a_list_of_whole_numbers(reply, expected):
    assert frame_numbers(reply) == expected
