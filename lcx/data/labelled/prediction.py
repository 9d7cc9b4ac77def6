"""Writing the input's rows back, each with its label."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from lcx.data.export import joined, write_rows
from lcx.data.labelled.spec import Unlabelled


def write_labels(
    inputs: Unlabelled, answers: Iterable[tuple[str, np.ndarray]], classes: Sequence[str], output: Path
) -> None:
    """A row with no text gets no label."""
    found = {text: (classes[int(log_p.argmax())], round(float(np.exp(log_p.max())), 6)) for text, log_p in answers}
    labels = (found.get(text, (None, None)) for text in inputs.texts)
    results = [{"prediction": label, "probability": chance} for label, chance in labels]
    write_rows(joined(inputs.rows, results), output)
