"""For each task, an input as Python holds it, and the same as a user's file for `lcx predict`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd

import lcx

WEATHER = Path(lcx.__file__).parent / "tasks/ltsf/weather/greensboro.csv"
TEXTS = ["=My card was declined twice", "Où est mon colis ?\nIt is late."]


def input_for(task):
    """The input, and the arguments that give it to the command. Some tasks take none."""
    match task:
        case "ltsf":
            given = pd.read_csv(WEATHER, parse_dates=["time"]).iloc[1000:1200]
            given.to_csv(path := "input.csv", index=False)
        case "pde":
            np.save(path := "input.npy", given := np.random.default_rng(0).normal(size=(2, 3, 1, 8, 8)).astype("f4"))
        case "diffusion":
            np.save(path := "input.npy", given := ["7", "2", "7"])
        case "lm" | "traces":
            given = TEXTS if task == "lm" else [" ".join(f"Line {number} of a text." for number in range(200))]
            pd.DataFrame({"text": given}).to_json(path := "input.jsonl", orient="records", lines=True)
        case "icl" | "routing":
            given = pd.DataFrame({"text" if task == "icl" else "prompt": TEXTS})
            given.to_csv(path := "input.csv", index=False)
        case "longqa":
            given = pd.DataFrame({"context": "The key lies under the mat.", "question": ["Where?", "What?"]})
            given.to_csv(path := "input.csv", index=False)
        case "video_qa":
            from lcx.tasks.video_qa.events import Scene

            shutil.copy(Scene(seed=0, seconds=12, event=(3, 5), colour="blue").filmed(), "clip.mp4")
            video = str(Path("clip.mp4").absolute())
            given = pd.DataFrame([{"video": video, "question": "Which?", "options": ["red", "blue"]}])
            given.to_json(path := "input.jsonl", orient="records", lines=True)
        case _:
            return None, []
    return given, ["--input", path]


def output_for(task):
    """A file name in a format that loses nothing."""
    rows = ("lm", "icl", "routing", "longqa", "video_qa", "graph_reasoning")
    return {"pde": "out.npy", "diffusion": "out.npz"}.get(task, "out.jsonl" if task in rows else "out.csv")


def assert_written(result, path):
    """`result` holds what the command wrote to `path`."""
    path = Path(path)
    if path.suffix == ".npy":
        np.testing.assert_array_equal(result, np.load(path), strict=True)
    elif path.suffix == ".npz":
        np.testing.assert_equal(result, dict(np.load(path)))
    elif path.suffix == ".csv":
        assert result.to_csv(index=False) == path.read_text()
    elif isinstance(result, pd.DataFrame):
        written = pd.read_json(path, lines=True, dtype=False, convert_dates=False, precise_float=True)
        assert result.to_json(orient="records") == written.to_json(orient="records")
    else:
        assert result == pd.read_json(path, lines=True, dtype=False).continuation.tolist()
    assert len(result)
