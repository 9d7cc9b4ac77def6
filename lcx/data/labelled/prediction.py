"""Writing the input's rows back, each with its label."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lcx.core.files import write_text
from lcx.data.export import write_csv
from lcx.data.labelled.spec import Unlabelled


def write_labels(
    inputs: Unlabelled, answers: Iterable[tuple[str, np.ndarray]], classes: Sequence[str], output: Path
) -> None:
    """A row with no text gets no label."""
    found = {text: (classes[int(log_p.argmax())], round(float(np.exp(log_p.max())), 6)) for text, log_p in answers}
    taken, names = {name for row in inputs.rows for name in row}, ["prediction", "probability"]
    while taken & {*names}:
        names = [f"new_{name}" for name in names]
    pairs = zip(inputs.rows, inputs.texts, strict=True)
    rows = [row | dict(zip(names, found.get(text, (None, None)), strict=True)) for row, text in pairs]
    if output.suffix.lower() == ".csv":
        write_csv(pd.DataFrame(rows, dtype=object), output)
    else:
        write_text(output, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
