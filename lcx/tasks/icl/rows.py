"""Which labelled rows go into a prompt, and which calibrate it."""

from collections import Counter

from lcx.data.labelled.spec import Examples

MAX_HELD_OUT = 1 / 3
"""Of the demonstrations."""


def joined(*parts: Examples) -> Examples:
    return Examples([text for part in parts for text in part.texts], [each for part in parts for each in part.labels])


def taken(rows: Examples, places: list[int] | range) -> Examples:
    return Examples([rows.texts[at] for at in places], [rows.labels[at] for at in places])


def divide(rows: Examples, shots: int, calibration_rows: int) -> tuple[list[int], list[int]]:
    """The places of the demonstrations and of the rows to calibrate on, among `shots` drawn rows and the spare ones.

    Where too few are spare, the last of the drawn rows are held out of the prompt, but never a class's only one.
    """
    calibrating = list(range(shots, min(shots + calibration_rows, len(rows.texts))))
    wanted = min(calibration_rows - len(calibrating), int(MAX_HELD_OUT * shots))
    left = Counter(rows.labels[:shots])
    held_out: list[int] = []
    for at in reversed(range(shots)):
        if len(held_out) < wanted and left[rows.labels[at]] > 1:
            left[rows.labels[at]] -= 1
            held_out.append(at)
    return [at for at in range(shots) if at not in held_out], calibrating + held_out
