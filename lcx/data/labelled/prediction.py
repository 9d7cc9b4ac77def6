"""The input's rows, each with its label."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lcx.data.export import joined
from lcx.data.labelled.spec import Unlabelled


def labelled_rows(
    inputs: Unlabelled, answers: Iterable[tuple[str, np.ndarray]], classes: Sequence[str]
) -> list[dict[str, Any]]:
    """`answers` holds each text with the log-probabilities of the classes. A row with no text gets no label."""
    found = {text: (classes[int(log_p.argmax())], round(float(np.exp(log_p.max())), 6)) for text, log_p in answers}
    labels = (found.get(text, (None, None)) for text in inputs.texts)
    results = [{"prediction": label, "probability": chance} for label, chance in labels]
    return joined(inputs.rows, results)
